"""A valid answer within the cap, whatever the model does."""

import pytest

from constrained import (
    BudgetError,
    Choice,
    InvalidReplyError,
    Processor,
    Profile,
    Regex,
    Vocabulary,
)

from .support import BYTES, INTEGER, after, ids_of, prefer, record, toy, write

OPEN = {"profile": "think", "prompt": "<think>"}
NOTE = record(text={"type": "string"}, score={"type": "integer", "minimum": 10})
RAMBLE = tuple("the quick brown fox")


def test_the_thought_is_closed_at_its_budget():
    reply = write(BYTES, INTEGER, "", then=RAMBLE, think_budget=9, max_tokens=200, **OPEN)
    assert (reply.reasoning, reply.usage.reasoning_tokens) == ("the quick", 9)
    assert "thinking_closed" in reply.interventions
    assert reply.valid


@pytest.mark.parametrize("think_budget", [None, 10_000])
def test_the_answer_gets_a_fair_share(think_budget):
    options = {"max_tokens": 128, "think_budget": think_budget, **OPEN}
    reply = write(BYTES, record(s={"type": "string"}), "", then="abc", **options)
    assert reply.interventions == ["thinking_closed", "answer_closed"]
    assert len(reply.parsed["s"]) >= 50 <= len(reply.reasoning)
    assert reply.usage.completion_tokens <= 128


def test_the_whole_header_is_forced():
    options = {"profile": "glimmer", "prompt": "<|start|>assistant", "think_budget": 2}
    reply = write(BYTES, Choice(["a"]), " to=self<|message|>hmmm", **options)
    assert reply.raw == " to=self<|message|>hm<|eom|><|start|>assistant to=user<|message|>a"


@pytest.mark.parametrize("thought", ["hm so", '{"n":1}'])
def test_an_end_inside_the_thought_closes_it(thought):
    reply = write(BYTES, Choice(["a"]), thought, **OPEN)
    assert (reply.reasoning, reply.parsed, reply.finish_reason) == (thought, "a", "stop")
    assert reply.interventions == ["thinking_closed"]


@pytest.mark.parametrize(("format", "options"), [(INTEGER, {"close_thinking": False}), (None, {})])
def test_an_unclosed_thought_is_never_a_clean_empty_answer(format, options):
    reply = write(BYTES, format, "hm", **options, **OPEN)
    assert (reply.reasoning, reply.content, reply.finish_reason) == ("hm", "", "stop")
    with pytest.raises(InvalidReplyError, match="thought never closed: the model ended"):
        _ = reply.parsed
    cut = write(BYTES, format, "", then=RAMBLE, max_tokens=30, **options, **OPEN)
    assert cut.finish_reason == "length"
    assert "thought never closed: the token limit" in cut.error


def test_a_string_that_never_ends_is_closed_at_the_last_moment():
    reply = write(BYTES, NOTE, '{"text":"', then=RAMBLE, max_tokens=32)
    assert reply.parsed == {"text": "the quick", "score": reply.parsed["score"]}
    assert (reply.finish_reason, reply.interventions) == ("length", ["answer_closed"])
    assert reply.usage.completion_tokens == 32


def test_an_answer_that_just_fits_is_not_reported():
    reply = write(BYTES, INTEGER, '{"n":12}', max_tokens=9)
    assert (reply.parsed, reply.finish_reason, reply.interventions) == ({"n": 12}, "stop", [])


WORDY = toy(
    *(a + b + c for a in "abcdefghijkl" for b in "abcdefghijkl" for c in "abcdefghijkl"), "lll\\n"
)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"minLength": 12}, '"lllkkklllkkk"'),
        ({"minLength": 6}, '"kkklll\\n"'),
        ({"pattern": "^[a-z]+@[a-z]+$"}, '"lll@kkk"'),
        ({"format": "hostname"}, '"lll.kkk"'),
        ({"anyOf": [{"maxLength": 3}, {"const": "lllkkk"}, {"minLength": 9}]}, '"lllkkk"'),
        ({}, '"🦩\\n"'),
        ({"type": "array", "items": {"pattern": "^[a-z]+$"}, "uniqueItems": True}, '["lll","k"]'),
    ],
)
def test_a_string_that_just_fits_keeps_its_own_tokens(schema, text):
    cap = len(ids_of(WORDY, text)) + 1 + ("uniqueItems" in schema)
    processor, ids = Processor(WORDY, {"type": "string", **schema}, max_tokens=cap), []
    for token in ids_of(WORDY, text):
        assert token in processor.mask(ids), WORDY.decode([*ids, token])
        ids.append(token)


def test_a_word_is_masked_only_if_the_string_could_not_end_after_it():
    schema = {"type": "string", "pattern": "^(l+x{5}|[a-k]+)$"}
    assert b"lll" in after(WORDY, schema, '"', max_tokens=9)
    tight = after(WORDY, schema, '"', max_tokens=8)
    assert b"kkk" in tight
    assert b"lll" not in tight


def test_a_part_that_does_not_fit_is_reported_even_with_room_to_spare():
    schema = {"properties": {"big": {"const": "x" * 99}}, "additionalProperties": False}
    reply = write(BYTES, {"type": "object", **schema}, '{"big":', then="}", max_tokens=50)
    assert (reply.parsed, reply.interventions) == ({}, ["answer_closed"])


def test_the_model_chooses_among_the_endings_that_fit():
    schema = record(c={"enum": ["red", "blue", "ultramarine"]})
    assert after(BYTES, schema, '{"c":"', max_tokens=13) == {b"r", b"b"}
    assert after(BYTES, schema, '{"c":"', max_tokens=12) == {b"r"}


def test_a_cap_that_nothing_fits_is_refused():
    with pytest.raises(BudgetError, match="takes 8 tokens"):
        Processor(BYTES, INTEGER, max_tokens=7)
    with pytest.raises(BudgetError, match="takes 16 tokens"):
        Processor(BYTES, INTEGER, max_tokens=15, **OPEN)
    assert Processor(toy('{"n":', "0}"), INTEGER, max_tokens=3).start_state == "answer"


@pytest.mark.parametrize("cap", [8, 11, 17, 23, 35, 59])
@pytest.mark.parametrize("favourite", [" ", "<", "t", "<|channel|>", "<|eom|>", "<|start|>"])
@pytest.mark.parametrize("profile", ["think", "glimmer", "harmony"])
def test_markers_never_use_up_the_answers_room(profile, favourite, cap):
    options = {"profile": profile, "prompt": "<|start|>assistant", "max_tokens": cap}
    reply = prefer(BYTES, INTEGER, favourite, "a", "s", **options)
    assert reply.valid
    assert reply.usage.completion_tokens <= cap


def test_without_the_guard_a_cut_answer_says_so():
    reply = write(BYTES, NOTE, '{"text":"', then=RAMBLE, max_tokens=12, close_answer=False)
    assert (reply.content, reply.finish_reason) == ('{"text":"the', "length")
    assert "incomplete: the token limit" in reply.error


def test_a_regex_ends_in_time():
    reply = prefer(BYTES, Regex(r"\d+ km"), "7", max_tokens=10)
    assert (reply.content, reply.interventions) == ("777777 km", ["answer_closed"])


def test_a_vocabulary_without_every_byte():
    pieces = [b"<eos>", b"{", b'"n"', b":", b"1", b"}"]
    reply = prefer(Vocabulary(pieces, [0]), INTEGER, "1", max_tokens=8)
    assert reply.content == '{"n":111}'


def test_a_closing_that_the_model_began_is_its_own():
    reply = write(BYTES, INTEGER, 'abcd</think>{"n":1}', think_budget=8, **OPEN)
    assert (reply.reasoning, reply.interventions) == ("abcd", [])


def test_a_forced_closing_counts_what_the_model_wrote_of_it():
    reply = write(BYTES, Choice(["a"]), "#", profile=Profile(closings=["###"]), think_budget=1)
    assert reply.raw == "###a"


def test_a_thought_that_does_not_fit_is_not_blamed_on_the_answer():
    options = {"profile": "think", "prompt": "", "max_tokens": 12}
    reply = write(BYTES, Choice(["ab"]), "<think>", **options)
    assert (reply.parsed, reply.finish_reason) == ("ab", "stop")
    assert reply.interventions == ["thinking_closed"]


def test_an_answer_too_long_to_write_down_is_refused():
    levels = {f"n{n}": record(a={"$ref": f"#/$defs/n{n + 1}"}) for n in range(30)}
    for level in levels.values():
        level["properties"]["b"], level["required"] = level["properties"]["a"], ["a", "b"]
    schema = {"$ref": "#/$defs/n0", "$defs": {**levels, "n30": {"type": "null"}}}
    with pytest.raises(BudgetError, match="no valid answer"):
        Processor(BYTES, schema, max_tokens=4096)
