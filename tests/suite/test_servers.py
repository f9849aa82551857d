"""Both protocols, against a mock. No real Ollama is involved."""

import base64
import socket
import threading

import pytest

from constrained_suite.cases import CASES
from constrained_suite.images import picture


def test_all_cases_through_a_server(suite, server, stored):
    run = suite("run", "--url", server.url, "--fail-under", "100%", "--metric", "hits")
    assert run.status == 0
    assert "valid JSON 27/27" in run.said
    assert "answer closed by the engine unmeasured" in run.said
    records = stored("suite-results/results.jsonl")
    assert [(r["version"], r["case"], r["verdict"]) for r in records] == [
        (1, name, "correct") for name in CASES
    ]


def test_the_openai_request(ask, server, stored):
    ask("--no-think", "--api-key", "sesame", "--seed", 3, cases="multi_3img")
    [request], case = server.requests, CASES["multi_3img"]
    *images, text = request.body.pop("messages")[0]["content"]
    assert text == {"type": "text", "text": case.prompt}
    urls = [part["image_url"]["url"].removeprefix("data:image/png;base64,") for part in images]
    assert list(map(base64.b64decode, urls)) == [picture(name).png for name in case.images]
    assert request.path == "/v1/chat/completions"
    assert request.headers["Authorization"] == "Bearer sesame"
    assert request.body == {
        "model": "mock",
        "max_tokens": 2200,
        "temperature": 0,
        "seed": 3,
        "stream": False,
        "chat_template_kwargs": {"enable_thinking": False},
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "multi_3img", "schema": case.schema},
        },
    }
    assert stored()[0]["settings"]["binding"] == "server"


def test_any_json_is_asked_for_as_a_schema_which_lm_studio_takes(ask, server):
    ask("--format", "json")
    envelope = {"name": "finetext", "schema": {"type": "object"}}
    assert server.requests[0].body["response_format"]["json_schema"] == envelope


def test_the_ollama_request_and_reply(ask, server, stored):
    server.be_ollama()
    server.say("{", reasoning="hm", finish="length")
    ask("--think", "--format", "json")
    [request] = server.requests
    image = base64.b64encode(picture("finetext").png).decode()
    assert request.path == "/api/chat"
    assert request.body == {
        "model": "o",
        "messages": [{"role": "user", "content": CASES["finetext"].prompt, "images": [image]}],
        "options": {"num_ctx": 16384, "num_predict": 8192, "temperature": 0, "seed": 0},
        "stream": False,
        "think": True,
        "format": "json",
    }
    [record] = stored()
    assert record["verdict"] == "truncated"
    assert (record["reply"]["reasoning"], record["reply"]["completion_tokens"]) == ("hm", 9)


@pytest.mark.parametrize("api", ["openai", "ollama"])
def test_binding_none_sends_no_format(ask, server, api):
    assert ask("--binding", "none", "--api", api).status == 0
    assert not {"format", "response_format"} & server.requests[0].body.keys()


@pytest.mark.parametrize(
    ("suffix", "path"),
    [
        ("/", "/v1/chat/completions"),
        ("/v1/", "/v1/chat/completions"),
        ("/v1/chat/completions", "/v1/chat/completions"),
        ("/api/v1", "/api/v1/chat/completions"),
        ("/v3/chat/completions", "/v3/chat/completions"),
        ("/api/chat", "/api/chat"),
    ],
)
def test_ways_to_write_the_address(suite, server, suffix, path):
    address = server.url.removeprefix("http://") + suffix
    assert suite("run", "--url", address, "--cases", "finetext").status == 0
    assert server.requests[0].path == path


def test_credentials_are_sent_but_not_stored(suite, server, tmp_path):
    url = server.url.replace("//", "//me:sesame@") + "/v1?key=sesame"
    run = suite("run", "--url", url, "--cases", "finetext", "--out", "out")
    assert server.requests[0].path.endswith("?key=sesame")
    assert server.requests[0].headers["Authorization"].startswith("Basic ")
    written = "".join(path.read_text("utf-8") for path in (tmp_path / "out").iterdir())
    assert "sesame" not in written + run.out + run.err


def test_several_models_need_a_choice(ask, server):
    server.pages["/v1/models"]["data"].append({"id": "other"})
    assert "name one with --model: mock, other" in ask().err
    assert ask("--model", "other").status == 0
    assert server.requests[0].body["model"] == "other"


@pytest.mark.parametrize("options", [(), ("--api", "openai", "--model", "m")])
def test_a_server_that_is_down(suite, options):
    with socket.socket() as bound:  # Holds a port on which nothing listens.
        bound.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound.getsockname()[1]}"
        run = suite("run", "--url", url, *options)
    assert run.status == 1
    assert run.err.splitlines()[-1].startswith(f"Error: cannot reach {url}")


@pytest.mark.parametrize(
    ("response", "said", "requests"),
    [
        ((500, {"error": {"message": "out of\nmemory"}}), "500 Internal Server Error: out of m", 2),
        ((400, {"error": "no \x1b[2Jvision"}), r"400 Bad Request: no \x1b[2Jvision", 2),
        ((200, b"<html>log in</html>"), "no chat reply: <html>log in", 2),
        ((200, {"choices": []}), "no chat reply", 2),
        ((200, b"[" * 99_999), "no chat reply", 2),
        ((401, {}), "--api-key", 1),
        ((404, {"error": "model not found"}), "model not found", 1),
        ((503, {"error": "loading"}), "loading (tried 4 times)", 4),
        (None, "dropped the connection", 4),
    ],
    ids=range(9),
)
def test_a_server_that_fails(ask, server, response, said, requests):
    server.respond = lambda request: response
    run = ask(cases="finetext,bbox_contract")
    assert (run.status, len(server.requests)) == (1, requests)
    assert run.err.splitlines()[-1].startswith("Error: ")
    assert said in run.err.splitlines()[-1]


def test_a_busy_server_is_tried_again(ask, server):
    usual = server.respond
    server.respond = lambda request: (503, {}) if len(server.requests) < 3 else usual(request)
    assert ask().status == 0


def test_a_silent_server_times_out(ask, server):
    done = threading.Event()
    server.respond = lambda request: done.wait() and None
    run = ask("--timeout", 1)
    done.set()
    assert (run.status, "raise --timeout" in run.err) == (1, True)


@pytest.mark.parametrize("content", [None, 5, {"a": 1}, [{"text": "{"}, 7, {"text": "}"}]])
def test_content_of_any_type(ask, server, stored, content):
    usage = {"completion_tokens": float("nan"), "prompt_tokens": "7"}
    server.respond = lambda _: (
        200,
        {"choices": [{"message": {"content": content}}], "usage": usage},
    )
    assert ask().status == 0
    assert stored()[0]["json_valid"] == isinstance(content, list)
