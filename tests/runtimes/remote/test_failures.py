"""Servers that are down, slow, restarted or locked, and addresses that cannot work."""

import json
import socket
import threading

import pytest

import constrained
from benchmarks.local_servers import LocalLlamaServer
from constrained import BudgetError, ModelError, OptionError, Regex, TemplateError
from constrained.cli import main
from constrained.runtimes.remote import client, ollama_templates
from constrained.runtimes.remote.ollama import ollama_url

from .conftest import FLAGS, need

slow = pytest.mark.slow
KEY = "hunter2-is-the-key"
RAW = {"raw": True, "profile": "none"}


@pytest.fixture(autouse=True)
def no_waits(monkeypatch):
    monkeypatch.setattr(client, "_RETRY_WAITS", (0, 0))


@pytest.fixture
def port():
    """A socket of our own, which refuses connections until it is told to listen."""
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        yield own


@pytest.fixture(params=["llama-server", "Ollama"])
def at_port(request, port, monkeypatch, own_address):
    url = "http://{}:{}".format(*port.getsockname())
    monkeypatch.setenv("OLLAMA_HOST", url)
    return url if request.param == "llama-server" else "ollama://any"


@pytest.fixture
def llama(files, tmp_path):
    need("llama-server")
    with LocalLlamaServer(tmp_path, files["chains"], *FLAGS, "--api-key", KEY) as server:
        yield server


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        ("0.0.0.0", "http://127.0.0.1:11434"),
        (":8080", "http://127.0.0.1:8080"),
        (' "gpu.example" ', "http://gpu.example:11434"),
        ("gpu.example:1", "http://gpu.example:1"),
        ("https://gpu.example/ollama", "https://gpu.example/ollama"),
        ("::1", "http://[::1]:11434"),
        ("[::]:7", "http://[::1]:7"),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(host, url):
    assert ollama_url(host) == url


@pytest.mark.parametrize(
    ("source", "options", "says"),
    [
        ("http://", {}, "like http://host:port"),
        ("http://127.0.0.1:port", {}, "valid host and port"),
        (f"http://me:{KEY}@{{}}", {}, "give api_key instead"),
        ("ollama://", {}, "name the model"),
        ("http://{}", {"api_key": f"{KEY}\nHost: x"}, "printable ASCII"),
        ("http://{}", {"read_timeout": 0}, "read_timeout"),
        ("http://{}", {"n_threads": 2}, "n_threads cannot be set .* use context, api_key"),
        ("http://{}", {"runtime": "mlx"}, "not for a server"),
    ],
)
def test_what_cannot_work_is_refused_before_any_request(port, source, options, says):
    with pytest.raises(OptionError, match=says) as refusal:
        constrained.load(source.format("{}:{}".format(*port.getsockname())), **options)
    assert KEY not in str(refusal.value)


def test_a_server_that_is_down_is_named(at_port):
    with pytest.raises(ModelError, match=r"cannot reach \S+ at http://127.0.0.1:\d+: .*running"):
        constrained.load(at_port)


def test_a_silent_server_is_not_waited_for_again(at_port, port):
    port.listen()
    with pytest.raises(ModelError, match=r"sent nothing for 0\.05 seconds"):
        constrained.load(at_port, read_timeout=0.05)
    port.accept()[0].close()
    port.setblocking(False)
    with pytest.raises(BlockingIOError):
        port.accept()


@pytest.mark.parametrize(
    ("status", "body", "says", "tries"),
    [
        (
            503,
            json.dumps({"error": {"message": f"Loading\n{KEY}"}}),
            r"answered: Loading \*\*\*$",
            3,
        ),
        (200, "<html>", "other than a JSON object|some other server", 1),
        (302, "", "HTTP status 302", 1),
    ],
)
def test_retries_are_bounded(at_port, port, status, body, says, tries):
    answered = []

    def answer():
        while (connection := port.accept()[0]).recv(65536):
            answered.append(connection)
            head = f"HTTP/1.1 {status} X\r\nContent-Length: {len(body)}\r\n\r\n"
            connection.sendall((head + body).encode())
        for each in (*answered, connection):
            each.close()

    port.listen()
    (thread := threading.Thread(target=answer, daemon=True)).start()
    with pytest.raises(ModelError, match=says):
        constrained.load(at_port, api_key=KEY)
    socket.create_connection(port.getsockname()).close()
    thread.join()
    assert len(answered) == tries


@slow
def test_an_api_key_is_sent_and_never_shown(llama, monkeypatch, capfd):
    with pytest.raises(ModelError, match=r"needs an API key.*CONSTRAINED_MODEL_API_KEY"):
        constrained.load(llama.url)
    with pytest.raises(ModelError, match="refused the API key") as refusal:
        constrained.load(llama.url, api_key="a wrong one")
    assert "wrong one" not in str(refusal.value)

    command = ["generate", "A", "--raw", "--profile", "think", "--max-tokens", "8", "-m", llama.url]
    assert main([*command, "--model-api-key", KEY]) == 0
    monkeypatch.setenv("CONSTRAINED_MODEL_API_KEY", KEY)
    assert main(command) == main(["generate", "--help"]) == 0
    assert KEY not in "".join(capfd.readouterr())


@slow
def test_a_reply_outlives_a_restart_but_not_another_model(llama, files):
    model = constrained.load(f"{llama.url}/v1/", api_key=KEY)
    # The last token is a correction, so it needs the server again however far the draft has got.
    request = {"format": Regex(r"B{5}\[\d\]"), "jump_forward": False, **RAW}
    streams = [model.stream("B", **request) for _ in range(3)]
    for stream in streams:
        next(stream)

    llama.stop()
    with pytest.raises(ModelError, match="cannot reach llama-server"):
        list(streams[0])
    llama.start(files["chains"], *FLAGS)
    assert list(streams[1])[-1].reply.content == "BBBBB[1]"
    llama.stop()
    llama.start(files["random"], *FLAGS)
    with pytest.raises(ModelError, match="now runs another model"):
        list(streams[2])


@slow
def test_a_context_that_the_server_lacks_is_reported(llama, files):
    with pytest.warns(UserWarning, match="context of 512 tokens, and not 513"):
        model = constrained.load(llama.url, api_key=KEY, context=513)
    llama.stop()
    llama.start(files["chains"], "-c", 256, "-np", 1)
    with pytest.raises(BudgetError, match="larger --ctx-size"):
        model.generate("AB" * 200, max_tokens=5, **RAW)


@slow
def test_ollama_s_own_failures(ollama, files):
    with pytest.raises(ModelError, match=r"has no model nope:1b; .*ollama pull nope:1b"):
        constrained.load("ollama://nope:1b")
    with pytest.raises(ModelError, match=r"some other server; .*ollama://"):
        constrained.load(ollama.url)

    model = constrained.load(ollama.create("bare", files["chains"]), context=64)
    with pytest.raises(TemplateError, match="no chat template for this model"):
        model.generate("Hi")
    model._runtime.context = 500  # As if Ollama had been restarted with a smaller one.
    with pytest.raises(BudgetError, match="exceeds the context length"):
        model.generate("AB" * 100, max_tokens=5, **RAW)


@slow
def test_ollama_on_another_machine_renders_with_its_own_template(ollama, files, monkeypatch):
    source = ollama.create("far", files["random"])
    assert "{% for message in messages %}" in constrained.load(source).template

    monkeypatch.setattr(ollama_templates, "_is_local", lambda host: False)
    with constrained.load(source, read_timeout=30) as model:
        assert "Ollama renders" in model.template
        assert model.generate("Who?", {"type": "boolean"}).valid
        ollama.stop()
        try:
            with pytest.raises(ModelError, match="cannot reach Ollama"):
                model.generate("Who else?")
        finally:
            ollama.start()
        assert model.generate("Who else?", {"type": "boolean"}).valid
