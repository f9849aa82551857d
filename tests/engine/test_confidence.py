"""Which values count as overruled, and where each one is, in answers and in calls alike."""

import math
import re

import numpy as np
import pytest

from constrained import FAMILIES, Choice, Processor, Regex
from constrained.engine.confidence import assess_values
from constrained.engine.cursor import Cursor
from constrained.engine.setup import Setup
from constrained.options import Settings
from tests.formats.calls.support import TOOLS
from tests.formats.calls.test_binding import PROFILES

from .support import ids_of, record, toy

VOCABULARY = toy("No", "no", "yes", "Maybe", "null")


def steps_of(script):
    """Each token of `script` and then its end, with any `«token»` that the model ranks higher."""
    steps, wanted = [], None
    for at, text in enumerate(re.split("[«»]", script)):
        for token in ids_of(VOCABULARY, text):
            if at % 2 == 0:
                steps.append((token, wanted))
            wanted = token if at % 2 else None
    return [*steps, (0, wanted)]


def scores_of(token, wanted):
    """The scripted token has 0.9, or 0.3 beside a wanted token's 0.6. A stray byte has the rest."""
    scores = np.full(len(VOCABULARY), -np.inf, dtype=np.float32)
    scores[VOCABULARY.tokens.index(b"\xff")] = math.log(0.1)
    scores[token] = math.log(0.9 if wanted is None else 0.3)
    if wanted is not None:
        scores[wanted] = math.log(0.6)
    return scores


def reply_to(format, script, **options):
    processor, ids = Processor(VOCABULARY, format, confidence=True, **options), []
    for token, wanted in steps_of(script):
        assert processor(ids, scores_of(token, wanted)).argmax() == token
        ids.append(token)
    return processor.reply(ids)


@pytest.mark.parametrize(
    ("format", "script", "overruled"),
    [
        (Choice(["yes", "no"]), "«No»no", []),
        (Choice(["yes", "no"]), "«No»no«,»", []),
        (Choice(["yes", "no"]), "«No»yes", [""]),
        (Choice(["yes", "no"]), "«Maybe»no", [""]),
        (Choice(["yes", "no"]), "no«t»", [""]),
        (Regex(r"\d"), "3«.»", [""]),
        (record(a={"enum": ["yes", "no"]}), '{"a":"«No»no"}', []),
        (record(a={"type": "boolean"}), '{"a":«T»true}', []),
        (record(a={"type": "string"}), '{"a":"I said "«h»}', ["/a"]),
    ],
)
def test_a_value_is_overruled_unless_only_its_spelling_changed(format, script, overruled):
    assert reply_to(format, script).overruled == overruled


def test_a_label_in_another_case_counts_towards_its_confidence():
    assert reply_to(Choice(["yes", "no"]), "«No»no").confidence == pytest.approx({"": 0.9})


CALLS = {
    "json": '<tool_call>{"name": "weather", "arguments": {"city": "ab", "days": «null»3, '
    '"unit": "kelvin"}}</tool_call>',
    "tagged": "<tool_call><function=weather><parameter=city>\nab\n</parameter><parameter=days>\n"
    "«<»3\n</parameter><parameter=unit>\nkelvin\n</parameter></function></tool_call>",
    "pythonic": "<|tool_call_start|>[weather(city='ab', days=3«.», unit='kelvin')]"
    "<|tool_call_end|>",
    "gemma4": '<|tool_call>call:weather{city:<|"|>ab<|"|>,days:«null»3,unit:<|"|>kelvin<|"|>}'
    "<tool_call|>",
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_has_confidence_by_pointer_into_its_arguments(name):
    profile = PROFILES[name]
    reply = reply_to(None, CALLS[name], profile=profile, prompt=profile.closings[0], tools=TOOLS)
    (call,) = reply.tool_calls
    assert (list(call.confidence), call.overruled) == (["/city", "/days", "/unit"], ["/days"])
    assert call.confidence["/city"] == pytest.approx(0.9 ** (4 if name == "json" else 2))
    assert call.confidence["/days"] == pytest.approx(0.9 if name == "pythonic" else 0.3)
    assert (reply.confidence, reply.overruled) == ({}, [])
    assert reply.to_openai()["constrained"]["tool_calls"][0]["overruled"] == ["/days"]


def test_each_of_two_calls_after_prose_has_its_own_values():
    first = '<tool_call>{"name": "weather", "arguments": {"city": "ab"}}</tool_call>'
    second = '<tool_call>{"name": "route", "arguments": {"stops": [{"name": "", "km": «x»1}]}}'
    options = {"profile": PROFILES["json"], "prompt": "</think>", "tools": TOOLS}
    reply = reply_to(None, f"Let me look that up for you. {first}\n{second}</tool_call>", **options)
    assert [(list(call.confidence), call.overruled) for call in reply.tool_calls] == [
        (["/city"], []),
        (["/stops/0/name", "/stops/0/km"], ["/stops/0/km"]),
    ]
    raws = [call.raw for call in reply.tool_calls]
    assert raws == [first, f"{second}</tool_call>".replace("«x»", "")]


@pytest.mark.parametrize(
    ("profile", "format", "text", "values", "member"),
    [
        (FAMILIES["none"], "json", '{"a": [true] , "b": "c', ["true", '"c'], ' , "b": "c'),
        (
            PROFILES["tagged"],
            None,
            "<tool_call><function=weather><parameter=days>\n3\n</parameter><parameter=city>\nOs",
            ["3", "Os"],
            "<parameter=city>\nOs",
        ),
    ],
)
def test_an_unfinished_text_tells_where_each_value_began(profile, format, text, values, member):
    settings = Settings.of({"tools": None if format else TOOLS})
    cursor = Cursor(Setup(VOCABULARY, format, profile, settings), "</think>")
    for token in ids_of(VOCABULARY, text):
        cursor.advance(token)
    found = assess_values(VOCABULARY, cursor.step)
    assert [text[value.span.start : value.span.end] for value in found] == values
    assert [value.before.text.size for value in found] == [value.span.start for value in found]
    assert text[found[-1].span.member_start :] == member
