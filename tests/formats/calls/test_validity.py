"""A call is valid or says why not, and the guards of an answer hold in it too."""

import json

import jsonschema
import pytest

from constrained import Profile, SchemaWarning, ToolCall
from tests.engine.support import after, ids_of, record, write

from .support import TOOLS, VOCABULARY
from .test_arguments import TEXT, options
from .test_binding import HERMES

AROUND = {
    "json": ('<tool_call>{"name": "f", "arguments": {"v": ', "}}</tool_call>"),
    "glm": ("<tool_call>f<arg_key>v</arg_key><arg_value>", "</arg_value></tool_call>"),
    "pythonic": ("<|tool_call_start|>[f(v=", ")]<|tool_call_end|>"),
}


def call_with(name, schema, written):
    script = written.join(AROUND[name])
    (call,) = write(VOCABULARY, None, script, **options(name, record(v=schema))).tool_calls
    return call


@pytest.mark.parametrize("name", AROUND)
def test_a_number_that_the_mask_allowed_is_valid_and_keeps_its_digits(name):
    schema = {"type": "number", "multipleOf": 3}
    call = call_with(name, schema, "111100001011111110.0")
    assert (call.error, call.arguments) == (None, {"v": 111100001011111110})
    jsonschema.validate(json.loads(call.to_openai()["function"]["arguments"])["v"], schema)


def test_a_call_that_breaks_an_unenforced_keyword_says_so_in_every_form():
    schema = TEXT | {"format": "regex"}
    with pytest.warns(SchemaWarning):
        reply = write(
            VOCABULARY, None, '"(("'.join(AROUND["json"]), **options("json", record(v=schema))
        )
    (call,), (entry,) = reply.tool_calls, reply.to_openai()["constrained"]["tool_calls"]
    assert (call.valid, call.arguments) == (False, {"v": "(("})
    assert "/v" in call.error
    assert entry == {"id": call.id, "valid": False, "error": call.error}


@pytest.mark.parametrize("syntax", ["raw", "json"])
@pytest.mark.parametrize("text", ["<invoke/>", '{"name": "", "arguments": {}}', '{"name": "now"'])
def test_a_call_without_a_name_has_an_error(syntax, text):
    profile = Profile(["</think>"], tool_openers=["<call>"], tool_syntax=syntax)
    with pytest.warns(UserWarning, match="cannot be constrained"):
        reply = write(
            VOCABULARY, None, f"<call>{text}", profile=profile, prompt="</think>", tools=TOOLS
        )
    assert [(bool(call.name), call.valid) for call in reply.tool_calls] == [(False, False)]
    assert not ToolCall("", {}, text).valid


@pytest.mark.parametrize(("name", "quote"), [("json", '"'), ("glm", ""), ("pythonic", "'")])
def test_a_loop_in_an_argument_is_closed_unless_the_schema_limits_it(name, quote):
    script = f"{quote}{'a' * 200}{quote}".join(AROUND[name])
    looping = write(
        VOCABULARY, None, script.replace("a" * 200, "a" * 64), **options(name, record(v=TEXT))
    )
    assert looping.interventions == ["loop"]
    begun = AROUND[name][0] + quote + "a" * 64
    assert b"a" not in after(VOCABULARY, None, begun, **options(name, record(v=TEXT)))
    assert [(call.valid, len(call.arguments["v"])) for call in looping.tool_calls] == [(True, 64)]
    limited = write(VOCABULARY, None, script, **options(name, record(v=TEXT | {"minLength": 200})))
    assert (limited.interventions, limited.tool_calls[0].arguments) == ([], {"v": "a" * 200})


@pytest.mark.parametrize("limit", [{"tool_choice": "none"}, {"max_tokens": 20}])
def test_after_prose_too_a_call_begins_only_where_it_is_allowed_and_fits(limit):
    given = {"profile": HERMES, "prompt": "</think>", "tools": TOOLS[:1]}
    assert b"<tool_call>" in after(VOCABULARY, None, "Well. ", **given)
    assert b"<tool_call>" not in after(VOCABULARY, None, "Well. ", **given, **limit)


@pytest.mark.parametrize("format", [None, "json"])
def test_a_terminator_that_could_also_lead_to_another_call_ends_the_turn(format):
    call = ' to=now<|message|><atem:function_calls><atem:invoke name="now">'
    script = f"{call}</atem:invoke></atem:function_calls><|eom|>"
    for cap in (None, len(ids_of(VOCABULARY, script)) + 8):
        reply = write(VOCABULARY, format, script, profile="glimmer", tools=TOOLS, max_tokens=cap)
        assert [(call.name, call.valid) for call in reply.tool_calls] == [("now", True)]
