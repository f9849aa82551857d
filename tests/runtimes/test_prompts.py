"""What a chat template is given of a request's messages and tools."""

import json

import pytest

import constrained
from constrained import OptionError

from .examples import CLOCK, user
from .ggufs import ONE_THREAD, variant
from .steering import Watcher
from .templates import RENAMES

ROLES = """{% for m in messages if m.role in ("system", "user") %}
{{- m.role }}: {{ m.content }};{% endfor %}"""


def prompt_of(template, messages, **request):
    watcher, path = Watcher(), variant(tiny=True, rename=RENAMES)
    with constrained.load(path, template=template, context=512, **ONE_THREAD) as model:
        model.generate(messages, max_tokens=1, logits_processors=[watcher], **request)
        return model.vocabulary.decode(watcher.histories[0]).decode()


@pytest.mark.parametrize("calls", [None, []])
def test_null_fields_and_empty_calls_are_absent(calls):
    answer = {"role": "assistant", "content": "Yes", "tool_calls": calls, "refusal": None}
    shown = json.loads(prompt_of("{{ messages | tojson }}", [*user("Hi"), answer]))
    assert shown[1] == {"role": "assistant", "content": "Yes"}


def test_the_thought_before_a_call_is_in_whichever_field_the_template_reads():
    call = {"type": "function", "function": {"name": "clock", "arguments": ""}}
    turn = {"role": "assistant", "content": None, "reasoning_content": "Ask", "tool_calls": [call]}
    shown = json.loads(prompt_of("{{ messages | tojson }}", [*user("Time?"), turn]))[1]
    assert shown["thinking"] == shown["reasoning"] == "Ask"
    assert shown["tool_calls"][0]["function"]["arguments"] == {}


def test_a_developer_is_the_system_unless_the_template_knows_the_role():
    messages = [{"role": "developer", "content": "Be brief"}, *user("Hi")]
    assert prompt_of(ROLES, messages) == "system: Be brief;user: Hi;"
    assert prompt_of(ROLES.replace("system", "developer"), messages).startswith("developer: Be")


@pytest.mark.parametrize(
    ("message", "says"),
    [
        ({"role": "user", "text": "Hi"}, "needs content"),
        ({"role": "assistant", "tool_calls": {"name": "clock"}}, "must be a list"),
    ],
)
def test_a_malformed_message_is_named(message, says):
    with pytest.raises(OptionError, match=rf"messages\[0\] {says}"):
        prompt_of(ROLES, [message])


PARAMETERS = CLOCK["function"]["parameters"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tool", "parameters"),
    [
        (CLOCK, PARAMETERS),
        (CLOCK["function"], PARAMETERS),
        ({"type": "function", **CLOCK["function"]}, PARAMETERS),
        ({"name": "clock", "input_schema": PARAMETERS}, PARAMETERS),
        ({"name": "clock", "description": None}, {"type": "object", "properties": {}}),
    ],
)
def test_every_form_of_a_tool_reaches_the_template_in_full(tool, parameters):
    shown = json.loads(prompt_of("{{ [tools, messages] | tojson }}", "Hi", tools=[tool]))[0]
    function = {"name": "clock", "description": "", "parameters": parameters}
    assert shown == [{"type": "function", "function": function}]


@pytest.mark.parametrize("role", ["User", "human"])
def test_a_role_that_the_template_passes_over_is_refused(role):
    messages = [*user("Hi"), {"role": role, "content": "Hi"}]
    with pytest.raises(OptionError, match=rf"leaves out messages\[1\], whose role is '{role}'"):
        prompt_of(ROLES, messages)
    assert prompt_of(ROLES.replace("system", role), messages) == f"user: Hi;{role}: Hi;"


def test_a_result_that_the_template_passes_over_is_shown_as_the_users():
    with pytest.warns(UserWarning, match="leaves out a tool message"):
        prompt = prompt_of(ROLES, [*user("Time?"), {"role": "tool", "content": "Noon"}])
    assert prompt == "user: Time?\n\nThe tool returned:\n\nNoon;"


def test_tools_that_the_model_is_not_told_of_give_a_warning(recwarn):
    prompt_of(ROLES, "You may call clock.", tools=[CLOCK])
    assert not recwarn
    with pytest.warns(UserWarning, match="leaves out tools"):
        prompt_of(ROLES, "Time?", tools=[CLOCK])
