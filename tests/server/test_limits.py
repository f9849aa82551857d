"""Bad requests, full queues and clients that leave."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from constrained.server import app

from .payloads import validated
from .support import BODIES, CHAT, MESSAGES, connect, eventually, post

HI = {"messages": [{"role": "user", "content": "Hi"}], "think": False}
LONG = {**HI, "regex": "[a-z]{1500}", "stream": True}


@pytest.fixture
def client(url):
    with connect(url) as client:
        client.headers["authorization"] = "Bearer secret"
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
        ({"temperature": "hot"}, "temperature"),
        ({"tools": [{"type": "web_search"}], "tool_choice": "required"}, "needs tools"),
        ({"messages": [{"role": "user", "content": "word " * 3000}]}, "context holds"),
        ({"messages": []}, "at least one"),
        ({"n": 17}, "n must be"),
        ({"stop": "a" * 1_000_000}, "at most"),
        (with_part({"type": "image_url", "image_url": "data:,"}), "cannot take images"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
def test_what_cannot_be_honoured_is_refused(client, fields, says, stream):
    response = client.post("/chat/completions", json={**HI, **fields, "stream": stream})
    assert (response.status_code, says in response.json()["error"]["message"]) == (400, True)


@pytest.mark.parametrize("path", BODIES)
@pytest.mark.parametrize(
    ("field", "says"),
    [
        *((f'"{name}": {"9" * 400}', name) for name in ("temperature", "timeout", "max_tokens")),
        ('"constrained": {"presence_penalty": -' + "9" * 400 + "}", "presence_penalty"),
        ('"tools": ' + "[" * 600 + "]" * 600, "nested too deeply"),
        ('"messages": ' + '{"a":' * 600 + "1" + "}" * 600, "nested too deeply"),
        ('"tools": [{"name": "\\ud800", "input_schema": {}}]', "surrogate"),
        ('"top_p": NaN', "JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_an_absurd_value_is_the_requests_fault(http, path, field, says):
    response = http.post(path, content=f"{json.dumps(BODIES[path])[:-1]}, {field}}}")
    assert (response.status_code, says in validated(response)["error"]["message"]) == (400, True)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_body_may_be_a_file_as_windows_saves_it(http, encoding):
    text = json.dumps(BODIES[CHAT], indent=1).replace("\n", "\r\n")
    assert http.post(CHAT, content=text.encode(encoding)).status_code == 200


@pytest.mark.parametrize("words", [3000, 100_000])
def test_a_prompt_past_the_context_has_the_code_that_clients_look_for(client, url, words):
    messages = [{"role": "user", "content": "word " * words}]
    client.base_url = url.removesuffix("/v1")
    error = validated(post(client, CHAT, messages=messages))["error"]
    assert error["code"] == "context_length_exceeded"
    error = validated(post(client, MESSAGES, messages=messages))["error"]
    assert error["message"].startswith("prompt is too long")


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


@pytest.mark.slow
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
    eventually(lambda: client.get(url.replace("v1", "health")).json()["requests"] == 0)
