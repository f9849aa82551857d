"""Resuming, the ladder, stored files and the commands."""

import json
import subprocess
import sys
import threading

import pytest

from constrained_suite import runner
from constrained_suite.cases import CASES, QUICK

TWO = "bbox_contract,finetext"


def asked(server):
    names = [request.case for request in server.requests]
    server.requests.clear()
    return names


def test_a_killed_run_loses_no_finished_case(suite, server, stored, tmp_path):
    usual, reached, killed = server.respond, threading.Event(), threading.Event()

    def stall_on_the_third(request):
        if len(server.requests) < 3:
            return usual(request)
        reached.set()
        killed.wait()
        return None

    server.respond = stall_on_the_third
    arguments = ["run", "--url", server.url, "--quick", "--out", "out"]
    with subprocess.Popen([sys.executable, "-m", "constrained_suite", *arguments]) as process:
        reached.wait(120)
        process.kill()
    killed.set()
    finished = stored()
    assert len(finished) == 2

    server.respond = usual
    asked(server)
    assert "Resuming: 2 of 4" in suite(*arguments).err
    assert asked(server) == list(QUICK[2:])
    assert stored()[:2] == finished


def test_ctrl_c_leaves_a_report(ask, monkeypatch, stored, tmp_path):
    def interrupted(cases, budget):
        yield cases[0]
        raise KeyboardInterrupt

    run = runner.run
    monkeypatch.setattr(runner, "run", lambda *args, **_: run(*args, progress=interrupted))
    assert ask(cases=TWO).status == 130
    assert len(stored()) == 1
    assert (tmp_path / "out/report.html").exists()


def test_only_failed_and_new_cases_are_asked_again(ask, server, stored):
    usual = server.respond
    server.respond = lambda request: (500, {}) if request.case == "finetext" else usual(request)
    assert ask(cases=TWO).status == 1
    server.respond = usual
    asked(server)
    assert ask(cases="scene_single," + TWO).status == 0
    assert asked(server) == ["scene_single", "finetext"]
    ask("--force")
    assert asked(server) == ["finetext"]
    assert [record["verdict"] for record in stored()] == ["correct"] * 3


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        "--think",
        "--format json",
        "--binding none",
        "--model other",
        "--max-tokens 99",
        "--temperature 0.5",
        "--seed 1",
    ],
)
def test_changed_settings_reuse_nothing_and_lose_nothing(ask, server, stored, change):
    ask(cases=TWO)
    original = stored()
    asked(server)
    assert "not reused" in ask(*change.split()).err
    assert (asked(server), len(stored())) == (["finetext"], 1)
    ask(cases=TWO)
    assert (asked(server), stored()) == ([], original)


def test_a_changed_prompt_is_asked_again(ask, server, monkeypatch):
    ask(cases=TWO)
    asked(server)
    monkeypatch.setitem(vars(CASES["finetext"]), "instructions", "Read.")
    ask(cases=TWO)
    assert asked(server) == ["finetext"]


def test_a_run_that_cannot_start_leaves_the_results_alone(ask, server, stored):
    ask()
    original = stored()
    server.respond = lambda request: (404, {})
    assert ask("--model", "typo").status == 1
    assert stored() == original


def test_only_capped_cases_climb_and_every_rung_is_kept(ask, server, stored):
    def needs_400(request):
        if request.case == "bbox_contract":
            return server.chat(request, "{" + " " * 99, finish="length")
        enough = request.body["options"]["num_predict"] >= 400
        return server.chat(request, "{}", finish="stop" if enough else "length")

    server.be_ollama()
    server.respond = needs_400
    budget = ("--context", 1000, "--max-tokens", 100)
    ask(*budget, "--climb", 1, cases=TWO)
    assert asked(server) == ["bbox_contract", "finetext", "finetext"]
    ask(*budget, "--climb", 1, cases=TWO)
    assert asked(server) == []
    ask(*budget, "--climb", 5, cases=TWO)
    assert asked(server) == ["finetext"]
    looped, climbed = stored()
    assert (looped["verdict"], climbed["capped"]) == ("loop", False)
    rungs = [attempt["budget"] for attempt in (*climbed["earlier"], climbed["reply"])]
    assert rungs == [{"context": 1000 * n, "max_tokens": 100 * n} for n in (1, 2, 4)]


def test_an_overflow_climbs_only_where_the_context_can_grow(ask, server):
    server.respond = lambda request: (400, {"error": "the input exceeds the context length"})
    ask("--climb", 2, "--api", "ollama")
    assert len(asked(server)) == 3
    ask("--climb", 2, "--api", "openai")
    assert len(asked(server)) == 1


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace(r"\u2028", "\u2028").encode(),
        lambda text: (text + text[:200]).encode(),
    ],
)
def test_results_as_other_tools_save_them(ask, suite, server, stored, tmp_path, resave):
    server.say('{"codes": ["\u2028\ud800"]}')
    ask(cases=TWO)
    original, comparison = stored(), suite("compare", "out", "out").out
    path = tmp_path / "out/results.jsonl"
    path.write_bytes(resave(path.read_text()))
    asked(server)
    assert suite("compare", "out", path).out == comparison
    assert ask(cases=TWO).status == 0
    assert (asked(server), stored()) == ([], original)


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (lambda record: "my notes", "line 1, is not one whole JSON record"),
        (lambda record: json.dumps(record)[:-1] + ",}\n", "is not one whole JSON record"),
        (lambda record: "[1]", "not a result of constrained-suite"),
        (lambda record: json.dumps(record | {"version": 2}), "has version 2"),
        (lambda record: json.dumps(record | {"reply": {}}), "damaged at reply.budget"),
        (lambda record: json.dumps(record | {"case": "x"}), "unknown case 'x'"),
    ],
)
def test_a_damaged_file_is_named_and_left_alone(ask, suite, stored, tmp_path, damage, said):
    ask()
    text, path = damage(stored()[0]), tmp_path / "out/results.jsonl"
    path.write_text(text)
    for run in (ask(), suite("compare", "out", "out")):
        assert (run.status, said in run.err, run.err.count("\n")) == (1, True, 1)
    assert path.read_text() == text


def test_compare_counts_before_and_after(ask, suite, server, tmp_path):
    replies = {
        "bbox_contract": (json.dumps({"user": CASES["bbox_contract"].prompt}), "stop"),
        "scene_single": ('{"a":' + " " * 99, "length"),
        "finetext": ('{"codes": [', "length"),
    }
    usual = server.respond
    server.respond = lambda r: server.chat(r, replies[r.case][0], finish=replies[r.case][1])
    ask("--binding", "none", cases=",".join(replies))
    (tmp_path / "out").rename("before")
    server.respond = usual
    ask(cases=",".join([*replies, "multi_3img"]))
    run = suite("compare", "before", "out")
    for line in ("valid JSON 1/3 → 3/3", "capped 1 → 0", "echo 1 → 0", "loop 1 → 0"):
        assert line in run.said
    assert "binding none → server" in run.said
    assert "1 of the cases are in one run only" in run.err

    both = "".join((tmp_path / name / "results.jsonl").read_text() for name in ("before", "out"))
    (tmp_path / "both.jsonl").write_text(both)
    assert "mixes" in suite("compare", "both.jsonl", "out").err


@pytest.mark.parametrize(
    ("options", "status"),
    [
        ("", 0),
        ("--fail-under 0.5", 0),
        ("--fail-under 51%", 1),
        ("--fail-under .5 --metric hits", 1),
    ],
)
def test_the_threshold(ask, server, options, status):
    server.respond = lambda r: server.chat(r, "{}" if r.case == "finetext" else "Sorry")
    assert ask(*options.split(), cases=TWO).status == status


def test_list(suite):
    assert [line.split()[0] for line in suite("list").out.splitlines()] == list(CASES)


@pytest.mark.parametrize(
    ("command", "said"),
    [
        ("run --cases finetxt", "did you mean finetext?"),
        ("run --cases ,", "no case was named"),
        ("run --cases finetext --quick", "not both"),
        ("run --fail-under 90", "0.9 or 90%"),
        ("run --temperature nan", "at least 0"),
        ("run --max-tokens 0", "--max-tokens"),
        ("run --max-tokens 900 --context 800", "no room"),
        ("run --mode two-pass --binding none", "needs --binding deferred"),
        ("run --one-tile", "for MLX models"),
        ("run --api ollama", "--url"),
        ("run --url ftp://127.0.0.1", "HTTP address"),
        ("run --url 127.0.0.1:port", "HTTP address"),
        ("run --url URL --binding immediate", "needs a local model"),
        ("run --url URL --mode two-pass", "needs a local model"),
        ("run --url URL --context 9000", "where that is started"),
        ("run --url URL --api-key é", "API key"),
        ("run --url URL --out file/out", "cannot make the folder"),
        ("compare nowhere file", "cannot read nowhere"),
        ("compare file file", "holds no results"),
        ("walk", "No such command"),
    ],
)
def test_a_mistake_gets_one_line(suite, server, tmp_path, command, said):
    (tmp_path / "file").touch()
    run = suite(*command.replace("URL", server.url).split())
    assert run.status != 0
    assert (run.out, run.err.count("\n")) == ("", 1)
    assert said in run.err


@pytest.mark.slow
@pytest.mark.parametrize("package", ["PIL", "httpx", "rich"])
def test_a_missing_extra_gives_the_install_line(package):
    code = f"import sys; sys.modules[{package!r}] = None; import constrained_suite.__main__"
    process = subprocess.run([sys.executable, "-c", code, "list"], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (1, 1)
    assert 'pip install ".[suite]"' in process.stderr


def test_a_mistyped_home_folder_is_a_missing_model(suite):
    assert "no model at ~no-such-user" in suite("run", "--quick", "-m", "~no-such-user/a.gguf").err
