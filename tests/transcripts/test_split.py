import pytest

from constrained.errors import OptionError
from constrained.profiles import FAMILIES, Profile
from constrained.transcripts import Split, has_thinking, split

THINKING = [name for name, family in FAMILIES.items() if family.closings]


@pytest.mark.parametrize("name", THINKING)
@pytest.mark.parametrize("has_opener", [True, False])
@pytest.mark.parametrize("end", [None, "", "\n"])
def test_every_family_splits_with_or_without_its_opener(name, has_opener, end):
    family = FAMILIES[name]
    text = family.openers[0] * has_opener + "\nhm é" + family.continuation + "[1]"
    if end is not None and family.terminators:
        text += family.terminators[0] + end
    assert split(text, name) == Split("hm é", "[1]", closed=True)


@pytest.mark.parametrize(
    ("text", "reasoning", "content"),
    [
        ("", "", ""),
        ("a", "", "a"),
        ("<", "", "<"),
        ("</think>a", "", "a"),
        ("r</think>", "r", ""),
        ("<think>\n<think>r</think>a", "r", "a"),
        ("r</think>a</think>b", "r", "a</think>b"),
        ("Use <think> and </think>.", "", "Use <think> and </think>."),
        ('{"tag": "</think>"}', "", '{"tag": "</think>"}'),
        ('{"n": 1}</think>{"n": 2}', '{"n": 1}', '{"n": 2}'),
        ("<think>r<tool_call>{}</tool_call>", "r", "<tool_call>{}</tool_call>"),
        ("<think>a <tool_call>?</think>no", "a <tool_call>?", "no"),
        ("\ud83d</think>\ud83d", "\ud83d", "\ud83d"),
    ],
    ids=ascii,
)
def test_think_replies(text, reasoning, content):
    assert split(text, "think") == Split(reasoning, content, closed=True)


@pytest.mark.parametrize(
    ("text", "reasoning"),
    [
        (" to=user<|message|>a<|eot|>", ""),
        ("<|start|>assistant to=self<|message|>r<|eom|><|start|>assistant<|message|>a", "r"),
        ("to=self<|message|>r<|start|>assistant to=user<|message|>a", "r"),
        ("a<|eot|>", ""),
        ("a<|eom|>", ""),
    ],
)
def test_glimmer_replies(text, reasoning):
    assert split(text, "glimmer") == Split(reasoning, "a", closed=True)


def test_a_call_stays_in_the_content():
    call = "<|channel|>commentary to=functions.clock<|message|>{}<|call|>"
    text = f"<|channel|>analysis<|message|>r<|end|><|start|>assistant{call}"
    assert split(text, "harmony") == Split("r", call, closed=True)


def test_a_thought_that_never_closes_is_reported():
    assert split("<think>r</thi", "think") == Split("r</thi", "", closed=False)
    assert split("r", "think", prompt="<think>\n") == Split("r", "", closed=False)


def test_a_prompt_settles_what_a_closing_means():
    assert split("a</think>b", "think", prompt="</think>") == Split("", "a</think>b", closed=True)


def test_profiles_with_few_markers():
    assert split("r END a", Profile("END")) == Split("r", "a", closed=True)
    assert split("r</think>a", "none") == Split("", "r</think>a", closed=True)


def test_only_text_is_split():
    with pytest.raises(OptionError, match="strings"):
        split(None, "think")


@pytest.mark.parametrize(
    ("turn", "expected"),
    [
        ("<think>r</think>a", True),
        ("r</think>a", True),
        ("<think>r", True),
        ("</think>a", False),
        ("<think>\n\n</think>a", False),
        ("<think>\n", False),
        ("a", False),
        ({"role": "assistant", "content": None, "reasoning": "r"}, True),
        ({"role": "assistant", "content": "a", "reasoning": "<think> </think>"}, False),
        ({"role": "assistant", "content": [{"type": "thinking", "thinking": "r"}]}, True),
        ({"from": "gpt", "value": "r</think>a"}, True),
    ],
)
def test_real_thinking(turn, expected):
    assert has_thinking(turn, "think") is expected
