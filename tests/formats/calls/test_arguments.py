"""Which keys and values a call's arguments may have, in JSON and in the other notations."""

import jsonschema
import numpy as np
import pytest

from constrained import OptionError, Processor
from tests.engine.support import after, record, write

from .support import VOCABULARY, tool
from .test_binding import PROFILES

TEXT, INTEGER = {"type": "string"}, {"type": "integer"}
TWO = {"type": "object", "properties": {"a": INTEGER, "b": INTEGER}}
CALLS = {
    "json": '<tool_call>\n{"name": "f", "arguments": {"a": 1, "x1": "y"}}\n</tool_call>',
    "glm": "<tool_call>f<arg_key>a</arg_key><arg_value>1</arg_value>"
    "<arg_key>x1</arg_key><arg_value>y</arg_value></tool_call>",
    "pythonic": "<|tool_call_start|>[f(a=1, x1='y')]<|tool_call_end|>",
    "gemma4": '<|tool_call>call:f{a:1,x1:<|"|>y<|"|>}<tool_call|>',
}


def options(name, parameters):
    profile = PROFILES[name]
    return {"profile": profile, "prompt": profile.closings[0], "tools": [tool("f", parameters)]}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "others",
    [
        {"additionalProperties": True},
        {"additionalProperties": TEXT},
        {"patternProperties": {"^x[0-9]$": TEXT}, "additionalProperties": False},
    ],
)
def test_a_schema_that_asks_for_other_keys_gets_them(name, others):
    (call,) = write(VOCABULARY, None, CALLS[name], **options(name, TWO | others)).tool_calls
    assert (call.arguments, call.valid) == ({"a": 1, "x1": "y"}, True)


def test_only_the_object_that_asks_for_other_keys_is_open():
    parameters = {"type": "object", "properties": {"h": TWO | {"additionalProperties": True}}}
    start, given = '<tool_call>{"name": "f", "arguments": {"', options("json", parameters)
    assert b"z" not in after(VOCABULARY, None, start, **given)
    assert b"z" in after(VOCABULARY, None, f'{start}h": {{"', **given)


def test_a_declared_key_cannot_pass_for_another():
    given = options("pythonic", TWO | {"additionalProperties": TEXT})
    assert b"'" not in after(VOCABULARY, None, "<|tool_call_start|>[f(a=", **given)
    assert b"'" in after(VOCABULARY, None, "<|tool_call_start|>[f(ab=", **given)


def test_one_token_may_end_a_free_key_and_write_its_colon():
    given = options("pythonic", record(v={"type": "object", "additionalProperties": INTEGER}))
    assert b'":' in after(VOCABULARY, None, '<|tool_call_start|>[f(v={"a', **given)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        (r"\U000e0001", "\U000e0001"),
        (r"\ud83d\ude00", "😀"),
        (r"\xE9\u00E9\f", "éé\f"),
        (r"C:\Users\X41", r"C:\Users\X41"),
    ],
)
def test_python_escapes_mean_what_they_do_in_python(written, meant):
    script = f"<|tool_call_start|>[f(v='{written}')]<|tool_call_end|>"
    (call,) = write(VOCABULARY, None, script, **options("pythonic", record(v=TEXT))).tool_calls
    assert call.arguments == {"v": meant}


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "parameters",
    [
        TWO | {"minProperties": 2},
        TWO | {"maxProperties": 1, "required": ["b"]},
        TWO | {"additionalProperties": TEXT},
        record(v={"type": "object", "minProperties": 1, "propertyNames": {"enum": ["en", "fr"]}}),
    ],
)
def test_a_random_model_keeps_to_counts_and_names(name, parameters):
    for seed in range(4):
        given = {"tool_choice": "required", "max_tokens": 115 + 9 * seed, "strict": True}
        processor = Processor(VOCABULARY, None, **options(name, parameters), **given)
        random, ids = np.random.default_rng(seed), []
        while not processor.finished:
            ids.append(int(processor(ids, random.normal(size=len(VOCABULARY))).argmax()))
            processor.observe(ids)
        reply = processor.reply(ids)
        assert reply.tool_calls, reply.raw
        for call in reply.tool_calls:
            jsonschema.validate(call.arguments, parameters)


@pytest.mark.parametrize(
    ("value", "keyword"),
    [
        ({"type": "array", "uniqueItems": True}, "uniqueItems"),
        ({"type": "object", "minProperties": 2}, "minProperties"),
    ],
)
def test_a_keyword_that_a_notation_cannot_hold_is_named(value, keyword):
    with pytest.warns(UserWarning, match=f"{keyword} of 'f'"):
        Processor(VOCABULARY, None, **options("pythonic", record(v=value)))
    with pytest.raises(OptionError, match=f"{keyword} of 'f'"):
        Processor(VOCABULARY, None, **options("pythonic", record(v=value)), strict=True)
    Processor(VOCABULARY, None, **options("glm", record(v=value)), strict=True)
