"""`constrained batch`, on a model that echoes its prompt, so each answer names its request."""

import json
import random
from pathlib import Path

import pytest

from constrained import ModelError
from constrained.commands import requesting

from .support import echo, use

BODY = {"messages": [{"role": "user", "content": "Hi"}], "regex": "own"}
LINES = [
    json.dumps({"id": 1, "prompt": "Één"}, ensure_ascii=False),
    json.dumps({"id": "two", "messages": BODY["messages"]}),
    json.dumps(
        {"custom_id": "three", "method": "POST", "url": "/v1/chat/completions", "body": BODY}
    ),
    json.dumps({"prompt": "No id"}),
]
ANSWERS = {1: "Één", "two": "Hi", "three": "own", "line-4": "No id"}
OUTPUT = Path("out.jsonl")


@pytest.fixture
def prompts(monkeypatch):
    return use(monkeypatch, echo)


@pytest.fixture
def batch(run, prompts):
    def batch(lines, *flags):
        if not isinstance(lines, bytes):
            lines = "\n".join(
                it if isinstance(it, str) else json.dumps(it) for it in lines
            ).encode()
        Path("in.jsonl").write_bytes(lines)
        prompts.clear()
        status, _, batch.messages = run("batch", "in.jsonl", "-o", OUTPUT, *(flags or ["--text"]))
        return status, answers(OUTPUT.read_text())

    return batch


def answers(text):
    results = list(map(json.loads, text.splitlines()))
    by_id = {
        result["custom_id"]: result["error"]["message"]
        if result["error"]
        else result["response"]["body"]["choices"][0]["message"]["content"]
        for result in results
    }
    assert len(by_id) == len(results)
    return by_id


def without_ids(*texts):
    return [{"prompt": text} for text in texts]


@pytest.mark.weights
def test_a_real_runtime_answers_each_line(run):
    Path("in.jsonl").write_text("\n".join(LINES), encoding="utf-8")
    assert run("batch", "in.jsonl", "-o", OUTPUT, "--threads", 1, "--regex", "flag")[0] == 0
    assert answers(OUTPUT.read_text()) == {**dict.fromkeys(ANSWERS, "flag"), "three": "own"}


@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_each_line_is_answered_however_the_file_was_saved(batch, encoding, end):
    assert batch((end.join(LINES) + end * 2).encode(encoding)) == (0, ANSWERS)


def test_a_bad_line_gets_its_own_error(batch):
    status, got = batch([LINES[0], "{", LINES[0], '{"id": 9}', LINES[1]])
    assert (status, got[1], got["two"]) == (1, "Één", "Hi")
    assert "line 2 cannot be read" in got["line-2"]
    assert "earlier line has its id" in got["line-3"]
    assert "needs one of" in got[9]


@pytest.mark.parametrize("field", ["id", "messages"])
@pytest.mark.parametrize("depth", [600, 100_000])
def test_a_line_that_nests_deeply_stops_no_other(batch, field, depth):
    status, got = batch([f'{{"{field}": {"[" * depth}{"]" * depth}}}', LINES[1]])
    assert (status, got["two"], len(got)) == (1, "Hi", 2)


def test_a_line_may_be_for_another_endpoint(batch, run):
    body = {"prompt": "Hi", "regex": "own"}
    Path("in.jsonl").write_text(json.dumps({"url": "/v1/completions", "body": body}))
    assert run("batch", "in.jsonl", "-o", OUTPUT)[0] == 0
    assert json.loads(OUTPUT.read_text())["response"]["body"]["choices"][0]["text"] == "own"


def test_a_tool_named_by_a_lone_surrogate_is_an_error_line(batch):
    tool = {"type": "function", "function": {"name": "\ud800"}}
    lines = [{"id": "bad", "body": {"messages": BODY["messages"], "tools": [tool]}}, LINES[1]]
    first = batch(lines)
    assert (first[0], first[1]["two"]) == (1, "Hi")
    assert "1 of 2 lines have an error" in batch.messages
    assert batch(lines) == first


def test_fields_beside_a_prompt_are_honoured(batch):
    number = {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}
    lines = [
        {"id": "format", "prompt": "Hello", "response_format": number},
        {"id": "cap", "prompt": "Hello", "max_tokens": 3},
        {"id": "note", "prompt": "Hello", "my_note": 1},
    ]
    assert batch(lines) == (0, {"format": "7", "cap": "Hel", "note": "Hello"})
    assert "'my_note' is no option" in batch.messages


def test_a_finished_run_loads_no_model_and_changes_nothing(batch, monkeypatch):
    batch(LINES)
    before = OUTPUT.read_bytes()
    monkeypatch.setattr(requesting, "open_model", None)
    assert batch(LINES, "--text", "--threads", "3") == (0, ANSWERS)
    assert OUTPUT.read_bytes() == before
    assert sorted(path.name for path in Path().iterdir()) == ["in.jsonl", "out.jsonl"]


def test_results_follow_their_lines_when_one_is_prepended(batch, prompts):
    batch(without_ids("a", "b", "a"))
    got = batch(without_ids("new", "a", "b", "a"))
    assert got == (0, {"line-1": "new", "line-2": "a", "line-3": "b", "line-4": "a"})
    assert len(prompts) == 1


def test_a_changed_prompt_is_answered_again(batch, prompts):
    batch([{"id": 1, "prompt": "old"}, {"id": 2, "prompt": "same"}])
    got = batch([{"id": 1, "prompt": "new"}, {"id": 2, "prompt": "same"}])
    assert (got, len(prompts)) == ((0, {1: "new", 2: "same"}), 1)
    assert answers(Path("out.superseded.jsonl").read_text()) == {1: "old"}


def test_a_changed_flag_answers_again_and_the_old_results_come_back_with_theirs(batch, prompts):
    lines = without_ids("abc")
    batch(lines)
    assert batch(lines, "--text", "--max-tokens", 2) == (0, {"line-1": "ab"})
    assert "moved to out.superseded.jsonl" in batch.messages
    assert (batch(lines), prompts) == ((0, {"line-1": "abc"}), [])


@pytest.mark.parametrize("flag", ["--schema", "--model"])
def test_a_file_that_a_flag_names_counts_by_its_contents(batch, prompts, flag):
    for value, asked in [(1, 1), (1, 0), (2, 1)]:
        Path("named").write_text(json.dumps({"enum": [0, value]}))
        batch(without_ids("0"), flag, "named", "--max-tokens", 9)
        assert len(prompts) == asked


def test_the_results_of_another_input_stay(batch):
    batch([{"id": 1, "prompt": "a"}])
    assert batch([{"id": 2, "prompt": "b"}]) == (0, {1: "a", 2: "b"})


def test_a_line_that_failed_through_the_model_is_tried_again(batch, monkeypatch):
    def fail(message):
        raise ModelError("the host is down")

    use(monkeypatch, fail)
    assert batch(without_ids("a")) == (1, {"line-1": "the host is down"})
    use(monkeypatch, echo)
    assert batch(without_ids("a")) == (0, {"line-1": "a"})


def test_version_1_resumes_by_id_and_says_so(batch, prompts):
    batch(LINES[:2])
    results = [json.loads(line) | {"version": 1} for line in OUTPUT.read_text().splitlines()]
    old = "".join(f"{json.dumps(it)}\n" for it in results if it.pop("fingerprint"))
    OUTPUT.write_text(old)
    assert (batch(LINES), len(prompts)) == ((0, ANSWERS), 2)
    assert OUTPUT.read_text().startswith(old)
    assert "matched by id alone" in batch.messages


def test_an_output_that_was_cut_anywhere_is_completed(batch):
    batch(LINES)
    whole = OUTPUT.read_bytes()
    for size in [3, whole.index(b"\n"), *random.Random(0).sample(range(len(whole)), 4)]:
        OUTPUT.write_bytes(whole[:size])
        assert batch(LINES) == (0, ANSWERS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"my": "data"}', "no result of a batch"),
        ("[1]\n", "no result of a batch"),
        ('{"custom_id": 1, "error": null, "version": 99}\n', "later version"),
    ],
)
def test_another_file_is_not_taken_for_an_output(run, text, message):
    Path("in.jsonl").write_text(LINES[1])
    OUTPUT.write_text(text)
    status, _, messages = run("batch", "in.jsonl", "-o", OUTPUT)
    assert (status, OUTPUT.read_text()) == (1, text)
    assert message in messages
