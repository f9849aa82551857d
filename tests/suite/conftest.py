import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from constrained_suite.cases import CASES
from constrained_suite.cli import main

from .answers import perfect


class MockServer(ThreadingHTTPServer):
    """Speaks both protocols, and answers perfectly unless `respond` is replaced."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.pages = {"/v1/models": {"data": [{"id": "mock"}]}}
        self.requests = []
        self.respond = lambda request: self.chat(request, json.dumps(perfect(request.case)))

    def be_ollama(self):
        self.pages = {"/api/version": {"version": "0.1"}, "/api/tags": {"models": [{"name": "o"}]}}

    def say(self, content, **fields):
        self.respond = lambda request: self.chat(request, content, **fields)

    def chat(self, request, content, reasoning="", finish="stop"):
        if request.path == "/api/chat":
            message = {"content": content, "thinking": reasoning}
            counts = {"prompt_eval_count": 70, "eval_count": 9}
            return 200, {"message": message, "done": True, "done_reason": finish} | counts
        message = {"content": content, "reasoning_content": reasoning}
        usage = {"prompt_tokens": 70, "completion_tokens": 9}
        return 200, {"choices": [{"message": message, "finish_reason": finish}], "usage": usage}

    def handle_error(self, request, address):
        """Some tests hang up on purpose."""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        page = self.server.pages.get(self.path)
        self.send(200 if page else 404, page or {})

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        content = body["messages"][0]["content"]
        prompt = content if isinstance(content, str) else content[-1]["text"]
        case = next(name for name, case in CASES.items() if case.prompt == prompt)
        request = SimpleNamespace(path=self.path, headers=self.headers, body=body, case=case)
        self.server.requests.append(request)
        if response := self.server.respond(request):
            self.send(*response)

    def send(self, status, body):
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("constrained_suite.server.RETRY_DELAYS", (0, 0, 0))
    with MockServer() as mock:
        threading.Thread(target=mock.serve_forever, args=(0.02,), daemon=True).start()
        yield mock
        mock.shutdown()


@pytest.fixture
def suite(capsys, tmp_path, monkeypatch):
    """Runs `constrained-suite` in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments):
        status = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        said = " ".join(out.split())
        return SimpleNamespace(status=status, out=out, said=said, err=err)

    return invoke


@pytest.fixture
def ask(suite, server):
    """Runs some cases against the mock server, into the folder `out`."""
    return lambda *options, cases="finetext": suite(
        "run", "--url", server.url, "--out", "out", "--cases", cases, *options
    )


@pytest.fixture
def stored(tmp_path):
    def read(path="out/results.jsonl"):
        return [json.loads(line) for line in (tmp_path / path).read_text().splitlines()]

    return read
