"""`logits_processor`, under each of the hosts' own entry points."""

import json

import pytest

pytest.importorskip("mlx_lm")

import mlx.core as mx
import mlx_lm
import mlx_vlm
from mlx_lm.generate import BatchGenerator
from mlx_lm.models.cache import make_prompt_cache
from mlx_lm.sample_utils import make_sampler
from PIL import Image

from constrained import Choice
from constrained.errors import GenerationError, OptionError
from constrained.mlx import generate, logits_processor

from .models import tiny_vision_folder
from .steering import ANSWER, END, NOTHING, PROMPT, SCHEMA, favour, script

pytestmark = pytest.mark.slow

CAP = {"max_tokens": 32}
CLOSED = f"{PROMPT}\n</think>\n\n"


def test_the_reply_is_what_the_host_returned(thinker):
    processor = logits_processor(thinker[1], SCHEMA)
    steer = script(thinker[1], "hm</think>", ANSWER)
    text = mlx_lm.generate(*thinker, PROMPT, logits_processors=[steer, processor])
    reply = processor.reply()
    assert text == reply.raw == f"hm</think>{ANSWER}"
    assert (reply.parsed, reply.finish_reason) == (json.loads(ANSWER), "stop")


def test_a_stop_string_ends_the_hosts_generation(thinker):
    processor = logits_processor(thinker[1], None, stop=".")
    steer = script(thinker[1], "hm.</think>One. Two.")
    assert mlx_lm.generate(*thinker, PROMPT, logits_processors=[steer, processor]).endswith("One.")
    assert processor.reply().content == "One"


def test_logits_keep_their_type_and_shape(thinker):
    processor = logits_processor(thinker[1], Choice(["a"]), profile="none", max_whitespace=0)
    logits = processor(mx.array([1, 50], mx.uint32), mx.ones((1, 49216), mx.bfloat16))
    assert (logits.dtype, logits.shape) == (mx.bfloat16, (1, 49216))
    assert mx.isfinite(logits).sum().item() == logits[0, thinker[1].encode("a")[0]].item() == 1


def test_one_processor_serves_request_after_request(thinker):
    processor = logits_processor(thinker[1], SCHEMA, **CAP)
    for prompt in (PROMPT, CLOSED, CLOSED, "Other<think>", PROMPT):
        text = mlx_lm.generate(*thinker, prompt, logits_processors=[processor], **CAP)
        assert processor.reply() == generate(*thinker, prompt, SCHEMA, **CAP)
    conversation = f"{PROMPT}{text}<|im_end|>\n{PROMPT}"
    mlx_lm.generate(*thinker, conversation, logits_processors=[processor], **CAP)
    assert processor.reply() == generate(*thinker, conversation, SCHEMA, **CAP)


@pytest.mark.parametrize("tokens", [1, 2, 5])
def test_speculative_decoding_with_the_prompt_given(thinker, stranger, tokens):
    expected = generate(*thinker, PROMPT, SCHEMA, **CAP)
    processor = logits_processor(thinker[1], SCHEMA, prompt=PROMPT, **CAP)
    for draft in (thinker[0], stranger):
        options = {"draft_model": draft, "num_draft_tokens": tokens, **CAP}
        text = mlx_lm.generate(*thinker, PROMPT, logits_processors=[processor], **options)
        assert json.loads(text.partition("</think>")[2]) == expected.parsed
        assert processor.reply() == expected


def test_a_drafts_wish_to_end_is_forgotten(thinker):
    processor = logits_processor(thinker[1], SCHEMA, prompt=PROMPT)
    flat, word = mx.zeros((1, 49152)), thinker[1].encode("hm")[0]
    drafted = mx.argmax(processor(mx.array([198]), favour(flat, END))).item()
    processor(mx.array([198, drafted]), flat)
    assert mx.argmax(processor(mx.array([198]), favour(flat, word))).item() == word
    processor(mx.array([198, word]), flat)
    assert (processor.reply().reasoning, processor.reply().interventions) == ("hm", [])


def test_a_draft_model_without_the_prompt_warns(thinker, stranger):
    processors = [logits_processor(thinker[1], SCHEMA)]
    with pytest.warns(UserWarning, match="prompt="):
        mlx_lm.generate(*thinker, PROMPT, draft_model=stranger, logits_processors=processors, **CAP)


def test_a_prompt_cache_that_hides_the_opener(thinker):
    model, tokenizer = thinker
    ids, cache = tokenizer.encode(PROMPT), make_prompt_cache(model)
    model(mx.array([ids[:-1]]), cache=cache)
    processor = logits_processor(tokenizer, SCHEMA, prompt=ids, **CAP)
    mlx_lm.generate(*thinker, ids[-1:], prompt_cache=cache, logits_processors=[processor], **CAP)
    assert processor.reply() == generate(*thinker, PROMPT, SCHEMA, **CAP)


def test_a_batch_shares_one_processor(thinker):
    texts = [PROMPT, CLOSED, f"Longer. {PROMPT}", PROMPT, f"{CLOSED}{PROMPT}"]
    prompts = [thinker[1].encode(text) for text in texts]
    processor = logits_processor(thinker[1], SCHEMA, **CAP)
    sizes = {"prefill_batch_size": 2, "completion_batch_size": 3}
    batch = mlx_lm.batch_generate(*thinker, prompts, logits_processors=[processor], **sizes, **CAP)
    for prompt, text in zip(prompts, batch.texts, strict=True):
        assert processor.reply(prompt) == generate(*thinker, prompt, SCHEMA, **CAP)
        assert processor.reply(prompt).raw == text


def test_samples_of_one_prompt_part_ways(thinker):
    prompt = thinker[1].encode(PROMPT)
    processor = logits_processor(thinker[1], SCHEMA, **CAP)
    steer = script(thinker[1], "the same start", *[NOTHING] * 32)
    options = {"sampler": make_sampler(temp=1), "return_token_ids": True, **CAP}
    mx.random.seed(0)
    batch = mlx_lm.batch_generate(
        *thinker, [prompt] * 4, logits_processors=[steer, processor], **options
    )
    replies = [processor.reply(prompt + ids) for ids in batch.token_ids]
    assert [reply.raw for reply in replies] == batch.texts
    assert len(set(batch.texts)) == 4
    assert all(reply.valid and reply.raw.startswith("the same start") for reply in replies)


def test_a_row_admitted_among_plain_rows_keeps_its_state_when_they_finish(thinker):
    model, tokenizer = thinker
    batch = BatchGenerator(model, stop_tokens=[[END]])
    batch.insert([tokenizer.encode("One"), tokenizer.encode("Two more")], [4, 9])
    batch.next_generated()
    processor = logits_processor(tokenizer, SCHEMA, **CAP)
    batch.insert([tokenizer.encode(PROMPT)], [32], logits_processors=[[processor]])
    while batch.next_generated():
        pass
    batch.close()
    assert processor.reply() == generate(*thinker, PROMPT, SCHEMA, **CAP)


def test_clones_are_independent(thinker):
    encode, flat = thinker[1].encode, mx.zeros((1, 49152))
    processor = logits_processor(thinker[1], Choice(["a", "b"]))
    processor(mx.array(encode(CLOSED)), flat)
    twin = processor.clone()
    processor(mx.array(encode(CLOSED) + encode("a")), flat)
    twin(mx.array(encode(CLOSED) + encode("b")), flat)
    assert (processor.reply().content, twin.reply().content) == ("a", "b")


def test_a_later_processor_that_overrides_the_mask_is_an_error(thinker):
    processors = [logits_processor(thinker[1], SCHEMA), lambda _, row: favour(0 * (row > 0), 500)]
    with pytest.raises(GenerationError):
        mlx_lm.generate(*thinker, CLOSED, logits_processors=processors, **CAP)


def test_a_reply_that_does_not_exist(thinker):
    processor = logits_processor(thinker[1], SCHEMA)
    processor(mx.array([1, 50]), mx.zeros((1, 49152)))
    with pytest.raises(GenerationError, match="has these ids"):
        processor.reply([7, 7, 7])
    processor.reset()
    with pytest.raises(GenerationError, match="never ran"):
        processor.reply()


@pytest.fixture(scope="module")
def vision():
    return mlx_vlm.load(str(tiny_vision_folder()))


def test_mlx_vlm_generate(vision):
    processor = logits_processor(vision[1], SCHEMA, **CAP)
    image = [Image.new("RGB", (64, 64), "red")]
    result = mlx_vlm.generate(*vision, "<image>Hi", image, logits_processors=[processor], **CAP)
    assert processor.reply().parsed == json.loads(result.text)


def test_the_mlx_lm_wrapper_refuses_a_vision_model(vision):
    with pytest.raises(OptionError, match="use logits_processor"):
        generate(*vision, "Hi")


def test_mlx_vlm_batch_generate(vision):
    images = [Image.new("RGB", (64, 64), colour) for colour in ("red", "blue")]
    processors = [logits_processor(vision[1], SCHEMA, **CAP)]
    batch = mlx_vlm.batch_generate(
        *vision, images=images, prompts=["Hi", "Hi"], logits_processors=processors, **CAP
    )
    assert [json.loads(text).keys() for text in batch.texts] == [{"n", "word"}] * 2
