"""Calls under scripted and random scores."""

from dataclasses import replace
from typing import Literal

import jsonschema
import numpy as np
import pytest
from pydantic import BaseModel

from constrained import FAMILIES, BudgetError, OptionError, Processor, Profile
from constrained.options import Settings
from tests.engine.support import INTEGER, after, ids_of, record, write

from .support import TOOLS, VOCABULARY, tool

HERMES = replace(FAMILIES["think"], tool_openers=["<tool_call>"], call_syntaxes=["hermes"])
CALL = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
PROFILES = {
    "json": HERMES,
    "tagged": replace(HERMES, call_syntaxes=["qwen"]),
    "glm": replace(HERMES, call_syntaxes=["glm"]),
    "dsml": replace(HERMES, tool_openers=["<｜DSML｜tool_calls>"], call_syntaxes=None),
    "minicpm": replace(HERMES, tool_openers=["<function name="], call_syntaxes=None),
    "pythonic": replace(HERMES, tool_openers=["<|tool_call_start|>"], call_syntaxes=None),
    **{name: FAMILIES[name] for name in ("mistral", "gemma4", "harmony", "glimmer", "kimi-k3")},
    **{name: FAMILIES[name] for name in ("seed", "solar", "cohere-text", "granite-3.3")},
}


def reply_to(script, format=INTEGER, profile=HERMES, **options):
    return write(VOCABULARY, format, script, profile=profile, tools=TOOLS, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROFILES)
@pytest.mark.parametrize("seed", range(6))
def test_a_random_model_makes_only_valid_calls_within_the_cap(name, seed):
    random, profile = np.random.default_rng(seed), PROFILES[name]
    cap = 230 + 30 * seed
    options = {"tool_choice": ["required", "weather", "route"][seed % 3], "max_tokens": cap}
    prompt = profile.openers[0] * (seed % 2)
    processor = Processor(VOCABULARY, None, profile=profile, prompt=prompt, tools=TOOLS, **options)
    ids, lengths = [], np.array(list(map(len, VOCABULARY.tokens)))
    while not processor.finished:
        scores = (random.normal(size=len(VOCABULARY)) + (lengths > 1)).astype(np.float32)
        ids.append(int(processor(ids, scores).argmax()))
        processor.observe(ids)
    reply = processor.reply(ids)
    assert reply.finish_reason == "tool_calls", reply.raw
    assert len(ids) <= cap
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
    for call in reply.tool_calls:
        assert call.valid
        assert options["tool_choice"] in ("required", call.name)
        jsonschema.validate(call.arguments, schemas[call.name])


def test_with_auto_the_model_may_call_or_answer():
    assert reply_to('<think>a</think>{"n": 1}').parsed == {"n": 1}
    reply = reply_to(f"<think>a</think>{CALL}")
    assert (reply.tool_calls[0].arguments, reply.valid) == ({"city": "Oslo"}, False)


@pytest.mark.parametrize("gap", ["", "\n\n"])
def test_a_model_that_wants_to_talk_after_its_call_is_not_led_into_another(gap):
    processor = Processor(VOCABULARY, None, profile=HERMES, tools=TOOLS)
    processor.observe([])
    ids, opener = ids_of(VOCABULARY, CALL + gap), ids_of(VOCABULARY, "<tool_call>")
    scores = np.zeros(len(VOCABULARY), dtype=np.float32)
    scores[opener] = 5
    assert [processor(ids, scores.copy()).argmax()] == opener
    scores[ids_of(VOCABULARY, "T")] = 9
    assert processor(ids, scores).argmax() in VOCABULARY.eos_ids


def test_required_allows_no_answer_and_no_end():
    options = {"profile": HERMES, "tools": TOOLS, "tool_choice": "required"}
    first = after(VOCABULARY, None, "<think>a</think>", **options)
    assert {data.strip() for data in first} == {b"", b"<", b"<tool_call>"}


@pytest.mark.parametrize("format", [None, INTEGER])
def test_none_allows_no_call(format):
    options = {"profile": HERMES, "tools": TOOLS, "tool_choice": "none"}
    assert b"<tool_call>" not in after(VOCABULARY, format, "<think>a</think>", **options)


@pytest.mark.parametrize(("parallel", "count"), [(True, 2), (False, 1)])
def test_parallel_calls_can_be_switched_off(parallel, count):
    script = f"{CALL}\n{CALL}"
    options = {"profile": HERMES, "tools": TOOLS, "parallel_tool_calls": parallel}
    assert (b"<tool_call>" in after(VOCABULARY, None, f"{CALL}\n", **options)) == parallel
    calls = reply_to(script if parallel else CALL, parallel_tool_calls=parallel).tool_calls
    assert len({call.id for call in calls}) == count


def test_an_opener_that_a_thought_quotes_stays_thought():
    reply = reply_to('<think>I could use <tool_call> tags.</think>{"n": 1}')
    assert (reply.reasoning, reply.parsed) == ("I could use <tool_call> tags.", {"n": 1})


def test_a_call_in_an_unclosed_thought_is_found():
    reply = reply_to(f"<think>Look it up. {CALL}")
    assert (reply.reasoning, reply.tool_calls[0].name) == ("Look it up.", "weather")


@pytest.mark.parametrize("format", [None, INTEGER])
def test_a_name_that_only_starts_as_a_declared_one_is_masked(format):
    options = {"profile": "harmony", "tools": TOOLS}
    head = "<|channel|>commentary to=functions."
    assert b"weather_all" not in after(VOCABULARY, format, head, **options)
    assert b"_" not in after(VOCABULARY, format, f"{head}weather", **options)


def test_a_call_that_would_not_fit_cannot_begin():
    long = tool("long", record(text={"type": "string", "minLength": 500}))
    options = {"profile": HERMES, "prompt": "</think>", "tools": [long], "max_tokens": 60}
    assert b"<tool_call>" not in after(VOCABULARY, INTEGER, "", **options)
    with pytest.raises(BudgetError):
        Processor(VOCABULARY, None, **options, tool_choice="required")


def test_a_free_call_cannot_begin_where_no_bound_one_fits():
    options = {"profile": "think", "prompt": "</think>", "tools": TOOLS, "max_tokens": 14}
    assert write(VOCABULARY, INTEGER, '<function name="now">', **options).valid


def test_a_call_that_the_cap_kept_from_beginning_is_reported():
    options = {"profile": HERMES, "prompt": "</think>", "tools": TOOLS[:1], "max_tokens": 20}
    assert write(VOCABULARY, None, CALL, **options).interventions == ["answer_closed"]
    assert write(VOCABULARY, None, "Sunny.", **options).interventions == []


def test_a_model_that_ends_in_its_thought_is_led_out_also_where_no_call_fits():
    long = tool("long", record(text={"type": "string", "minLength": 500}))
    options = {"profile": HERMES, "tools": [long], "max_tokens": 300, "prompt": "<think>"}
    reply = write(VOCABULARY, INTEGER, "Hm <tool_call>", **options)
    assert (reply.reasoning, reply.valid) == ("Hm <tool_call>", True)


def test_calls_stream_with_the_ids_of_the_reply():
    processor = Processor(VOCABULARY, None, profile=HERMES, tools=TOOLS)
    ids, streamed = [*ids_of(VOCABULARY, f"{CALL}\n{CALL}"), 0], []
    for end in range(len(ids) + 1):
        processor.observe(ids[:end])
        streamed += [(end, event.call.id) for event in processor.drain()]
    assert [id for _, id in streamed] == [call.id for call in processor.reply().tool_calls]
    assert streamed[0][0] < len(ids) / 2


def test_a_call_in_an_unknown_syntax_is_still_validated():
    profile = Profile(["</think>"], tool_openers=["<call>"], tool_syntax="json")
    with pytest.warns(UserWarning, match="cannot be constrained"):
        reply = reply_to('</think><call>{"name": "weather", "arguments": {}}', profile=profile)
    assert "city" in reply.tool_calls[0].error
    with pytest.raises(OptionError, match="cannot be constrained"):
        reply_to("", profile=profile, strict=True)


def test_functions_and_models_are_tools():
    def convert(amount: float, to: Literal["EUR", "USD"] = "EUR"):
        """Convert money.

        Args:
            amount: How much,
                in pounds.
        """

    class Search(BaseModel):
        """Search the web."""

        query: str

    first, second = (each["function"] for each in Settings.of({"tools": [convert, Search]}).tools)
    assert (first["name"], first["description"]) == ("convert", "Convert money.")
    amount = {"type": "number", "description": "How much, in pounds."}
    assert first["parameters"]["properties"]["amount"] == amount
    assert first["parameters"]["required"] == ["amount"]
    assert (second["description"], second["parameters"]["required"]) == (
        "Search the web.",
        ["query"],
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tool_choice": "required"}, "needs tools"),
        ({"tools": TOOLS, "tool_choice": "clock"}, "names 'clock'"),
        ({"tools": TOOLS * 2}, "two tools are named"),
        ({"tools": [tool("bad", {"type": "text "})]}, "'bad' has bad parameters"),
    ],
)
def test_bad_tools_are_refused(options, message):
    with pytest.raises(OptionError, match=message):
        Processor(VOCABULARY, None, **options)
