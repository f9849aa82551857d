"""The mask is a function of the history, whatever a host does with it."""

import numpy as np
import pytest

from constrained import GenerationError, OptionError, Processor, ProfileError, SchemaError

from .support import BYTES, EOS, INTEGER, allowed, ids_of, token

PROMPT = ids_of(BYTES, "Q<think>")


def started(**options):
    processor = Processor(BYTES, INTEGER, profile="think", **options)
    processor.observe(PROMPT)
    return processor


def test_a_rewind_undoes_the_binding():
    processor = started()
    assert b"x" not in allowed(processor, BYTES, PROMPT + ids_of(BYTES, "a</think>{"))
    assert b"x" in allowed(processor, BYTES, PROMPT + ids_of(BYTES, "a</think {"))


def test_a_rewind_forgets_a_wish_to_end():
    processor, scores = started(), np.zeros(len(BYTES), dtype=np.float32)
    scores[EOS] = 9
    assert np.flatnonzero(np.isfinite(processor(PROMPT, scores))).tolist() == [token(BYTES, "<")]
    assert b"x" in allowed(processor, BYTES, PROMPT)
    assert b"x" in allowed(processor, BYTES, PROMPT + ids_of(BYTES, "<"))
    assert processor.reply().interventions == []


def test_a_host_that_shows_only_the_end_of_the_prompt():
    processor = Processor(BYTES, INTEGER, profile="think", prompt="Q<think>\n")
    assert b"x" in allowed(processor, BYTES, ids_of(BYTES, "\n"))


def test_a_first_call_may_go_past_a_known_prompt():
    processor = Processor(BYTES, INTEGER, profile="think", prompt="Q<think>")
    assert allowed(processor, BYTES, PROMPT + ids_of(BYTES, '</think>{"')) == {b"n"}


@pytest.mark.parametrize("kept", ["Q<think>", "Other"])
def test_the_next_request_starts_afresh(kept):
    processor, answer = started(), ids_of(BYTES, '</think>{"n":1}')
    processor.observe(PROMPT + answer)
    prompt = [*ids_of(BYTES, kept), *answer, EOS, *ids_of(BYTES, "More<think>")]
    processor.observe(prompt)
    reply = processor.reply([*prompt, *ids_of(BYTES, 'b</think>{"n":2}'), EOS])
    assert (reply.reasoning, reply.parsed, reply.usage.prompt_tokens) == (
        "b",
        {"n": 2},
        len(prompt),
    )


def test_a_host_may_overwrite_its_array():
    processor, ids = started(), np.array(PROMPT + ids_of(BYTES, "</think>"), dtype=np.int32)
    processor.observe(ids)
    ids[len(PROMPT)] = token(BYTES, "x")
    assert token(BYTES, "x") in processor.mask(ids)


def test_tokens_after_the_end_are_ignored():
    processor, ids = started(), PROMPT + ids_of(BYTES, '</think>{"n":1}')
    for extra in (EOS, token(BYTES, "x"), token(BYTES, "y")):
        processor.observe(ids := [*ids, extra])
    assert (processor.reply().content, processor.reply().usage.completion_tokens) == ('{"n":1}', 16)


def test_clones_are_independent():
    first, ids = started(), PROMPT + ids_of(BYTES, '</think>{"n":')
    first.observe(ids)
    second = first.clone()
    assert first.reply(ids + ids_of(BYTES, "1}")).parsed == {"n": 1}
    assert second.reply().content == '{"n":'
    assert second.reply(ids + ids_of(BYTES, "2}")).parsed == {"n": 2}


def test_a_masked_token_is_an_error_until_it_is_rewound():
    processor, ids = started(), PROMPT + ids_of(BYTES, "</think>{")
    processor.observe(ids)
    with pytest.raises(GenerationError, match="masked token"):
        processor.observe([*ids, token(BYTES, "x")])
    with pytest.raises(GenerationError, match="masked token"):
        processor.reply()
    assert b'"' in allowed(processor, BYTES, ids)


def test_there_is_no_reply_before_a_call():
    with pytest.raises(GenerationError, match="never ran"):
        Processor(BYTES, INTEGER).reply()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_scores_are_masked_in_place_at_any_stride(dtype):
    storage = np.ones((1, 3 * len(BYTES)), dtype=dtype)
    row = storage[:, ::3]
    assert Processor(BYTES, {"const": 7}, max_whitespace=0)(np.array([[5]]), row) is row
    assert np.flatnonzero(np.isfinite(row)).tolist() == [token(BYTES, "7")]
    assert (storage[:, 1::3] == 1).all()


@pytest.mark.parametrize("format", [INTEGER, None])
def test_something_can_always_be_sampled(format):
    scores = Processor(BYTES, format)([], np.full(len(BYTES), -np.inf, dtype=np.float32))
    assert np.isfinite(scores[token(BYTES, "{")])


def test_a_batch_is_refused():
    with pytest.raises(OptionError, match="clone"):
        Processor(BYTES, INTEGER)([[1], [2]], np.zeros((2, len(BYTES))))


@pytest.mark.parametrize(
    ("format", "options", "error", "cause"),
    [
        ({"type": "objekt"}, {}, SchemaError, "type"),
        ({"type": "integer", "minimum": 2, "maximum": 1}, {}, SchemaError, "schema at #"),
        ("json", {"profile": "thonk"}, ProfileError, "thonk"),
        ("json", {"max_token": 5}, OptionError, "did you mean max_tokens"),
        ("json", {"think": False}, OptionError, "belongs to the chat template"),
        ("json", {"max_tokens": 0}, OptionError, "at least 1"),
        ("json", {"max_whitespace": -1}, OptionError, "max_whitespace"),
        ("json", {"separators": (";", "=")}, OptionError, "comma and a colon"),
        ("json", {"tools": [{}]}, OptionError, "needs a name"),
        ("json", {"stop": ""}, OptionError, "not empty"),
        ("json", {"stop": "a" * 1_000_000}, OptionError, "1,000 characters each"),
        ("json", {"stop": list(map(str, range(65)))}, OptionError, "at most 64 strings"),
    ],
)
def test_mistakes_are_refused_before_generation(format, options, error, cause):
    with pytest.raises(error, match=cause):
        Processor(BYTES, format, **options)


def test_a_longer_prompt_after_a_whole_answer_is_a_new_request():
    processor, prompt = Processor(BYTES, INTEGER), ids_of(BYTES, "Give n")
    processor.observe(prompt)
    processor.observe(prompt + ids_of(BYTES, '{"n":1}'))
    assert b"{" in allowed(processor, BYTES, ids_of(BYTES, "Give n please"))


def test_a_history_of_the_same_length_is_compared_in_full():
    processor, rest = Processor(BYTES, "json", break_loops=False), "x" * 1100 + '"'
    processor.observe([])
    assert b"]" in allowed(processor, BYTES, ids_of(BYTES, '{"a":["' + rest))
    assert b"]" not in allowed(processor, BYTES, ids_of(BYTES, '{"a": "' + rest))
