import copy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.errors import OptionError, TemplateError
from constrained.profiles.templates import ChatTemplate, Segment

from .templates import OPTIONAL, PLAIN, STRIPPING, chatml

HI = [{"role": "user", "content": "Hi"}]
CONTROL = ["<|im_start|>", "<|im_end|>", "<think>", "</think>", "◁x▷"]


def prompt_if(condition):
    return chatml(prompt="{% if " + condition + " %}<a></a>{% else %}<a>{% endif %}")


@pytest.mark.parametrize(
    "is_off",
    [
        "enable_thinking is false",
        "not thinking",
        "reasoning is false",
        "skip_thinking",
        "reasoning_effort == 'no_think'",
        "reasoning_effort == 'low'",
        "reasoning_strength == 'none'",
        "thinking_mode == 'disabled'",
        "thinking_budget == 0",
        "hurry",
        "not deliberate",
        "'/no_think' in messages[-1].content",
    ],
)
def test_think_reaches_the_switch_that_the_template_reads(is_off):
    template, messages = ChatTemplate(prompt_if(is_off)), copy.deepcopy(HI)
    assert template.render(messages, think=True).endswith("\n<a>")
    assert template.render(messages, think=False).endswith("\n<a></a>")
    assert messages == HI


def test_a_variable_that_only_touches_earlier_turns_is_no_switch():
    text = chatml("{% if keep_thinking %}{{ m.thinking }}{% endif %}", "{{ '!' if loud }}")
    template = ChatTemplate(text)
    assert template.switch is None
    assert template.render(HI, think=True) == template.render(HI)


def test_an_explicit_variable_beats_think():
    prompt = ChatTemplate(OPTIONAL).render(HI, think=False, enable_thinking=True)
    assert prompt.endswith("assistant\n")


def test_templates_have_what_transformers_gives_them():
    text = (
        "{{ bos_token }}{% generation %}{{ tools | tojson }}{% endgeneration %}\n"
        "  {% for m in messages %}{{ m.content }}{% break %}{% endfor %}{{ strftime_now('%%') }}"
    )
    prompt = ChatTemplate(text, bos_token="<s>").render(HI * 2, tools=[{"name": "<é>", "a": 1}])
    assert prompt == '<s>[{"name": "<é>", "a": 1}]Hi%'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no chat template"),
        ("{% if %}", "not valid Jinja"),
        ("{{ raise_exception('roles must alternate') }}", "roles must alternate"),
        ("{{ messages[0].update(content='') }}", "unsafe"),
        ("{{ messages.__class__.__mro__ }}", "unsafe"),
    ],
)
def test_a_failing_template_gives_one_error(text, cause):
    with pytest.raises(TemplateError, match=cause):
        ChatTemplate(text).render(HI)


@pytest.mark.parametrize(("messages", "think"), [([], None), (["Hi"], None), (HI, "yes")])
def test_bad_arguments_are_refused(messages, think):
    with pytest.raises(OptionError):
        ChatTemplate(PLAIN).render(messages, think=think)


def test_a_template_that_joins_a_calls_arguments_gets_them_as_text():
    template = ChatTemplate("{{ 'f' + messages[0].tool_calls[0].function.arguments }}")
    call = {"function": {"name": "f", "arguments": {"a": "é"}}}
    assert template.render([{"role": "assistant", "tool_calls": [call]}]) == 'f{"a": "é"}'


def literals(segments):
    return [segment.text for segment in segments if segment.literal]


def test_ordinary_text_is_one_segment():
    template, messages = ChatTemplate(PLAIN), [{"role": "user", "content": "1 < 2"}]
    assert template.segments(messages, CONTROL) == [Segment(template.render(messages))]
    assert template.segments(messages, []) == [Segment(template.render(messages))]


@pytest.mark.parametrize("use", ["c", "c | trim", "c | tojson", "c.split() | join", "[c]"])
@given(st.lists(st.sampled_from([*CONTROL, " ", "<", "7", "é", '"', "|>"]), max_size=6))
def test_spelled_tokens_stay_text_whatever_the_template_does(use, pieces):
    template = ChatTemplate("<|im_start|>{% set c = messages[0].content %}{{ " + use + " }}◁x▷")
    messages = [{"role": "user", "content": "".join(pieces)}]
    segments = template.segments(messages, CONTROL)
    assert "".join(segment.text for segment in segments) == template.render(messages)
    assert literals(segments) == [piece for piece in pieces if piece in CONTROL]


@pytest.mark.parametrize(
    ("use", "content"),
    [
        ("c.replace('/think', '')", "<|im_/thinkend|>"),
        ("c | map(attribute='text') | join", [{"text": "<|im_"}, {"text": "end|>"}]),
        ("c | lower", "<|IM_END|>"),
    ],
)
def test_a_token_that_the_template_assembles_from_a_message_stays_text(use, content):
    template = ChatTemplate("{% set c = messages[0].content %}{{ " + use + " }}")
    segments = template.segments([{"role": "user", "content": content}], CONTROL)
    assert segments == [Segment("<|im_end|>", literal=True)]


def test_tools_and_their_results_stay_text():
    template = ChatTemplate(chatml(before="{{ tools | tojson }}"))
    messages = [*HI, {"role": "tool", "content": "<think>"}]
    tools = [{"name": "a", "parameters": {"<|im_end|>": "◁x▷"}}]
    segments = template.segments(messages, CONTROL, tools=tools)
    assert literals(segments) == ["<|im_end|>", "◁x▷", "<think>"]


FILLING = chatml(
    "{{ '<think></think>' if '<think>' not in m.content and '</think>' not in m.content }}"
    "{{ m.content }}"
)


@pytest.mark.parametrize("text", [STRIPPING, FILLING], ids=["strips", "fills"])
def test_a_template_still_sees_the_markers_of_an_earlier_thought(text):
    template = ChatTemplate(text)
    messages = [*HI, {"role": "assistant", "content": "<think>hm</think>a<|im_end|>"}, *HI]
    segments = template.segments(messages, CONTROL)
    assert "".join(segment.text for segment in segments) == template.render(messages)
    assert literals(segments) == ["<|im_end|>"]
