"""`constrained batch`."""

import json
import random

import pytest

from constrained.cli import main
from tests.runtimes.ggufs import variant

BODY = {"messages": [{"role": "user", "content": "Hi"}], "regex": "own"}
LINES = [
    json.dumps({"id": 1, "prompt": "Één"}, ensure_ascii=False),
    json.dumps({"id": "two", "messages": BODY["messages"]}),
    json.dumps(
        {"custom_id": "three", "method": "POST", "url": "/v1/chat/completions", "body": BODY}
    ),
    json.dumps({"prompt": "No id"}),
]


@pytest.fixture
def run(tmp_path):
    def run(data):
        (tmp_path / "in.jsonl").write_bytes(data)
        files = [str(tmp_path / "in.jsonl"), "-o", str(tmp_path / "out.jsonl")]
        model = ["--model", str(variant(tiny=True)), "--threads", "1", "--context", "512"]
        status = main(["batch", *files, *model, "--regex", "flag"])
        return status, list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines()))

    return run


def answers(results):
    return {
        result["custom_id"]: result["error"]["message"]
        if result["error"]
        else result["response"]["body"]["choices"][0]["message"]["content"]
        for result in results
    }


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_each_line_is_answered_however_the_file_was_saved(run, encoding, end):
    status, results = run((end.join(LINES) + end * 2).encode(encoding))
    assert status == 0
    assert answers(results) == {1: "flag", "two": "flag", "three": "own", "line-4": "flag"}


def test_a_bad_line_gets_its_own_error(run):
    status, results = run("\n".join([LINES[0], "{", LINES[0], '{"id": 9}', LINES[1]]).encode())
    got = answers(results)
    assert (status, got[1], got["two"]) == (1, "flag", "flag")
    assert "line 2 cannot be read" in got["line-2"]
    assert "earlier line has its id" in got["line-3"]
    assert "needs one of" in got[9]


def test_an_output_that_was_cut_anywhere_is_completed(run, tmp_path):
    data, output = "\n".join(LINES).encode(), tmp_path / "out.jsonl"
    expected = answers(run(data)[1])
    whole = output.read_bytes()
    for size in [3, whole.index(b"\n"), *random.Random(0).sample(range(len(whole)), 2)]:
        output.write_bytes(whole[:size])
        results = run(data)[1]
        assert (len(results), answers(results)) == (4, expected)


def test_another_file_is_not_taken_for_an_output(run, tmp_path, capsys):
    (tmp_path / "out.jsonl").write_text('{"my": "data"}')
    assert run(LINES[0].encode()) == (1, [{"my": "data"}])
    assert "no result of a batch" in capsys.readouterr().err
