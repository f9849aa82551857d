import json
from dataclasses import replace

import pytest

from constrained import FAMILIES
from tests.formats.calls.support import tool

from .writer import ask

PAY = {
    "type": "object",
    "properties": {
        "amount": {"type": "number"},
        "days": {"type": "integer"},
        "memo": {"type": "string"},
        "note": {"type": ["string", "null"]},
    },
    "required": ["amount"],
}


def hermes(**values):
    members = ", ".join(f'"{name}": {value}' for name, value in values.items())
    return f'<tool_call>\n{{"name": "pay", "arguments": {{{members}}}}}\n</tool_call>'


def qwen(**values):
    tags = "".join(f"<parameter={name}>\n{it}\n</parameter>\n" for name, it in values.items())
    return f"<tool_call>\n<function=pay>\n{tags}</function>\n</tool_call>"


def pythonic(**values):
    members = ", ".join(f"{name}={value}" for name, value in values.items())
    return f"<|tool_call_start|>[pay({members})]<|tool_call_end|>"


def gemma(**values):
    members = ",".join(f"{name}:{value}" for name, value in values.items())
    return f"<|tool_call>call:pay{{{members}}}<tool_call|>"


@pytest.mark.parametrize(
    ("syntax", "meant", "right"),
    [
        (hermes, {"amount": "1.249.50"}, {"amount": 1249.5}),
        (hermes, {"amount": 5, "days": "null"}, {"amount": 5}),
        (hermes, {"days": "null", "amount": 5}, {"amount": 5}),
        (
            hermes,
            {"amount": 5, "memo": '"for "the" rent"'},
            {"amount": 5, "memo": 'for "the" rent'},
        ),
        (pythonic, {"amount": "1.249.50"}, {"amount": 1249.5}),
        (pythonic, {"amount": 5, "days": "None"}, {"amount": 5}),
        (pythonic, {"days": "None", "amount": 5}, {"amount": 5}),
        (gemma, {"amount": "1.249.50"}, {"amount": 1249.5}),
        (gemma, {"days": "null", "amount": 5}, {"amount": 5}),
        (qwen, {"amount": "1.249.50"}, {"amount": 1249.5}),
        (qwen, {"amount": 5, "days": ""}, {"amount": 5}),
        (qwen, {"days": "None", "amount": 5}, {"amount": 5}),
        (qwen, {"amount": 5, "memo": "null"}, {"amount": 5}),
    ],
)
def test_an_argument_is_reconsidered_as_a_field_is(model, syntax, meant, right):
    bent = {name: 0 if name == "days" else value for name, value in meant.items()}
    legal = {name: json.dumps(value) for name, value in right.items()}
    texts = {syntax(**legal): 1e-3, syntax(**bent): 1e-3, syntax(**meant): 1}
    opener = syntax().partition(">")[0] + ">"
    profile = replace(FAMILIES["think"], tool_openers=(opener,), call_syntaxes=(syntax.__name__,))
    options = {"tools": [tool("pay", PAY)], "profile": profile, "tool_call_deltas": True}
    *events, done = ask(model, texts, stream=True, **options)
    [call] = done.reply.tool_calls
    assert (call.valid, call.arguments) == (True, right)
    assert len(done.reply.reconsidered) == 1
    assert call.overruled == [it for it in done.reply.reconsidered if it[1:] in right]
    deltas = [event.delta.arguments for event in events if event.kind == "tool_call_delta"]
    assert json.loads("".join(deltas)) == right
