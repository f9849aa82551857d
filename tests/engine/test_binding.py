"""The grammar is held until the closing, and bound from the next byte."""

import numpy as np
import pytest

from constrained import Choice, Processor, Profile, Regex

from .support import BYTES, EOS, INTEGER, after, allowed, ids_of, record, token, toy, write

OPEN = {"profile": "think", "prompt": "<think>\n"}
ASSISTANT = "<|start|>assistant"
CLOCK = [{"type": "function", "function": {"name": "clock", "parameters": {"type": "object"}}}]


def test_the_thought_is_free_and_the_answer_is_the_content():
    reply = write(BYTES, INTEGER, 'hm {"x"</think>\n\n{"n":1}', **OPEN)
    assert (reply.reasoning, reply.content, reply.parsed) == ('hm {"x"', '{"n":1}', {"n": 1})
    assert (reply.finish_reason, reply.interventions) == ("stop", [])
    assert reply.usage.reasoning_tokens == len('hm {"x"')


@pytest.mark.parametrize(
    ("prompt", "state"),
    [
        ("<think>\n", "reasoning"),
        ("<think>\n\n</think>\n\n", "answer"),
        ("Write <think> first.\nassistant\n", "undecided"),
        ("Close with </think>.\nassistant\n", "undecided"),
    ],
)
def test_only_the_end_of_the_prompt_gives_the_start_state(prompt, state):
    assert Processor(BYTES, INTEGER, profile="think", prompt=prompt).start_state == state
    from_ids = Processor(BYTES, INTEGER, profile="think")
    from_ids.observe(ids_of(BYTES, prompt))
    assert from_ids.start_state == state


def test_undecided_allows_only_a_marker_or_an_answer():
    first = after(BYTES, INTEGER, "", profile="think", prompt="assistant\n")
    assert first == {b"<", b"{", b" ", b"\n", b"\r", b"\t"}
    assert after(BYTES, INTEGER, "<", profile="think", prompt="") == {b"t", b"/"}


def test_an_opener_that_the_model_writes_starts_the_thought():
    reply = write(BYTES, INTEGER, "<think>" + "x" * 50, profile="think", think_budget=8)
    assert (reply.reasoning, reply.interventions) == ("x" * 8, ["thinking_closed"])
    assert reply.valid


def test_a_closed_prompt_binds_at_once():
    assert b"S" not in after(BYTES, INTEGER, "", profile="think", prompt="<think></think>")


def test_with_no_profile_it_binds_at_once():
    assert b"<" not in after(BYTES, INTEGER, "", prompt="<think>")


@pytest.mark.parametrize(
    ("script", "reasoning"),
    [
        (' to=user<|message|>{"n":1}', ""),
        (' to=self<|message|>hm<|eom|><|start|>assistant to=user<|message|>{"n":1}', "hm"),
        (' to=self<|message|>hm<|eom|><|start|>assistant<|message|>{"n":1}', "hm"),
        (' to=self<|message|>hm<|start|>assistant to=user<|message|>{"n":1}', "hm"),
        ('<|message|>{"n":1}', ""),
        ('{"n":1}', ""),
        ('{"n":1}<|eom|>', ""),
    ],
)
@pytest.mark.parametrize("format", [INTEGER, None])
def test_each_glimmer_shape_gives_bare_json(script, reasoning, format):
    reply = write(BYTES, format, script, profile="glimmer", prompt=ASSISTANT)
    assert (reply.raw, reply.reasoning, reply.content) == (script, reasoning, '{"n":1}')
    assert reply.valid


@pytest.mark.parametrize(
    "header", ["", " json", " <|constrain|>json", "<|constrain|>json", " JSON"]
)
@pytest.mark.parametrize("thought", ["", f"<|channel|>analysis<|message|>hm<|end|>{ASSISTANT}"])
def test_harmony_binds_only_the_final_body(thought, header):
    script = f'{thought}<|channel|>final{header}<|message|>{{"n":1}}'
    reply = write(BYTES, INTEGER, script, profile="harmony", prompt=ASSISTANT)
    assert (reply.raw, reply.reasoning, reply.parsed) == (script, thought and "hm", {"n": 1})


def test_prose_cannot_follow_an_answer_header():
    script = " to=self<|message|>hm<|eom|><|start|>assistant to=user<|message|>"
    assert b"P" not in after(BYTES, INTEGER, script, profile="glimmer", prompt=ASSISTANT)


def test_gemma4():
    script = '<|channel>thought\nhm\n<channel|>{"n":1}'
    reply = write(BYTES, INTEGER, script, profile="gemma4", prompt="<|turn>model\n")
    assert (reply.reasoning, reply.parsed) == ("hm", {"n": 1})


def test_a_profile_with_only_closings_waits_for_one():
    reply = write(BYTES, INTEGER, 'so ANSWER: {"n":2}', profile=Profile(closings=["ANSWER:"]))
    assert (reply.reasoning, reply.parsed) == ("so", {"n": 2})


def test_a_closing_may_end_inside_a_token():
    vocabulary = toy('>{"', ">Sure", ">\n\n", "</think>{", "</think>[")
    held = after(vocabulary, INTEGER, "hm</think", **OPEN)
    assert {b'>{"', b">\n\n"} <= held
    assert b">Sure" not in held
    free = after(vocabulary, INTEGER, "hm", **OPEN)
    assert {b"</think>{", b">Sure"} <= free
    assert b"</think>[" not in free


def test_a_marker_in_the_answer_is_data():
    reply = write(BYTES, record(s={"type": "string"}), 'a</think>{"s":"</think>"}', **OPEN)
    assert reply.parsed == {"s": "</think>"}


def test_an_opener_that_starts_like_an_answer():
    options = {"profile": "mistral", "prompt": "[/INST]"}
    assert write(BYTES, {"type": "array"}, "[1]", **options).parsed == [1]
    reply = write(BYTES, {"type": "array"}, "[THINK]hm[/THINK][2]", **options)
    assert (reply.reasoning, reply.parsed) == ("hm", [2])
    assert write(BYTES, Choice(["[", "x"]), "[", **options).parsed == "["


def test_control_tokens_are_masked_in_the_answer_and_every_end_waits_for_it():
    control = {BYTES.tokens[at] for at in BYTES.special_ids}
    assert not control & after(BYTES, "json", '{"a":"')
    assert after(BYTES, "json", "{}") == {b"<|eot|>", b"<|return|>"}


def test_half_a_header_never_becomes_the_answer():
    options = {"profile": "harmony", "prompt": ASSISTANT}
    assert b"x" not in after(BYTES, Regex(".*"), "<|channel|>", **options)


@pytest.mark.parametrize("text", ["", "hm", "hm</think>", 'hm</think>{"n":1}'])
@pytest.mark.parametrize("format", [INTEGER, None])
def test_ids_beyond_the_vocabulary_are_always_masked(text, format):
    processor = Processor(BYTES, format, **OPEN)
    processor.observe([])
    scores = processor(ids_of(BYTES, text), np.zeros(len(BYTES) + 40, dtype=np.float32))
    assert np.isneginf(scores[len(BYTES) :]).all()
    assert np.isfinite(scores).any()


def test_whitespace_after_a_closing_is_no_part_of_a_choice():
    vocabulary = toy(" Paris", "\n\n")
    reply = write(vocabulary, Choice(["Paris", "Rome"]), "hm</think>\n\n Paris", **OPEN)
    assert (reply.raw, reply.content) == ("hm</think>\n\n Paris", "Paris")
    assert after(vocabulary, Choice(["Paris", "Rome"]), "") == {b"P", b"R"}


def test_a_tool_call_may_take_the_answers_place():
    call = '<tool_call>{"name": "clock", "arguments": {}}</tool_call>'
    reply = write(BYTES, INTEGER, f"hm</think>\n{call}", tools=CLOCK, **OPEN)
    assert (reply.finish_reason, reply.content, reply.valid) == ("tool_calls", "", False)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("clock", {})]
    assert write(BYTES, INTEGER, 'hm</think>{"n":1}', tools=CLOCK, **OPEN).parsed == {"n": 1}


@pytest.mark.parametrize("text", ["hm", "hm</think>"])
def test_without_tools_a_call_is_masked(text):
    assert b"<tool_call>" not in after(BYTES, INTEGER, text, **OPEN)


def test_stop_strings_sleep_during_the_thought():
    reply = write(BYTES, None, "one\n\ntwo</think>yes\n\nno", stop="\n\n", **OPEN)
    assert (reply.reasoning, reply.content, reply.finish_reason) == ("one\n\ntwo", "yes", "stop")


def test_a_stop_string_that_cuts_json_is_warned_of_and_named():
    with pytest.warns(UserWarning, match="could cut the JSON"):
        reply = write(BYTES, INTEGER, '{"n":\n\n1}', stop="\n\n")
    assert reply.content == '{"n":'
    assert "stop string" in reply.error


def test_two_pass_appends_the_rest_of_the_header():
    processor = Processor(BYTES, INTEGER, profile="glimmer", prompt=ASSISTANT)
    processor.observe([])
    assert processor.header() == b""
    processor.observe(ids := ids_of(BYTES, " to=self<|message|>hm"))
    assert processor.header() == b""
    processor.observe([*ids, token(BYTES, "<|eom|>")])
    assert processor.header() == b"<|start|>assistant to=user<|message|>"


def test_the_reply_allows_for_an_end_token_that_was_never_shown():
    processor = Processor(BYTES, INTEGER)
    processor.observe([EOS])
    allowed(processor, BYTES, [EOS, *ids_of(BYTES, '{"n":1}')])
    reply = processor.reply()
    assert (reply.finish_reason, reply.usage.completion_tokens, reply.valid) == ("stop", 8, True)
