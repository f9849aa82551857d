"""Every text of a conversation reaches the prompt, and `think=True` gets a thought."""

import json
import re
from copy import deepcopy

import pytest

from constrained import OptionError, TemplateError
from tests.profiles.templates import GLIMMER, OPENED, OPTIONAL, PLAIN, chatml
from tests.runtimes.scripted import Scripted

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ITEM = {"type": ["string", "null"], "description": "An item."}
TOOLS = [{"name": "stock", "parameters": {"type": "object", "properties": {"item": ITEM}}}]
ROLES = {"s": "system", "d": "developer", "u": "user", "a": "assistant"}


def conversation(letters):
    """A message for each of `ROLES`' letters; c is a call, C a text and two calls, t a result."""
    messages, ids = [], []
    for at, letter in enumerate(letters):
        message = {"role": ROLES.get(letter, "assistant"), "content": f"TEXT{at}."}
        if letter == "t":
            message |= {"role": "tool", "tool_call_id": ids.pop(0)}
        elif letter in "cC":
            ids = [f"call_{at}_{number}" for number in range(1 if letter == "c" else 2)]
            message["tool_calls"] = [call(id, f"TEXT{at}{n}{n}.") for n, id in enumerate(ids)]
            message["content"] = None if letter == "c" else message["content"]
        messages.append(message)
    return messages


def call(id, item):
    function = {"name": "stock", "arguments": json.dumps({"item": item})}
    return {"id": id, "type": "function", "function": function}


def prompt_of(runtime, messages, **request):
    runtime.model.stream(messages, **request)
    return runtime.prompt.text


@pytest.fixture(scope="module")
def runtimes(chat_templates):
    return {name: Scripted(source) for name, source in chat_templates.items()}


@pytest.mark.parametrize("letters", ["ssu", "sdu", "suasu", "us", "auu", "sucts", "uCttau"])
def test_each_published_template_shows_every_text_once(runtimes, letters):
    messages = conversation(letters)
    texts, given = re.findall(r"TEXT\d+\.", str(messages)), deepcopy(messages)
    assert len(runtimes) > 120
    for name, runtime in runtimes.items():
        tools = TOOLS if "t" in letters and runtime.model.profile.tool_openers else None
        prompt = prompt_of(runtime, messages, tools=tools)
        assert [text for text in texts if prompt.count(text) != 1] == [], name
    assert messages == given


@pytest.mark.parametrize("letters", ["u", "su", "suct"])
def test_each_published_template_with_an_opener_gets_a_thought(runtimes, letters):
    thinkers = {name: it for name, it in runtimes.items() if it.model.profile.openers}
    assert len(thinkers) > 80
    for name, runtime in thinkers.items():
        prompt = prompt_of(runtime, conversation(letters), think=True)
        assert runtime.model.profile.start_state(prompt) == "reasoning", name
        assert not prompt.endswith(runtime.model.profile.openers[0] * 2), name


@pytest.mark.parametrize("request_", [{"think": True}, {"tools": TOOLS}])
def test_granite_keeps_its_instructions_beside_a_system_message(chat_templates, request_):
    runtime = Scripted(chat_templates["granite-3.3-2b-instruct"], control=["<|tool_call|>"])
    prompt = prompt_of(runtime, conversation("su"), **request_)
    told = "respond only with <|tool_call|>" if "tools" in request_ else "between <think></think>"
    assert re.search(rf"TEXT0\.\n\n.*{re.escape(told)}", prompt, re.DOTALL)
    assert "developed by IBM" not in prompt
    assert not any(segment.literal for segment in runtime.prompt.segments)


def test_granite_is_not_said_to_ignore_a_switch_that_is_off(chat_templates):
    model = Scripted(chat_templates["granite-3.3-2b-instruct"]).model
    assert model.generate(conversation("su"), think=False).warnings == []


def test_a_default_persona_is_not_added_to_a_system_message(chat_templates):
    prompt = prompt_of(Scripted(chat_templates["Seed-OSS"]), conversation("su"), tools=TOOLS)
    assert "Doubao" not in prompt


EACH = "{% for m in messages %}{{ m.role }}:{{ m.content }};{% endfor %}"
FIRST_ONLY = EACH.replace("messages", "messages if m.role != 'system' or m == messages[0]")
NO_SYSTEM = "{{ raise_exception('no') if messages | selectattr('role', 'eq', 'system') | list }}"


@pytest.mark.parametrize(
    ("template", "letters", "expected"),
    [
        (EACH, "ssuasu", "system:0;system:1;user:2;assistant:3;system:4;user:5;"),
        (FIRST_ONLY, "sdu", "system:0\n\n1;user:2;"),
        (FIRST_ONLY, "ssuasu", "system:0\n\n1;user:2;assistant:3;user:4\n\n5;"),
        (NO_SYSTEM + EACH, "suau", "user:0\n\n1;assistant:2;user:3;"),
    ],
)
def test_a_conversation_is_changed_no_more_than_it_must_be(template, letters, expected):
    runtime = Scripted(template)
    assert runtime.model.generate(conversation(letters)).warnings == []
    assert re.sub(r"TEXT|\.", "", runtime.prompt.text) == expected


@pytest.mark.parametrize(
    ("name", "letters"),
    [
        ("Llama-3.1-8B-Instruct", "dCtt"),
        ("llama.cpp/Mistral-Small-3.2-24B-Instruct-2506", "uuCttsdcstad"),
        ("gemma-3-4b-it", "scstctaauuu"),
    ],
)
def test_a_strict_template_gets_several_changes_at_once(runtimes, name, letters):
    messages = conversation(letters)
    prompt = prompt_of(runtimes[name], messages, tools=TOOLS)
    assert [text for text in re.findall(r"TEXT\d+\.", str(messages)) if text not in prompt] == []


def test_a_text_that_no_arrangement_shows_is_in_the_warnings():
    model = Scripted(EACH.replace("messages", "messages if m.role == 'user'")).model
    (warning,) = model.generate(conversation("uau")).warnings
    assert warning == "the chat template leaves out an assistant message"


def test_a_template_that_refuses_every_arrangement_gives_its_own_reason():
    with pytest.raises(TemplateError, match="takes only audio"):
        Scripted("{{ raise_exception('takes only audio') }}").model.generate(conversation("ssu"))


ALWAYS_EMPTY = chatml(prompt="<think>\n\n</think>\n\n")


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        (OPTIONAL, "assistant\n<think>"),
        (OPENED, "assistant\n<think>\n"),
        (ALWAYS_EMPTY, "assistant\n<think>\n"),
        (GLIMMER, "<|start|>assistant to=self<|message|>"),
    ],
)
def test_a_model_that_would_answer_at_once_thinks_when_asked(template, ending):
    runtime = Scripted(template, "Hm")
    reply = runtime.model.generate("Hi", int, think=True)
    assert runtime.prompt.text.endswith(ending)
    assert (reply.reasoning, reply.valid, reply.warnings) == ("Hm", True, [])


@pytest.mark.parametrize(
    "request_", [{}, {"think": True, "prefill": "<think>"}, {"think": True, "profile": "none"}]
)
def test_no_opener_is_added_where_the_caller_chose_the_start(request_):
    prompt = prompt_of(Scripted(OPTIONAL), "Hi", **request_)
    assert prompt.endswith("assistant\n" + request_.get("prefill", ""))


@pytest.mark.parametrize(
    ("template", "think", "is_honoured"),
    [(PLAIN, True, False), (PLAIN, False, True), (OPENED, False, False), (OPTIONAL, False, True)],
)
def test_a_switch_that_is_not_honoured_is_in_the_warnings(template, think, is_honoured):
    reply = Scripted(template).model.generate("Hi", think=think)
    assert ["think=" in warning for warning in reply.warnings] == [True] * (not is_honoured)


def nested(levels):
    value = {}
    for _ in range(levels):
        value = {"a": value}
    return value


@pytest.mark.parametrize("as_text", [False, True])
def test_nesting_is_served_up_to_a_limit_and_refused_past_it(as_text):
    def calling(arguments):
        arguments = json.dumps(arguments) if as_text else arguments
        calls = [{"function": {"name": "stock", "arguments": arguments}}]
        return [*conversation("u"), {"role": "assistant", "tool_calls": calls}]

    runtime = Scripted("{{ messages | tojson }}")
    assert prompt_of(runtime, calling(nested(240))).count('"a"') == 240
    with pytest.raises(OptionError, match=r"messages\[1\] nests past the limit of 250"):
        prompt_of(runtime, calling(nested(600)))
