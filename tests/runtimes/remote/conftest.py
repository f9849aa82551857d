"""Real servers, started from the path. The contract suite's fixtures are replaced to use them."""

import shutil
from functools import cache, partial

import pytest

import constrained
from benchmarks.local_servers import LocalLlamaServer, LocalOllama
from constrained.runtimes.remote.client import API_KEY_VARIABLE, Client

# With a rounded or shared cache, a score depends on what ran before, and a seed repeats nothing.
FLAGS = ("-c", 2048, "-np", 4, "-fa", "off", "-ctk", "f32", "-ctv", "f32")
GO_TEMPLATE = """\
{{- range .Tools }}{{ .Function.Name }}
{{ end }}
{{- range $at, $message := .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}
{{- range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if and .IsThinkSet (not .Think) }}<think></think>{{ end }}"""


def need(program):
    if shutil.which(program) is None:
        pytest.skip(f"{program} is not on the path")


@pytest.fixture(scope="package")
def files(tmp_path_factory):
    from .models import write_chains, write_random

    folder = tmp_path_factory.mktemp("models")
    return {"random": write_random(folder / "a.gguf"), "chains": write_chains(folder / "b.gguf")}


@pytest.fixture(scope="package")
def ollama(tmp_path_factory):
    need("ollama")
    with LocalOllama(tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.fixture(autouse=True)
def own_address(request, monkeypatch):
    """Keep every test away from an Ollama that the developer runs, and from their key."""
    uses_ollama = "ollama" in request.fixturenames or (
        "runtime" in request.fixturenames and request.getfixturevalue("runtime") == "ollama"
    )
    url = request.getfixturevalue("ollama").url if uses_ollama else "none://nowhere"
    monkeypatch.setenv("OLLAMA_HOST", url)
    monkeypatch.delenv(API_KEY_VARIABLE, raising=False)


@pytest.fixture(scope="package", params=["llama-server", "ollama"])
def runtime(request):
    need(request.param)
    return request.param


@pytest.fixture(scope="package")
def source(runtime, files, request, tmp_path_factory):
    """Gives the source for `load` of one of the `files`, which the server then runs."""
    started = []

    @cache
    def serve(name):
        if runtime == "ollama":
            instructions = f'TEMPLATE """{GO_TEMPLATE}"""' if name == "chains" else ""
            server = request.getfixturevalue("ollama")
            return server.create(name, files[name], instructions=instructions)
        started.append(LocalLlamaServer(tmp_path_factory.mktemp("llama"), files[name], *FLAGS))
        return started[-1].url

    yield serve
    for server in started:
        server.stop()


@pytest.fixture(scope="package")
def load_tiny(source):
    return partial(constrained.load, source("random"), context=512, read_timeout=30)


@pytest.fixture(scope="package")
def tiny(load_tiny):
    return cache(lambda template=None: load_tiny(template=template))


@pytest.fixture
def chains(source):
    with constrained.load(source("chains"), read_timeout=30) as model:
        yield model


@pytest.fixture
def requests(monkeypatch):
    """Lists the body of each request for tokens that is sent from now on."""
    sent, stream = [], Client.stream

    def record(client, path, body, *rest):
        sent.append(body)
        return stream(client, path, body, *rest)

    monkeypatch.setattr(Client, "stream", record)
    return sent
