import copy
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from constrained.errors import ConstrainedError
from constrained.profiles import FAMILIES, Profile
from constrained.transcripts import Split, repair, split

USER = {"role": "user", "content": "What is r</think>?"}
IMAGE = {"type": "image_url", "image_url": {"url": "a.png"}}
THINKING = [name for name, family in FAMILIES.items() if family.closings]


def turn(content, **fields):
    return {"role": "assistant", "content": content, **fields}


def text(value):
    return {"type": "text", "text": value}


@pytest.mark.parametrize(
    ("given_turn", "expected"),
    [
        (turn("r\n</think>\n\na"), "<think>r\n</think>\n\na"),
        (turn("</think>a"), "<think></think>a"),
        (turn("  a"), "<think></think>  a"),
        (turn("<think>\n r </think> a "), "<think>\n r </think> a "),
        (turn("<think>\n\n</think>\n\na"), "<think>\n\n</think>\n\na"),
        (turn("<think><think>r</think>a"), "<think>r</think>a"),
        (turn("<think>\n"), "<think>\n"),
        (turn("a", reasoning_content="r"), "<think>r</think>a"),
        (turn("a", reasoning="r", thinking="r"), "<think>r</think>a"),
        (turn("a", thinking="<think>r</think>"), "<think>r</think>a"),
        (turn("</think>a", reasoning="r"), "<think>r</think>a"),
        (turn("r</think>a", reasoning="r"), "<think>r</think>a"),
        (turn("<think>s</think>a", reasoning="r"), "<think>r\n\ns</think>a"),
        (turn(None, reasoning="r"), "<think>r</think>"),
        (turn([IMAGE, text("a")]), [IMAGE, text("<think></think>a")]),
        (turn([text("r"), text("</think>a")]), [text("<think>r"), text("</think>a")]),
        (turn([{"type": "thinking", "thinking": "r"}, text("a")]), [text("<think>r</think>a")]),
    ],
)
def test_the_last_turn_gets_one_block(given_turn, expected):
    assert repair([USER, given_turn], "think") == [USER, turn(expected)]


@pytest.mark.parametrize(
    ("given_turn", "expected"),
    [
        (turn("<think>r</think>\n\na"), "a"),
        (turn("r</think>\n\n    code"), "    code"),
        (turn("<think></think><think>r</think>a"), "a"),
        (turn(" a ", reasoning_content="r"), " a "),
        (turn(None, reasoning="r"), None),
        (turn("r</think><tool_call>{}</tool_call>"), "<tool_call>{}</tool_call>"),
        (turn([text("r"), IMAGE, text("</think>a"), text("b")]), [text("a"), IMAGE, text("b")]),
    ],
)
def test_earlier_turns_lose_their_thoughts(given_turn, expected):
    assert repair([USER, given_turn, USER, turn("z")], "think")[1] == turn(expected)


def test_reasoning_can_go_in_a_field():
    messages = [turn("r</think>a"), turn("<think>s</think>b", thinking="t"), USER]
    repaired = repair(messages, "think", reasoning_field="reasoning_content")
    assert repaired == [turn("a"), turn("b", reasoning_content="t\n\ns"), USER]


def test_other_fields_are_kept_and_the_input_is_not_changed():
    extras = {"tool_calls": [{"id": "1"}], "reasoning": None, "thinking": {"budget": 3}}
    row = {"id": 7, "messages": [turn(None, reasoning_content="r", **extras)], "reasoning": "x"}
    before = copy.deepcopy(row)
    assert repair(row, "think") == {**row, "messages": [turn("<think>r</think>", **extras)]}
    assert row == before


def test_sharegpt_rows():
    row = {
        "conversations": [{"from": "human", "value": "q"}, {"from": "gpt", "value": "r</think>"}]
    }
    assert repair(row, "think")["conversations"][1] == {"from": "gpt", "value": "<think>r</think>"}


@pytest.mark.parametrize("speaker", [{"role": "assistant"}, {"from": "bot"}, {"role": "AI"}])
@pytest.mark.parametrize("key", ["content", "value"])
def test_the_two_layouts_may_be_mixed(speaker, key):
    repaired = repair([{**speaker, key: "r</think>a"}], "think")
    assert repaired == [{**speaker, key: "<think>r</think>a"}]


@pytest.mark.parametrize("name", THINKING)
def test_every_family_round_trips(name):
    [inline] = repair([turn("a", reasoning="r")], name)
    assert inline["content"].startswith(FAMILIES[name].openers[0])
    assert split(inline["content"], name) == Split("r", "a", closed=True)
    assert repair([inline], name, reasoning_field="reasoning") == [turn("a", reasoning="r")]


def test_a_header_is_not_written_twice():
    thought = "<|channel|>analysis<|message|>r<|end|><|start|>assistant"
    for rest in (
        "<|channel|>final<|message|>a",
        "<|channel|>commentary to=functions.f<|message|>{}",
    ):
        assert repair([turn(rest, thinking="r")], "harmony") == [turn(thought + rest)]


def test_the_restored_opener_matches_the_closing():
    [repaired] = repair([turn("r</ifm|think_fast>a")], "k2-horizon")
    assert repaired == turn("<ifm|think_fast>r</ifm|think_fast>a")


@pytest.mark.parametrize(
    ("given_turn", "finding"),
    [
        (turn("<think>r"), "never closes"),
        (turn("◁think▷r◁/think▷a"), "another family"),
        (turn("<think>r</think>a</think>b"), "unbalanced"),
        (turn("a", reasoning="r</think>s"), "unbalanced"),
    ],
)
def test_a_turn_that_needs_attention_is_kept_with_a_warning(given_turn, finding):
    with pytest.warns(UserWarning, match=rf"{finding}.*messages\[1\]"):
        assert repair([USER, given_turn], "think") == [USER, given_turn]


@pytest.mark.parametrize(
    ("conversation", "profile", "field"),
    [
        ({"text": "a"}, "think", None),
        (["a"], "think", None),
        ([turn(3)], "think", None),
        ([{"role": "model", "parts": [{"text": "r</think>a"}]}], "think", None),
        ([{"from": "gpt", "text": "r</think>a"}], "think", None),
        ([turn("a")], "none", None),
        ([turn("a")], "think", "content"),
        ([turn("a", thinking=True)], "think", "thinking"),
    ],
)
def test_bad_input_is_refused(conversation, profile, field):
    with pytest.raises(ConstrainedError):
        repair(conversation, profile, reasoning_field=field)


PROFILES = [*map(FAMILIES.get, ["think", "glimmer", "harmony", "granite-3.3"]), Profile("END")]


@pytest.mark.slow
@pytest.mark.parametrize("profile", PROFILES, ids=lambda profile: profile.name)
@pytest.mark.parametrize("field", [None, "reasoning"])
@given(data=st.data())
def test_repair_is_idempotent(profile, field, data):
    markers = [*profile.openers, *profile.reasoning_ends, *profile.terminators, profile.closings[0]]
    markers += [profile.continuation, *(o.format(name="f") for o in profile.tool_openers[:1])]
    texts = st.lists(st.sampled_from([*markers, "a", "b", " ", "\n"]), max_size=5).map("".join)
    turns = st.builds(turn, texts) | st.builds(turn, texts, thinking=texts)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        once = repair(data.draw(st.lists(turns, max_size=2)), profile, reasoning_field=field)
        assert repair(once, profile, reasoning_field=field) == once
