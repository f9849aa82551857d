"""What was written against, or stored by, a released commit keeps working."""

import json
from pathlib import Path

import pytest

from constrained import Profile
from constrained_suite.store import read_run

from .interface import lines

HERE = Path(__file__).parent


def test_every_name_keyword_and_flag_is_still_there():
    pytest.importorskip("llama_cpp")
    pytest.importorskip("mlx_lm")
    released = set((HERE / "cd786b4.txt").read_text().splitlines())
    assert len(released) > 300
    assert released - set(lines()) == set()


def test_a_profile_file_opens():
    stored = json.loads((HERE / "profile.json").read_text())
    profile = Profile.from_file(HERE / "profile.json")
    for name in stored.keys() - {"version"}:
        assert json.loads(json.dumps(getattr(profile, name))) == stored[name]


def test_suite_results_open():
    (result,) = read_run(HERE / "results.jsonl")
    assert (result.case, result.reply.reasoning) == ("finetext", "Twenty codes.")
