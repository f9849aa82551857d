"""Starts a private llama-server or Ollama on a free loopback port, for benchmarks and tests."""

from __future__ import annotations

import os
import socket
import subprocess
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

_START_SECONDS = 180


class LocalServer:
    """A server's process, with one thread and its own `folder`. Use it in a `with` block."""

    def __init__(self, folder: Path):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self.folder = folder
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "OMP_NUM_THREADS": "1"}

    def run(self, command: list[str], ready_path: str) -> None:
        log = self.folder / f"{self.port}.log"
        with log.open("a") as output:
            self.process = subprocess.Popen(
                command, env=self.environment, stdout=output, stderr=output
            )
        deadline = time.monotonic() + _START_SECONDS
        while not self._answers(ready_path):
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.05)

    def stop(self) -> None:
        self.process.terminate()  # Ollama stops its runners only if it is asked politely.
        try:
            self.process.wait(20)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def cpu_seconds(self) -> float:
        """Return the CPU time of the server and of its runners so far. This needs Linux."""
        ticks = 0
        for file in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                fields = file.read_text().rpartition(")")[2].split()
                if self.process.pid in (int(file.parent.name), int(fields[1])):
                    ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    def _answers(self, path: str) -> bool:
        connection = HTTPConnection("127.0.0.1", self.port, timeout=5)
        try:
            connection.request("GET", path)
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()


class LocalLlamaServer(LocalServer):
    def __init__(self, folder: Path, model: Path, *flags: object):
        super().__init__(folder)
        self.start(model, *flags)

    def stop(self) -> None:
        self.process.kill()  # If it is asked politely, it waits for its open streams.
        self.process.wait()

    def start(self, model: Path, *flags: object) -> None:
        """Start the server, or start it again on the same port."""
        fixed = ["--host", "127.0.0.1", "--port", self.port, "--threads", 1, "--offline"]
        self.run(list(map(str, ["llama-server", "--model", model, *fixed, *flags])), "/health")


class LocalOllama(LocalServer):
    def __init__(self, folder: Path, **variables: str):
        super().__init__(folder)
        own = {"OLLAMA_HOST": self.url, "OLLAMA_MODELS": str(folder / "models")}
        self.environment |= {**own, "OLLAMA_NO_CLOUD": "1", **variables}
        self.start()

    def start(self) -> None:
        self.run(["ollama", "serve"], "/api/version")

    def create(self, name: str, *files: Path, instructions: str = "") -> str:
        """Give Ollama a model's GGUF files, and return the source for `load`."""
        lines = [*(f"FROM {file}" for file in files), "PARAMETER num_thread 1", instructions]
        (modelfile := self.folder / "Modelfile").write_text("\n".join(lines))
        command = ["ollama", "create", name, "-f", str(modelfile)]
        subprocess.run(command, env=self.environment, check=True, capture_output=True)
        return f"ollama://{name}"
