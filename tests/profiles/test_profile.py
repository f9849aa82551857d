import json
from pathlib import Path

import pytest

from constrained.errors import ProfileError
from constrained.profiles import FAMILIES, Profile, resolve


def test_markers_are_normalised_so_that_profiles_compare_and_hash():
    assert Profile("</a>", openers=["<a>", "<a>"]) == Profile(["</a>"], openers=("<a>",))
    assert len({Profile(["</a>"]), Profile(("</a>",))}) == 1


def test_the_default_continuation_leads_from_a_thought_to_the_answer():
    assert Profile(["</a>", "</b>"]).continuation == "</a>"
    assert FAMILIES["glimmer"].continuation == "<|eom|><|start|>assistant to=user<|message|>"
    assert (
        FAMILIES["harmony"].continuation == "<|end|><|start|>assistant<|channel|>final<|message|>"
    )


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"closings": [""]}, "not blank"),
        ({"closings": [b"</a>"]}, "must be a string"),
        ({"closings": 3}, "list of strings"),
        ({"closings": ["x" * 300]}, "at most 256"),
        ({"closings": ["\ud800"]}, "valid Unicode"),
        ({"closings": list(map(str, range(65)))}, "limit is 64"),
        ({"openers": ["<a>"]}, "needs closings"),
        ({"closings": ["a"], "openers": ["a"]}, "both"),
        ({"closings": ["</a>"], "continuation": "done"}, "must end with a closing"),
        ({"closings": ["</a>"], "headers": "yes"}, "true or false"),
        ({"tool_syntax": "xml"}, "one of raw"),
    ],
)
def test_a_profile_that_cannot_work_is_refused(fields, cause):
    with pytest.raises(ProfileError, match=cause):
        Profile(**fields)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_however_it_was_saved(tmp_path, encoding):
    path = tmp_path / "mine.json"
    text = json.dumps({"version": 1, "openers": "◁a▷", "closings": ["◁/a▷"]}, indent=1)
    path.write_text(text, encoding=encoding, newline="\r\n")
    assert resolve(path) == resolve(str(path)) == Profile("◁/a▷", openers="◁a▷", name="mine")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[]", "must hold an object"),
        ("{", "not JSON"),
        ('{"closings": ["a"], "version": 2}', "version 2"),
        ('{"closings": ["a"], "opener": "b"}', "did you mean openers"),
        ('{"closings": [1]}', "mine.json: each of closings"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, cause):
    (tmp_path / "mine.json").write_text(text)
    with pytest.raises(ProfileError, match=cause):
        Profile.from_file(tmp_path / "mine.json")


def test_names_resolve():
    assert resolve(None) is resolve("none")
    assert resolve(None).closings == ()
    assert resolve("Harmony") is FAMILIES["harmony"]
    assert resolve("kimi-unicode").closings != resolve("think").closings


@pytest.mark.parametrize(
    ("profile", "cause"),
    [("glimer", "did you mean glimmer"), ("x" * 999, "unknown"), ("a.json", "read"), (3, "name")],
)
def test_an_unknown_profile_is_refused(profile, cause):
    with pytest.raises(ProfileError, match=cause):
        resolve(profile)


@pytest.mark.parametrize(
    ("name", "prompt", "state"),
    [
        ("think", "assistant\n<think>\n", "reasoning"),
        ("think", "assistant\n<think>\n\n</think>\n\n", "answer"),
        ("think", "Think inside <think> tags.\nassistant\n", "undecided"),
        ("harmony", "<|start|>assistant", "header"),
        ("cohere-text", "<|START_THINKING|><|END_THINKING|>", "header"),
        ("none", "<think>", "answer"),
    ],
)
def test_the_start_state_comes_from_the_end_of_the_prompt(name, prompt, state):
    assert FAMILIES[name].start_state(prompt) == state


def test_the_docs_list_every_family_with_its_markers():
    page = (Path(__file__).parents[2] / "docs" / "families.md").read_text("utf-8")
    for name, family in FAMILIES.items():
        row = next(line for line in page.splitlines() if line.startswith(f"|`{name}`|"))
        for marker in (*family.openers[:1], *family.closings[:1]):
            assert f"`{marker}`" in row.replace("\\|", "|")
