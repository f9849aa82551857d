"""The server's memory over 1,000 mixed requests from 32 clients, and a batch that is killed.

python -m benchmarks.serving MODEL

A tiny model does, as only the server is measured. Linux only.
"""

from __future__ import annotations

import json
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import httpx

COMMAND = [sys.executable, "-m", "constrained.cli"]
PATH = "/chat/completions"
REQUESTS, LINES = 1000, 300


def ask(client: httpx.Client, number: int) -> str:
    """Of every eight requests one is bad, one leaves early, and six have a schema of their own."""
    body = {"messages": [{"role": "user", "content": f"Request {number}"}], "describe": False}
    if number % 8 == 0:
        status = client.post(PATH, json={**body, "regex": "("}).status_code
        return "refused" if status == 400 else "WRONG"
    if number % 8 == 1:
        with client.stream("POST", PATH, json={**body, "regex": "[a-z]{999}", "stream": True}) as r:
            return "left" if next(r.iter_lines()).startswith("data: ") else "WRONG"
    fields = {f"n{number}": {"type": "boolean"}}
    format = {"properties": fields, "required": list(fields), "additionalProperties": False}
    request = {**body, "response_format": {"type": "object", **format}, "max_tokens": 16}
    content = client.post(PATH, json=request).json()["choices"][0]["message"]["content"]
    return "valid" if json.loads(content).keys() == fields.keys() else "WRONG"


@contextmanager
def running_server(flags: list[str]) -> Iterator[tuple[str, int]]:
    """Run `constrained serve` on a free port, and give its URL and process id."""
    with tempfile.NamedTemporaryFile("w+") as log:
        command = [*COMMAND, "serve", "--port", "0", *flags]
        server = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            while not (url := re.search(r"http://\S+/v1", Path(log.name).read_text())):
                assert server.poll() is None, Path(log.name).read_text()
                time.sleep(0.2)
            yield url[0], server.pid
        finally:
            server.terminate()
            server.wait()


def megabytes(pid: int) -> int:
    """Return the resident memory of a process."""
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1024


def serve(flags: list[str]) -> None:
    with (
        running_server(flags) as (url, pid),
        httpx.Client(base_url=url, timeout=300, trust_env=False) as client,
        ThreadPoolExecutor(32) as pool,
    ):
        for start in range(0, REQUESTS, 200):
            outcomes = Counter(pool.map(partial(ask, client), range(start, start + 200)))
            print(f"{start + 200} requests: {megabytes(pid)} MB, {dict(outcomes)}", flush=True)


def kill_and_resume(flags: list[str]) -> None:
    chance, kills = random.Random(0), 0
    with tempfile.TemporaryDirectory() as folder:
        given, results = Path(folder, "in.jsonl"), Path(folder, "out.jsonl")
        given.write_text("".join(f'{{"id": {n}, "prompt": "Hi"}}\n' for n in range(LINES)))
        results.touch()
        command = [*COMMAND, "batch", given, "-o", results, "--regex", "[ab]{4}", *flags]
        while True:
            enough = results.stat().st_size + chance.randrange(1, 100_000)
            batch = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            while batch.poll() is None and results.stat().st_size < enough:
                time.sleep(0.005)
            batch.kill()
            if batch.wait() >= 0:
                break
            kills += 1
        ids = sorted(json.loads(line)["custom_id"] for line in results.read_text().splitlines())
    print(f"killed {kills} times; each id exactly once: {ids == list(range(LINES))}")


if __name__ == "__main__":
    serve(model := ["--model", sys.argv[1], "--threads", "1"])
    kill_and_resume(model)
