"""Real images through real weights."""

import re
import shutil
import socket
import subprocess
import time

import httpx
import pytest

pytest.importorskip("llama_cpp")

from constrained import demo

pytestmark = pytest.mark.weights

# Printed on the invoice, and in no prompt that these tests send.
SEEN = re.compile("Falcon|Northgate|582")


def test_the_demo_model_reads_the_invoice(suite, stored):
    options = ["--cases", "document_single", "--max-tokens", 100, "--threads", 1, "--out", "out"]
    assert suite("run", *options, "--fail-under", 1).status == 0
    [record] = stored()
    assert (record["json_valid"], record["right_shape"]) == (True, True)
    # A whole invoice takes more tokens than these.
    assert record["engine_closed"]
    assert SEEN.search(record["reply"]["content"])


@pytest.fixture
def llama_server():
    program = shutil.which("llama-server")
    if not program:
        pytest.skip("llama-server is not on PATH")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    model, projector = demo.vision_paths()
    options = f"--host 127.0.0.1 --port {port} --threads 1 --ctx-size 2048 --parallel 1"
    command = [program, "--model", model, "--mmproj", projector, *options.split()]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen(command) as process:
        try:
            while process.poll() is None and not healthy(url):
                time.sleep(0.2)
            yield url
        finally:
            process.kill()


def healthy(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


def test_a_real_llama_server_gets_the_image_and_the_schema(suite, stored, llama_server):
    options = ["--cases", "document_single", "--max-tokens", 48, "--out", "out"]
    assert suite("run", "--url", llama_server, *options).status == 0
    [record] = stored()
    assert (record["verdict"], record["reply"]["completion_tokens"]) == ("truncated", 48)
    assert '"invoice_number"' in record["reply"]["content"]
    assert SEEN.search(record["reply"]["content"])
