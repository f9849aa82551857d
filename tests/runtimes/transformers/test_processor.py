"""The drop-in processor under Transformers' own `generate`, with SmolLM2's real weights."""

import pytest

from constrained import demo
from tests.runtimes.examples import Person, user

torch = pytest.importorskip("torch")

from transformers import AutoModelForCausalLM, AutoTokenizer  # noqa: E402

from constrained.transformers import logits_processor  # noqa: E402

pytestmark = pytest.mark.weights

QUESTIONS = [
    "Ada is 36. Give her name and age as JSON.",
    "Bo is 4. Name and age as JSON, and be brief.",
]


@pytest.fixture(scope="module")
def loaded():
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(demo.TEXT_REPOSITORY, padding_side="left")
    return AutoModelForCausalLM.from_pretrained(demo.TEXT_REPOSITORY, dtype="float32"), tokenizer


@pytest.mark.parametrize(
    ("count", "decoding"),
    [
        (2, {}),
        (1, {"do_sample": True, "num_return_sequences": 2}),
        (1, {"num_beams": 3, "num_return_sequences": 2}),
        (1, {"prompt_lookup_num_tokens": 3}),
        (1, {"assistant_model": True}),
    ],
    ids=["padded", "sampled", "beams", "lookup", "assistant"],
)
def test_each_row_is_valid_in_each_way_of_decoding(loaded, count, decoding):
    model, tokenizer = loaded
    torch.manual_seed(0)
    decoding = decoding | ({"assistant_model": model} if "assistant_model" in decoding else {})
    inputs = tokenizer.apply_chat_template(
        list(map(user, QUESTIONS[:count])),
        add_generation_prompt=True,
        padding=True,
        return_tensors="pt",
    )
    processor = logits_processor(tokenizer, Person, max_tokens=24)
    output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=24, **decoding)
    replies = processor.replies(output)
    texts = tokenizer.batch_decode(output[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    assert [reply.parsed for reply in replies] == list(map(Person.model_validate_json, texts))
    assert replies[0].usage.prompt_tokens == inputs.attention_mask[0].sum()
    assert "do_sample" in decoding or replies[0].parsed.age == 36
