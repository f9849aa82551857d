import gzip
import json
import os
import subprocess
import sys
import time
import tracemalloc

import pytest

from constrained.cli import main
from constrained.transcripts import repair_file


def row(content):
    return json.dumps({"messages": [{"role": "assistant", "content": content}]}, ensure_ascii=False)


BROKEN, MENDED = row("é\u2028</think>a"), row("<think>é\u2028</think>a")


@pytest.fixture
def source(tmp_path):
    return tmp_path / "in.jsonl"


@pytest.fixture
def run(source, capsys):
    def run(data, *options):
        source.write_bytes(data if isinstance(data, bytes) else "\n".join(data).encode())
        status = main(["repair", str(source), "--profile", "think", *map(str, options)])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("gap", ["\n", "\r\n", "\r", "\n\n \n", "\n\ufeff"])
def test_files_give_one_result_however_they_were_saved(run, encoding, gap):
    result = run(f"{BROKEN}{gap}{MENDED}{gap}".encode(encoding))
    assert result == (0, f"{MENDED}\n{MENDED}\n", "2 rows written, 1 changed\n")


def test_other_fields_keep_their_exact_values(run):
    extra = '"n": [1.10, 1e400, 0.1234567890123456789012, -0, NaN], "s": "\\ud83d", '
    assert run([f"{{{extra}{BROKEN[1:]}"])[1] == f"{{{extra}{MENDED[1:]}\n"


def test_a_row_that_needs_no_repair_keeps_its_bytes(run):
    line = '{"messages":[ ],"a":"\\u00e9"}'
    assert run([line])[1] == line + "\n"


def test_bad_lines_are_reported_by_number_and_kept(run, tmp_path):
    bad = [b"{", b"\xff", b"3", b'{"a": 1, "a": 2}', b"[" * 10**5, row("<think>r").encode()]
    status, _, errors = run(b"\n".join([b"", BROKEN.encode(), *bad]), "-o", tmp_path / "out")
    assert status == 1
    assert [line.split(":")[0] for line in errors.splitlines()[:-1]] == [
        f"line {number}" for number in range(3, 9)
    ]
    assert (tmp_path / "out").read_bytes().split(b"\n") == [MENDED.encode(), *bad, b""]


def test_a_file_is_repaired_in_place_through_a_link(run, source, tmp_path):
    source.touch(0o600)
    (tmp_path / "link").symlink_to(source)
    assert run([BROKEN], "-o", tmp_path / "link")[0] == 0
    assert source.read_text("utf-8") == MENDED + "\n"
    assert source.stat().st_mode & 0o777 == 0o600


def test_an_interrupted_run_changes_nothing(source, tmp_path):
    def interrupt(number, finding):
        if number == 2:
            raise KeyboardInterrupt

    source.write_text(f"{BROKEN}\n{BROKEN}", "utf-8")
    with pytest.raises(KeyboardInterrupt):
        repair_file(source, source, "think", on_finding=interrupt)
    assert source.read_text("utf-8") == f"{BROKEN}\n{BROKEN}"
    assert list(tmp_path.iterdir()) == [source]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_file(source, tmp_path):
    source.write_text((row("r" * 5000 + "</think>a") + "\n") * 1000)
    tracemalloc.start()
    report = repair_file(source, tmp_path / "out", "think")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert report.changed == 1000
    assert peak < source.stat().st_size / 5


def test_a_terminal_gets_a_progress_bar(run, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    assert "B/s" in run([BROKEN])[2]


def test_check_gives_one_summary(run):
    status, summary, errors = run([MENDED, *[BROKEN] * 6, row("<think>r")], "--check")
    assert (status, errors) == (1, "")
    assert "closing with no opener: 6 rows (lines 2, 3, 4, 5, 6, ...)\n  likely cause" in summary
    assert "thought that never closes: 1 row (line 8)" in summary
    assert summary.count("fix:") == 2


def test_a_generation_prompt_is_not_a_fault(run):
    status, summary, _ = run([MENDED, row("<think>\n"), row("a")], "--check")
    assert (status, summary) == (
        0,
        "3 rows checked; repair would change 1\nno unbalanced markers\n",
    )


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (gzip.compress(b"{}", mtime=0), [], "compressed"),
        (b'[\n  {\n"messages": []}]', [], "one JSON array"),
        ("{}".encode("utf-16")[:-1], [], "save it as UTF-8"),
        (b"", ["-o", "."], "not a regular file"),
        (b"", ["-o", "new/"], "not a regular file"),
        (b"", ["-o", "no/such/folder"], "cannot write no/such/folder"),
        (b"", ["--check", "-o", "a"], "writes nothing"),
        (b"", ["--profile", "thnk"], "did you mean think"),
    ],
)
def test_a_mistake_gets_one_line(run, data, options, cause):
    status, output, errors = run(data, *options)
    assert (status > 0, output, errors.count("\n")) == (True, "", 1)
    assert cause in errors


def test_a_closed_pipe_ends_the_command_quietly(tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text('{"messages": [{"role": "assistant", "content": "r</think>a"}]}\n')
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "wb") as closed:
        result = subprocess.run(
            [sys.executable, "-m", "constrained.cli", "repair", source, "--profile", "think"],
            stdout=closed,
            stderr=subprocess.PIPE,
            env={**os.environ, "PYTHONUNBUFFERED": ""},
            check=False,
        )
    assert (result.returncode, result.stderr) == (1, b"")


REPAIR = [sys.executable, "-m", "constrained.cli", "repair", "-", "--profile", "think"]


def test_a_dash_is_standard_input():
    result = subprocess.run(REPAIR, input=BROKEN.encode(), capture_output=True, check=True)
    assert result.stdout.decode() == MENDED + "\n"


@pytest.mark.slow
def test_sigterm_leaves_no_partial_file(tmp_path):
    with subprocess.Popen([*REPAIR, "-o", tmp_path / "out.jsonl"], stdin=subprocess.PIPE) as child:
        while child.poll() is None and not any(tmp_path.iterdir()):
            time.sleep(0.05)
        child.stdin.write(f"{BROKEN}\n".encode() * 10_000)
        child.terminate()
        assert child.wait() != 0
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_cannot_be_written_is_named(source, capsys):
    source.write_text(BROKEN, encoding="utf-8")
    target = source.parent / "missing" / "out.jsonl"
    assert main(["repair", str(source), "--profile", "think", "-o", str(target)]) == 1
    assert f"cannot write {target}" in capsys.readouterr().err
