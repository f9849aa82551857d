"""What is built on `Model`, with a real server behind it."""

import json
from contextlib import ExitStack

import pytest

import constrained
from benchmarks.local_servers import LocalLlamaServer
from constrained import Regex
from constrained.cli import main

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:(Ollama|llama-server) ")]


def test_a_quote_is_a_span_of_the_text(tiny):
    text = "The word is time."
    schema = {"type": "string", "format": "quote"}
    reply = tiny().extract(text, schema, max_tokens=12)
    assert text[slice(*reply.sources[""])] == reply.parsed != ""


def test_the_probe_reads_a_served_model(source, runtime, capfd):
    assert main(["probe", source("random"), "--json", "--max-tokens", "16"]) == 0
    report = json.loads(capfd.readouterr().out)
    assert (report["model"], report["runtime"].lower()) == (source("random"), runtime)


def test_serve_stands_in_front_of_a_server(source):
    from starlette.testclient import TestClient

    from constrained.server.app import create_app

    template = "{{ messages[-1].content }}A"
    request = {
        "messages": [{"role": "user", "content": "Hi"}],
        "response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "array"}}},
    }
    with constrained.load(source("chains"), template=template, profile="think") as model:
        answer = TestClient(create_app(model, "it")).post("/v1/chat/completions", json=request)
    assert answer.json()["choices"][0]["message"]["content"] == "[1]"


def test_images_take_the_same_room_as_in_process(runtime, request, tmp_path):
    from PIL import Image

    from ..ggufs import ONE_THREAD, tiny_vision

    weights, projector = tiny_vision()
    images = [Image.new("RGB", (64, 64), colour) for colour in ("red", "blue")]

    def ask(source, **options):
        with constrained.load(source, **options) as model:
            return model.generate("What is <__media__>?", Regex("[a-z]{3}"), images=images)

    with ExitStack() as stack:
        if runtime == "ollama":
            source = request.getfixturevalue("ollama").create("vision", weights, projector)
        else:
            server = LocalLlamaServer(tmp_path, weights, "--mmproj", projector, "-c", 512)
            source = stack.enter_context(server).url
        served = ask(source, read_timeout=30)
    assert served.valid
    local = ask(weights, projector=projector, **ONE_THREAD)
    assert served.usage.prompt_tokens == local.usage.prompt_tokens
