"""Slow steps, long compiles, failures and shutdown: each request still hears the truth."""

import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from constrained import ModelError
from constrained.server import app, exchange
from tests.runtimes.scripted import Scripted
from tests.runtimes.templates import THINK

from .payloads import validated
from .support import BODIES, CHAT, MESSAGES, RESPONSES, connect, eventually, post, serving


class Gated(Scripted):
    """A scripted model whose steps wait while its `gate` is shut, and then raise any `error`."""

    def __init__(self):
        super().__init__(THINK, "Hello")
        self.gate, self.error = threading.Event(), None

    def evaluate(self, queries, draft=list):
        assert self.gate.wait(60)
        if self.error:
            raise self.error
        return super().evaluate(queries, draft)

    def close(self):
        pass


@pytest.fixture
def gated():
    runtime = Gated()
    with serving(runtime.model) as http:
        yield runtime, http
        runtime.gate.set()


def health(http):
    response = http.get("/health")
    return response.status_code, response.json()["status"]


def test_health_does_not_say_ok_while_a_step_holds_everyone(gated, monkeypatch):
    runtime, http = gated
    monkeypatch.setattr(app, "BUSY_SECONDS", 0.05)
    assert health(http) == (200, "ok")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(post, http, CHAT)
        eventually(lambda: health(http) == (200, "busy"))
        monkeypatch.setattr(app, "STALLED_SECONDS", 0.05)
        assert health(http) == (503, "stalled")
        runtime.gate.set()
        assert answer.result().status_code == 200
    eventually(lambda: health(http) == (200, "ok"))
    runtime.model.close()
    assert (health(http), post(http, CHAT).status_code) == ((503, "closed"), 503)


def test_a_stream_is_kept_alive_in_its_own_long_step_and_in_anothers(gated, monkeypatch):
    runtime, http = gated
    monkeypatch.setattr(exchange, "KEEP_ALIVE_SECONDS", 0.02)

    def stream(path):
        return http.stream("POST", path, json={**BODIES[path], "stream": True})

    def until_kept_alive(response):
        lines = response.iter_lines()
        assert ": keep-alive" in lines
        return lines

    with stream(CHAT) as own:
        first = until_kept_alive(own)
        eventually(lambda: runtime.model.busy_seconds)
        with stream(MESSAGES) as waiting:
            second = until_kept_alive(waiting)
            runtime.gate.set()
            assert ("data: [DONE]" in first, "event: message_stop" in second) == (True, True)


@pytest.mark.parametrize(("error", "status"), [(KeyError("bug"), 500), (ModelError("gone"), 503)])
def test_a_failure_has_each_protocols_form(gated, error, status):
    runtime, http = gated
    runtime.error = error
    runtime.gate.set()
    for path in BODIES:
        response = post(http, path)
        assert (response.status_code, "error" in validated(response)) == (status, True)
        last = validated(post(http, path, stream=True))[-1]
        assert last["type"] == ("response.failed" if path == RESPONSES else "error")


def test_a_request_with_costly_steps_rests_while_another_goes_on():
    class Costly(Scripted):
        def start(self, prompt, sampling):
            session = Scripted(THINK, "abcdefghij" * 3)
            if "costly" in prompt.text:
                session.scores = lambda history: burn() or Scripted.scores(session, history)
            sessions.append(session)
            return session

        def evaluate(self, queries, draft=list):
            batches.append([sessions.index(session) for session, _ in queries])
            return [True] * len(queries)

    def burn():
        end = time.thread_time() + 0.02
        while time.thread_time() < end:
            pass

    sessions, batches = [], []
    replies = Costly(THINK).model.generate_many(["costly", "cheap"])
    assert [reply.content for reply in replies] == ["abcdefghij" * 3] * 2
    # In lockstep, they would share all 31 batches.
    assert batches.count([0, 1]) < 15


def many_tools(tag):
    def tool(number):
        schema = {"type": "object", "properties": {f"{tag}{number}": {"type": "integer"}}}
        return {"type": "function", "function": {"name": f"f{number}", "parameters": schema}}

    return [tool(number) for number in range(3000)]


def is_compiling():
    frames = sys._current_frames()
    workers = (it for it in threading.enumerate() if it.name.startswith("constrained-prepare"))
    return any(frames[it.ident].f_code.co_name != "_worker" for it in workers if it.ident in frames)


@pytest.mark.slow
def test_long_compiles_stop_at_their_limit_and_hold_no_one(http, runtime, monkeypatch):
    runtime.context = 100_000
    monkeypatch.setattr(app, "MOST_COMPILE_SECONDS", 0.5)
    with ThreadPoolExecutor(6) as pool:
        answers = [pool.submit(post, http, CHAT, tools=many_tools(tag)) for tag in "abcdef"]
        eventually(is_compiling)
        assert http.post(CHAT, content="{").status_code == 400
        assert post(http, CHAT).status_code == 200
        for answer in answers:
            assert "passed the limit of 0.5 seconds" in answer.result().json()["error"]["message"]
    assert not is_compiling()


@pytest.mark.slow
def test_a_compile_stops_when_its_client_leaves(http, runtime, monkeypatch):
    runtime.context = 100_000
    monkeypatch.setattr(app, "MOST_COMPILE_SECONDS", 600)
    compiled = []
    prepare = runtime.model.prepare
    monkeypatch.setattr(runtime.model, "prepare", lambda *a, **k: compiled.append(prepare(*a, **k)))
    body = http.build_request("POST", CHAT, json={**BODIES[CHAT], "tools": many_tools("g")}).content
    connection = HTTPConnection("127.0.0.1", http.base_url.port)
    connection.request("POST", CHAT, body)
    eventually(is_compiling)
    connection.close()
    eventually(lambda: not is_compiling())
    assert not compiled


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGTERM")
def test_sigterm_ends_each_request_with_an_error_in_its_protocols_form(tmp_path):
    program = """if True:
        import time
        from constrained.cli import main
        from constrained.commands import serve
        from tests.runtimes.scripted import Scripted
        from tests.runtimes.templates import THINK
        runtime = Scripted(THINK)
        runtime.evaluate = lambda queries, draft: time.sleep(0.01) or [False] * len(queries)
        runtime.close = lambda: None
        serve.open_model, serve._SHUTDOWN_SECONDS = lambda **_: runtime.model, 1
        main(["serve", "--port", "0"])
    """
    log = tmp_path / "log"
    with log.open("w") as file:
        server = subprocess.Popen([sys.executable, "-c", program], stdout=file, stderr=file)
    try:
        eventually(lambda: "/v1" in log.read_text())
        url = re.search(r"(http://\S+)/v1", log.read_text())[1]
        with connect(url) as http, ThreadPoolExecutor(8) as pool:
            cases = [(path, stream) for path in BODIES for stream in (False, True)]
            answers = [pool.submit(post, http, path, stream=stream) for path, stream in cases]
            eventually(lambda: http.get("/health").json()["requests"] == len(cases))
            server.send_signal(signal.SIGTERM)
            for (_, stream), answer in zip(cases, answers, strict=True):
                body = validated(response := answer.result())
                assert response.status_code == (200 if stream else 503)
                assert "shutting down" in str(body[-1] if stream else body)
        server.wait(60)
    finally:
        server.kill()
    assert "Traceback" not in log.read_text()
