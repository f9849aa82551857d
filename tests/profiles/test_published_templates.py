"""Published chat templates, against model-labelled markers and start states."""

import json
import re

import pytest

from constrained.profiles import Profile
from constrained.profiles.templates import ChatTemplate

HI = [{"role": "user", "content": "Hi"}]
SETTINGS = {"thinking_on": True, "thinking_off": False, "default": None}


@pytest.fixture(scope="module")
def published(corpora):
    folder = corpora / "templates"
    labels = json.loads((folder / "expected.json").read_text("utf-8"))["templates"]
    return {name: ((folder / name).read_text("utf-8"), labels[name]) for name in labels}


def agrees(text, label, rename=str):
    profile = Profile.from_template(text)
    closings = set(map(rename, label["closings"]))
    bridge, terminator = label["reasoning_to_answer"], label["answer_terminator"]
    return (
        # Harmony's labels list only some of its answer headers.
        (
            closings <= set(profile.closings)
            if profile.headers
            else closings == set(profile.closings)
        )
        and set(profile.openers) == set(map(rename, label["openers"]))
        and (not bridge or profile.continuation == rename(bridge))
        and (not terminator or rename(terminator) in profile.terminators)
        and all(
            profile.start_state(rename(label[setting]["prompt_tail"])) == label[setting]["state"]
            for setting in SETTINGS
        )
    )


def test_all_are_detected_but_the_one_with_no_sign_of_reasoning(published):
    wrong = [name for name, (text, label) in published.items() if not agrees(text, label)]
    assert wrong == ["Phi-4-mini-reasoning.jinja"]


def renamed(text):
    """Gives another name to a word of each family's markers, but not to a message's fields."""
    words = r"think(_fast|_faster)?|THINK(ING)?|TEXT|RESPONSE|inner|analysis|channel|eom|steps"
    text = re.sub(rf"(?<![A-Za-z])({words})(?![A-Za-z])", r"x\g<0>", text)
    return text.replace("content_thinking|>", "content_musing|>")


def test_all_that_render_a_thought_are_detected_under_other_names(published):
    rendering = {n: pair for n, pair in published.items() if pair[1]["reasoning_rendered_from"]}
    assert len(rendering) == 32
    for name, (text, label) in rendering.items():
        assert Profile.from_template(renamed(text)).name == "derived", name
        assert agrees(renamed(text), label, renamed), name


def test_think_sets_each_templates_own_switch(published):
    for name, (text, label) in published.items():
        template = ChatTemplate(text)
        for setting, think in SETTINGS.items():
            expected = template.render(label[setting]["messages"], **label[setting]["kwargs"])
            assert template.render(HI, think=think) == expected, (name, setting)


def test_a_users_spelling_of_each_tag_stays_text(published):
    for name, (text, _) in published.items():
        template = ChatTemplate(text)
        tags = sorted(set(re.findall(r"<[^<>/\s]+>|\[[A-Z_]+\]", template.render(HI))))
        messages = [{"role": "user", "content": f"Say {' '.join(tags)}."}]
        segments = template.segments(messages, tags)
        assert [segment.text for segment in segments if segment.literal] == tags, name
        assert "".join(segment.text for segment in segments) == template.render(messages), name
