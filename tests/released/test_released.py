"""What was written against, or stored by, a released commit keeps working."""

import json
from pathlib import Path

import pytest

from constrained import Profile
from constrained.cli import main
from constrained_suite.store import read_run

from .interface import lines

HERE = Path(__file__).parent


@pytest.mark.parametrize("release", ["cd786b4", "93e88d4"])
def test_every_name_keyword_and_flag_is_still_there(release):
    released = set((HERE / f"{release}.txt").read_text().splitlines())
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


def test_batch_output_resumes(tmp_path):
    from tests.runtimes.ggufs import variant

    requests, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    stored = (HERE / "batch.jsonl").read_bytes()
    output.write_bytes(stored)
    added = '{"id": "new", "prompt": "Is fire hot?"}\n'
    requests.write_text((HERE / "batch_requests.jsonl").read_text() + added)
    flags = ["--choice", "yes", "--choice", "no", "--threads", "1"]
    model = str(variant(tiny=True))
    assert main(["batch", str(requests), "-o", str(output), "--model", model, *flags]) == 0
    *kept, new = output.read_bytes().splitlines(keepends=True)
    assert b"".join(kept) == stored
    assert json.loads(new)["custom_id"] == "new"
