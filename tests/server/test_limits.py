"""Bad requests, full queues and clients that leave."""

import json
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from constrained.server import app

HI = {"messages": [{"role": "user", "content": "Hi"}], "think": False}
LONG = {**HI, "regex": "[a-z]{1500}", "stream": True}


@pytest.fixture
def client(url):
    headers = {"authorization": "Bearer secret"}
    with httpx.Client(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
        yield client


def with_part(part):
    return {"messages": [{"role": "user", "content": [part]}]}


@pytest.mark.parametrize(
    ("fields", "says"),
    [
        (with_part({"type": "image_url", "image_url": {"url": "cat.png"}}), "data: URL"),
        (with_part({"type": "image", "path": "cat.png"}), "data: URL"),
        ({"messages": [{"role": "user", "content": "Hi", "images": ["cat.png"]}]}, "as parts"),
        ({"images": ["cat.png"]}, "unknown option 'images'"),
        ({"profile": "profile.json"}, "profile must be one of"),
        ({"response_format": "schema.json"}, "must be a JSON object"),
        ({"response_format": {"type": "integer", "minimum": "1"}}, "malformed"),
        ({"logit_bias": {"1": 5}}, "logit_bias is not supported"),
        ({"temperature": "hot"}, "temperature"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "needs tools"),
        ({"messages": [{"role": "user", "content": "word " * 3000}]}, "context holds"),
        ({"messages": []}, "at least one"),
        ({"n": 17}, "n must be"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_what_cannot_be_honoured_is_refused(client, fields, says, stream):
    response = client.post("/chat/completions", json={**HI, **fields, "stream": stream})
    assert (response.status_code, says in response.json()["error"]["message"]) == (400, True)


def test_the_key_and_the_limits(client, monkeypatch):
    def status(**request):
        return client.post("/chat/completions", **request).status_code

    assert status(json=HI, headers={"authorization": "Bearer guess"}) == 401
    assert status(content=b"{") == 400
    monkeypatch.setattr(app, "MOST_REQUESTS", 2)
    assert status(json={**HI, "n": 3}) == 429
    monkeypatch.setattr(app, "MOST_COMPILE_SECONDS", 0)
    assert status(json=HI) == 400
    monkeypatch.setattr(app, "MOST_BODY_BYTES", 10)
    assert status(json=HI) == 413


def test_an_answer_that_the_cap_closed_stays_length(client):
    request = {**HI, "regex": "[a-z ]+!", "max_tokens": 6}
    (choice,) = client.post("/chat/completions", json=request).json()["choices"]
    assert (choice["finish_reason"], choice["message"]["content"][-1]) == ("length", "!")


def test_32_clients_each_get_their_own_and_those_that_leave_are_dropped(client, url):
    def ask(number):
        if number % 4 == 0:
            with client.stream("POST", "/chat/completions", json=LONG) as response:
                return next(response.iter_lines()).startswith("data: ")
        if number % 4 == 1:
            return client.post("/chat/completions", json={**HI, "regex": "("}).status_code == 400
        format = {"type": "json_schema", "json_schema": {"schema": {"const": {"client": number}}}}
        completion = client.post("/chat/completions", json={**HI, "response_format": format}).json()
        return json.loads(completion["choices"][0]["message"]["content"]) == {"client": number}

    with ThreadPoolExecutor(32) as pool:
        assert all(pool.map(ask, range(32)))
    for _ in range(100):
        if not (load := client.get(url.replace("v1", "health")).json()["requests"]):
            break
        time.sleep(0.02)
    assert load == 0
