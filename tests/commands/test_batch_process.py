"""`constrained batch` as a process: its pipes, its signals, a full disk and a second run."""

import json
import signal
import subprocess
import time

import pytest

from .support import PROGRAM
from .test_batch import ANSWERS, LINES, answers

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.slow

TEXT = {"capture_output": True, "encoding": "utf-8", "timeout": 120, "check": False}


def command(requests, output):
    return [*PROGRAM, "batch", str(requests), "-o", str(output), "--text"]


@pytest.fixture
def busy(tmp_path):
    """A run that has stored its first result, and has thousands to go."""
    requests, output = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    requests.write_text(f"{json.dumps({'prompt': 'word ' * 20})}\n" * 5000)
    with subprocess.Popen(
        command(requests, output),
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not (output.exists() and output.stat().st_size):
            time.sleep(0.02)
        yield process, requests, output
        process.kill()


@pytest.mark.parametrize(("source", "sink"), [("/dev/stdin", "/dev/stdout"), ("-", "-")])
def test_pipes_serve_as_input_and_output(source, sink):
    done = subprocess.run(command(source, sink), input="\n".join(LINES), **TEXT)
    assert (done.returncode, answers(done.stdout)) == (0, ANSWERS)


def test_a_short_last_write_is_an_error_and_leaves_no_torn_line(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))

    output = tmp_path / "out.jsonl"
    done = subprocess.run(command("-", output), input=LINES[1], preexec_fn=limit, **TEXT)
    assert (done.returncode, output.read_text()) == (1, "")
    assert done.stderr.endswith(f"error: {output}: File too large\n")


def test_a_second_run_on_one_output_is_refused(busy):
    process, requests, output = busy
    process.send_signal(signal.SIGSTOP)
    second = subprocess.run(command(requests, output), **TEXT)
    assert second.returncode == 1
    assert "another run is writing" in second.stderr


@pytest.mark.parametrize("signals", [[signal.SIGINT] * 2, [signal.SIGTERM]])
def test_signals_end_the_run_cleanly(busy, signals):
    process, _, output = busy
    for number in signals:
        process.send_signal(number)
        time.sleep(0.001)
    messages = process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert messages.endswith("error: interrupted\n")
    assert "Traceback" not in messages
    assert {answer.strip() for answer in answers(output.read_text()).values()} == {
        ("word " * 20).strip()
    }
