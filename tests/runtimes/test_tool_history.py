"""A call, its thought and its result reach the model again, whatever its template reads."""

import warnings
from itertools import product

import pytest

from constrained.server.reading import read_chat, read_response

from .examples import user
from .scripted import Scripted

FUNCTION = {"name": "stock", "arguments": '{"item": "BOLTS"}'}
CALL = {"id": "call12345", "type": "function", "function": FUNCTION}
RESULT = {"role": "tool", "tool_call_id": CALL["id"], "content": "PLENTY"}
TOOLS = [{"type": "function", "function": {"name": "stock"}}]

NO_RESULTS = {"EXAONE-Deep-32B", "Olmo-3-7B-Think", "Phi-4-reasoning", "gemma-3-4b-it"}
"""These have no `tool` role."""
NAMED_BY_ID = {"Kimi-K2-Thinking", "Kimi-K2.5"}
"""These write only a call's id, which holds the tool's name when it is their own model's."""
NO_THOUGHTS = (
    *("Apriel", "DeepSeek", "Kimi-K2-Instruct", "Llama", "Nemotron-Nano-v2", "Phi", "QwQ"),
    *("Qwen2.5", "SmolLM", "cogito", "granite"),
    "Apertus",  # Only in blocks, after which its template leaves the thought open.
)
"""These write no thought before a call that has been answered."""


def history(text=None, thought=None, calls=(CALL,)):
    turn = {"role": "assistant", "content": text, "reasoning_content": thought}
    return [*user("QUESTION"), {**turn, "tool_calls": list(calls)}, RESULT]


def histories(text, thought):
    """As Python gives it, and as each of the server's routes reads it."""
    items = [
        *user("QUESTION"),
        *[{"type": "reasoning", "content": thought}] * bool(thought),
        *[{"role": "assistant", "content": text}] * bool(text),
        {"type": "function_call", "call_id": CALL["id"], **FUNCTION},
        {"type": "function_call_output", "call_id": CALL["id"], "output": RESULT["content"]},
    ]
    given = history(text, thought)
    return given, read_chat({"messages": given}).messages, read_response({"input": items}).messages


def prompt_of(runtime, messages, tools=TOOLS):
    runtime.model.stream(messages, tools=tools)
    return runtime.prompt.text


def test_each_published_template_shows_the_whole_exchange(corpora):
    paths = [p for p in (corpora / "templates").glob("*.jinja") if p.stem not in NO_RESULTS]
    runtimes = {path.stem: Scripted(path.read_text("utf-8")) for path in paths}
    assert runtimes
    for name, text, thought in product(runtimes, [None, "Let me look."], [None, "THOUGHT"]):
        runtime = runtimes[name]
        with warnings.catch_warnings():
            warnings.filterwarnings("error", ".*leaves out a")
            warnings.filterwarnings("ignore", ".*cannot be constrained")
            prompts = {prompt_of(runtime, messages) for messages in histories(text, thought)}
        (shown,) = {prompt.rpartition("QUESTION")[2] for prompt in prompts}
        assert (CALL["id"] if name in NAMED_BY_ID else "stock") in shown, name
        assert shown.count("BOLTS") == shown.count("PLENTY") == 1, name
        keeps_thought = bool(thought) and not name.startswith(NO_THOUGHTS)
        assert shown.count("THOUGHT") == keeps_thought, name


def template(call, result="{{ m.content }}"):
    return (
        "{% for m in messages %}{% if m.tool_calls %}"
        + call
        + "({{ m.tool_calls[0].function.arguments.values() | join }})"
        + "{% elif m.role == 'tool' %}"
        + result
        + "{% endif %}{% endfor %}"
    )


EITHER = "{{ raise_exception('both') if m.content and m.thinking else m.thinking or m.content }}"
PARTS = "{% for p in m.content if p is mapping %}[{{ p.thinking or p.text }}]{% endfor %}"
DEMANDS = "{{ raise_exception('no thought') if m.reasoning is undefined }}"


@pytest.mark.filterwarnings("ignore:the chat template leaves out a user")
@pytest.mark.parametrize(
    ("source", "text", "thought", "expected"),
    [
        (template("{{ m.reasoning }};{{ m.content }}"), "So", "Hm", "Hm;So(BOLTS)PLENTY"),
        (template(EITHER), None, "Hm", "Hm(BOLTS)PLENTY"),
        (template(EITHER), "So", "Hm", "Hm\n\nSo(BOLTS)PLENTY"),
        (template(PARTS, PARTS), "So", "Hm", "[Hm][So](BOLTS)[PLENTY]"),
        (template("{{ m.content }}"), "So", "Hm", "So(BOLTS)PLENTY"),
        (template(DEMANDS), None, None, "(BOLTS)PLENTY"),
    ],
)
def test_a_call_takes_the_form_that_shows_the_most(source, text, thought, expected):
    for messages in histories(text, thought):
        assert prompt_of(Scripted(source), messages, None) == expected


def test_a_call_that_is_added_as_text_keeps_its_control_tokens_and_gains_none():
    runtime = Scripted(
        "{% for m in messages %}{{ m.content }}{% endfor %}", control=["<tool_call>"]
    )
    prompt_of(runtime, history("<tool_call>"), None)
    assert [(segment.text[:14], segment.literal) for segment in runtime.prompt.segments] == [
        ("QUESTION", False),
        ("<tool_call>", True),
        ('<tool_call>\n{"', False),
    ]


@pytest.mark.filterwarnings("ignore:the chat template leaves out a user")
def test_calls_come_one_by_one_where_the_template_writes_only_the_first():
    second = {"id": "call67890", "function": {"name": "stock", "arguments": '{"item": "NUTS"}'}}
    question, calls, result = history(calls=[CALL, second])
    messages = [question, calls, {**RESULT, "tool_call_id": second["id"], "content": "FEW"}, result]
    assert prompt_of(Scripted(template("")), messages, None) == "(BOLTS)PLENTY(NUTS)FEW"
