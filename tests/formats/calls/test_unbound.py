import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.formats.calls.unbound import parse_tool_calls
from constrained.profiles import FAMILIES, Profile
from constrained.reply import ToolCall

PROPERTIES = {
    "path": {"type": "string"},
    "lines": {"type": "integer"},
    "tag": {"anyOf": [{"type": "string"}, {"type": "null"}]},
}
TOOLS = [
    {"type": "function", "function": {"name": "read", "parameters": {"properties": PROPERTIES}}}
]


def calls(name, raw):
    return [(call.name, call.arguments) for call in parse_tool_calls(FAMILIES[name], raw, TOOLS)]


def invoke(name, **arguments):
    parameters = "".join(
        f'<atem:parameter name="{key}">{value}</atem:parameter>\n'
        for key, value in arguments.items()
    )
    return (
        f'<atem:function_calls>\n<atem:invoke name="{name}">\n{parameters}</atem:invoke>\n'
        "</atem:function_calls>"
    )


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        ('<tool_call>\n{"name": "read", "arguments": {"a": 1}}\n</tool_call>', [{"a": 1}]),
        ('<tool_call>{"name": "read", "arguments": "{\\"a\\": 1}"}', [{"a": 1}]),
        ('<tool_call>{"name": "read"}</tool_call>\n<tool_call>{"name": "read"}', [{}, {}]),
        ('<tool_call>{"name": "read", "arguments": {"a": "<tool_call>"}}', [{"a": "<tool_call>"}]),
        ('<TOOLCALL>[{"name": "read"}, {"name": "read", "arguments": 3}]</TOOLCALL>', [{}, None]),
    ],
)
def test_json_calls(raw, expected):
    assert calls("think", raw) == [("read", arguments) for arguments in expected]


def test_a_bare_json_call():
    profile = Profile(tool_openers='{"name": "{name}"', tool_syntax="json")
    raw = '{"name": "read", "parameters": {"a": 1}}'
    assert parse_tool_calls(profile, raw, TOOLS) == [ToolCall("read", {"a": 1}, raw)]


@pytest.mark.parametrize(
    "header",
    [
        "<|channel|>commentary to=functions.read <|constrain|>json",
        "<|channel|>commentary to=functions.read<|constrain|>json",
        "<|channel|>analysis to=functions.read",
        " to=functions.read<|channel|>commentary json",
        "to=read<|channel|>commentary",
    ],
)
def test_harmony_calls(header):
    raw = header + '<|message|>{"path": "to=x<|call|>"}<|call|>'
    assert calls("harmony", raw) == [("read", {"path": "to=x<|call|>"})]


def test_a_harmony_call_that_is_not_json_keeps_its_name():
    assert calls("harmony", "<|channel|>analysis to=python<|message|>1 + 1") == [("python", None)]


def test_glimmer_arguments_take_their_declared_types():
    body = invoke("read", path="12", lines="12", tag="null", more='{"a": [1]}', note=" a\nb ")
    expected = {"path": "12", "lines": 12, "tag": None, "more": {"a": [1]}, "note": " a\nb "}
    assert calls("glimmer", f" to=read<|message|>{body}<|eot|>") == [("read", expected)]


def test_glimmer_calls_follow_one_another():
    raw = f"to=read<|message|>{invoke('read')}<|eom|>"
    raw += f"<|start|>assistant to=read.read<|message|>{invoke('read.read', path='a')}"
    assert calls("glimmer", raw) == [("read", {}), ("read", {"path": "a"})]


def test_a_glimmer_call_that_is_cut_short_has_no_arguments():
    raw = " to=read<|message|>" + invoke("read", path="abc")
    assert calls("glimmer", raw[: raw.index("bc")]) == [("read", None)]


@pytest.mark.parametrize(
    ("name", "raw"),
    [
        ("mistral", '[TOOL_CALLS]read[ARGS]{"a": 1}'),
        ("think", "<tool_call>\n<function=read>\n</function>\n</tool_call>"),
        ("think", '<tool_call>{"name": "read", "argu'),
        ("think", '<tool_call>{"name": "read", "arguments": {"a": NaN}}'),
        ("think", "<tool_call>" + "[" * 100_000),
        ("glimmer", " to=read<|message|>" + invoke("write")),
    ],
    ids=["other syntax", "xml", "cut short", "nan", "deep", "names disagree"],
)
def test_what_cannot_be_read_stays_raw(name, raw):
    assert parse_tool_calls(FAMILIES[name], raw, TOOLS) == [ToolCall(None, None, raw)]


@pytest.mark.parametrize("name", ["think", "harmony", "glimmer"])
@given(
    st.lists(
        st.sampled_from(
            ["<tool_call>", " to=read", "<|message|>", "{}", "[", '"', " ", invoke("read", a=1)]
        )
    )
)
def test_any_text_gives_at_least_one_call(name, pieces):
    assert calls(name, "".join(pieces))
