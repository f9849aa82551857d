"""Running a real server on loopback, and reading its streams."""

import json
import socket
import threading
import time
from contextlib import contextmanager
from typing import Literal

import httpx
import uvicorn
from pydantic import BaseModel

from constrained.server.app import create_app

HI = [{"role": "user", "content": "Hi"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "parameters": CITY}
BODIES = {
    "/v1/chat/completions": {"messages": HI},
    "/v1/completions": {"prompt": "Hi"},
    "/v1/responses": {"input": "Hi"},
    "/v1/messages": {"messages": HI, "max_tokens": 1000},
}
"""For each route that generates, the least body that it takes."""
CHAT, COMPLETIONS, RESPONSES, MESSAGES = BODIES


class Pet(BaseModel):
    kind: Literal["cat", "dog"]
    tame: bool


@contextmanager
def serving(model, api_key=None, **options):
    """Serve `model` on a free port, and give an HTTP client for it."""
    listener = socket.create_server(("127.0.0.1", 0))
    app = create_app(model, "m", api_key, **options)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error", timeout_graceful_shutdown=1))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        with connect(f"http://127.0.0.1:{listener.getsockname()[1]}") as client:
            yield client
    finally:
        server.should_exit = True
        thread.join()


def connect(url):
    return httpx.Client(base_url=url, timeout=120, trust_env=False, verify=False)


def post(client, path, **fields):
    return client.post(path, json={**BODIES[path], **fields})


def events_in(text):
    """Return the JSON data of each server-sent event in `text`."""
    data = (line.removeprefix("data: ") for line in text.splitlines() if line.startswith("data: "))
    return [json.loads(each) for each in data if each != "[DONE]"]


def call_text(name, **arguments):
    """Return a call as Qwen3 writes it."""
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def eventually(condition):
    """Wait until `condition()` is true, and fail if a minute passes first."""
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
