"""Which files of a repository are loaded, against a local stand-in for the hub."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from constrained import MissingExtraError, OptionError
from constrained.loading import hub, sources


@pytest.mark.parametrize("sidecar", ["eagle3-m", "mtp-m", "dflash-m", "imatrix", "sub/mmproj-m"])
def test_a_sidecar_is_never_the_model(sidecar):
    files = [f"{sidecar}-Q8_0.gguf", "long-model-name-MXFP4.gguf"]
    assert hub.gguf_files(files, None) == ["long-model-name-MXFP4.gguf"]


def test_the_projector_is_beside_the_model_or_above_it():
    files = ["2b/mmproj-F16.gguf", "8b/mmproj-Q8_0.gguf", "mmproj-F16.gguf"]
    assert hub.projector_file(files, "8b/m.gguf") == "8b/mmproj-Q8_0.gguf"
    assert hub.projector_file(files, "4b/m.gguf") == "mmproj-F16.gguf"
    assert hub.projector_file(files[:2], "m.gguf") is None


def test_a_second_export_of_the_weights_is_not_downloaded():
    shards = ["config.json", "model-00001-of-00001.safetensors", "model.safetensors.index.json"]
    assert hub.folder_files([*shards, "consolidated.safetensors"]) == shards
    assert hub.folder_files(["weights.safetensors"]) == ["weights.safetensors"]


def test_a_source_that_nothing_reads_is_refused_before_its_download(monkeypatch):
    monkeypatch.setattr(sources, "find_spec", lambda name: name == "llama_cpp" or None)
    monkeypatch.setattr(hub, "list_files", lambda _: ["config.json", "model.safetensors"])
    monkeypatch.delattr(hub, "download")
    with pytest.raises(MissingExtraError, match=r"constrained\[(transformers|mlx)\]"):
        sources.locate("owner/name")
    with pytest.raises(OptionError, match="reads only GGUF files"):
        sources.locate("owner/name", runtime="llamacpp")


class Hub(BaseHTTPRequestHandler):
    """Has a gated repository, and is too busy for any other."""

    def do_GET(self):
        self.server.paths.append(self.path)
        gated = "gated" in self.path
        body = json.dumps({"error": "Ask for access first." if gated else "Busy."}).encode()
        self.send_response(403 if gated else 503)
        self.send_header("X-Error-Code", "GatedRepo" if gated else "")
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def test_the_hubs_explanation_is_kept_and_a_cached_model_does_not_wait_for_it(tmp_path):
    pytest.importorskip("huggingface_hub")
    root = tmp_path / "models--a--cached"
    (root / "snapshots/abc").mkdir(parents=True)
    (root / "snapshots/abc/m.gguf").touch()
    (root / "refs").mkdir()
    (root / "refs/main").write_text("abc")
    code = "from constrained.loading.hub import list_files as f; print(f('a/cached')); f('a/gated')"
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.paths = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        hosted = {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "NO_PROXY": "127.0.0.1"}
        environment = {**os.environ, **hosted, "HF_HUB_CACHE": str(tmp_path)}
        run = subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True
        )
        server.shutdown()
    assert run.stdout == "['m.gguf']\n"
    assert sum("cached" in path for path in server.paths) == 1
    assert "Ask for access first." in run.stderr.splitlines()[-1]
