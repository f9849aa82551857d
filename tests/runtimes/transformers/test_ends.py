"""Where a row starts and ends under Transformers' `generate`, on small random models."""

import pytest

from constrained import OptionError, Regex, demo

torch = pytest.importorskip("torch")

import transformers  # noqa: E402

from constrained.transformers import logits_processor  # noqa: E402

pytestmark = pytest.mark.slow

ENDS = [2, 5, 6]


@pytest.fixture(scope="module")
def tokenizer(tmp_path_factory):
    """SmolLM2's, whose own end is 2, saved beside a generation config that has two more."""
    folder = tmp_path_factory.mktemp("ends")
    transformers.AutoTokenizer.from_pretrained(demo.TEXT_REPOSITORY).save_pretrained(folder)
    transformers.GenerationConfig(eos_token_id=ENDS).save_pretrained(folder)
    return transformers.AutoTokenizer.from_pretrained(folder, pad_token="<|endoftext|>")


def t5(tokenizer, ends):
    torch.manual_seed(0)
    sizes = {"d_model": 8, "d_kv": 8, "d_ff": 8, "num_layers": 1, "num_heads": 1}
    config = transformers.T5Config(
        vocab_size=len(tokenizer), pad_token_id=0, decoder_start_token_id=0, **sizes
    )
    model = transformers.T5ForConditionalGeneration(config).eval()
    model.generation_config.eos_token_id = ends
    return model


@pytest.mark.parametrize(("end", "keywords"), [(5, {}), (6, {}), (9, {"eos_token_id": 9})])
def test_each_end_token_ends_a_reply_once_it_is_whole(tokenizer, end, keywords):
    def wants_to_end(_, scores):
        return scores.index_fill(1, torch.tensor([end]), 1000)

    processor = logits_processor(tokenizer, Regex(r"\d{3}"), max_tokens=12, **keywords)
    output = t5(tokenizer, [2, end]).generate(
        torch.tensor([[100]]), logits_processor=[wants_to_end, processor], max_new_tokens=12
    )
    [reply] = processor.replies(output)
    assert (reply.valid, reply.finish_reason, output[0, -1]) == (True, "stop", end)


@pytest.mark.parametrize("beams", [1, 3])
def test_a_decoder_may_start_with_its_pad_token(tokenizer, beams):
    model, processor = t5(tokenizer, ENDS), logits_processor(tokenizer, Regex(r"a\d{3}z"))
    inputs = tokenizer(["One", "Two and three"], padding=True, return_tensors="pt")
    for _ in range(2):
        processor.reset()
        output = model.generate(
            **inputs, logits_processor=[processor], max_new_tokens=12, num_beams=beams
        )
        replies = processor.replies(output)
        texts = tokenizer.batch_decode(output, skip_special_tokens=True)
        assert [reply.parsed for reply in replies] == texts


def test_an_end_token_that_is_not_an_id_is_named(tokenizer):
    with pytest.raises(OptionError, match="eos_token_id"):
        logits_processor(tokenizer, "json", eos_token_id="</s>")
