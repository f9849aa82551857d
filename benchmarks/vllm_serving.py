"""Valid replies and tokens a second of a vLLM server, with our scheduler and without it.

VLLM_PYTHON=/path/to/its/python python -m benchmarks.vllm_serving
"""

from __future__ import annotations

import json
import os
import socket
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import httpx
import jsonschema
import numpy as np

from constrained import describe

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEDULER = "--scheduler-cls", "constrained.vllm.Scheduler"
ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    # One thread, also for Numba, which compiles the n-gram drafter and shares vLLM's OpenMP.
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "OMP_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    "NUMBA_THREADING_LAYER": "workqueue",
}
_MEMBERS = [
    {"type": "string"},
    {"type": "string", "format": "date"},
    {"type": "integer", "minimum": 1, "maximum": 99},
    {"enum": ["red", "green", "blue"]},
    {"type": "array", "items": {"type": "string"}},
    {"type": "boolean"},
]


@contextmanager
def serving(python: str, *flags: str, model: str = MODEL) -> Iterator[httpx.Client]:
    """Run `vllm serve` with `flags`, and give its client. `python` has vLLM and this package."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # This is what `vllm serve` runs. That script looks for a package named vllm, not vllm-cpu.
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", model]
    command += ["--served-model-name", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", "512"]
    command += ["--dtype", "float32", "--enforce-eager", *flags]
    server = subprocess.Popen(command, env=os.environ | ENVIRONMENT, stdout=2)
    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=600) as client:
            while server.poll() is None:
                with suppress(httpx.TransportError):
                    if client.get("/health").is_success:
                        break
                time.sleep(1)
            else:
                raise RuntimeError("vLLM did not start")
            yield client
    finally:
        server.terminate()
        server.wait()


def schemas(count: int) -> list[dict]:
    found = []
    for at in range(count):
        members = {name: _MEMBERS[(at + by * (1 + at // 6)) % 6] for by, name in enumerate("abc")}
        closed = {"required": list(members), "additionalProperties": False}
        found.append({"type": "object", "properties": members, **closed})
    return found


def ask_at_once(client: httpx.Client, bodies: list[dict]) -> list[httpx.Response]:
    def ask(body: dict) -> httpx.Response:
        usual = {"model": MODEL, "temperature": 0, "return_token_ids": True}
        return client.post("/v1/chat/completions", json=usual | body)

    with ThreadPoolExecutor(len(bodies)) as pool:
        return list(pool.map(ask, bodies))


def body(schema: dict, cap: int) -> dict:
    content = f"Describe a garden.\n\n{describe(schema)}"
    return {"messages": [{"role": "user", "content": content}], "max_tokens": cap}


def is_valid(schema: dict, content: str) -> bool:
    with suppress(ValueError):
        return jsonschema.Draft202012Validator(schema).is_valid(json.loads(content))
    return False


def response_format(schema: dict) -> dict:
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    }


def measure(client: httpx.Client, name: str, *, constrain: bool = True, cap: int = 48) -> str:
    """Return a row of the table, from a second round, when schemas and prompts are cached."""
    work = schemas(16)
    bodies = [body(it, cap) | (response_format(it) if constrain else {}) for it in work]
    ask_at_once(client, bodies)
    start = time.monotonic()
    replies = [answer.json() for answer in ask_at_once(client, bodies)]
    seconds = time.monotonic() - start
    contents = [reply["choices"][0]["message"]["content"] for reply in replies]
    tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
    valid = sum(map(is_valid, work, contents))
    return f"|{name}|{valid} of {len(work)}|{tokens}|{tokens / seconds:.1f}|"


def beside_a_compile(client: httpx.Client) -> str:
    """Return the gaps between the tokens of a stream, alone and while a large schema compiles."""
    words = {"type": "array", "items": {"type": "string"}, "minItems": 120}
    streamed = body(words, 400) | response_format(words) | {"model": MODEL, "stream": True}
    members = {
        f"k{at}": {"type": "string", "pattern": f"^a{at}(b|c+d){{2,9}}$"} for at in range(2000)
    }
    large = body({}, 8) | response_format({"type": "object", "properties": members})

    def ask_large() -> tuple[float, float]:
        start = time.monotonic()
        ask_at_once(client, [large])[0].raise_for_status()
        return start, time.monotonic()

    arrivals = []
    with (
        ThreadPoolExecutor(1) as pool,
        client.stream("POST", "/v1/chat/completions", json=streamed) as stream,
    ):
        for _ in filter(None, stream.iter_lines()):
            arrivals.append(time.monotonic())
            if len(arrivals) == 40:
                asked = pool.submit(ask_large)
    start, end = asked.result()
    alone = np.diff(arrivals[5:40])
    beside = np.diff([start, *(at for at in arrivals if start < at < end), min(end, arrivals[-1])])
    return (
        f"A large schema's request took {end - start:.1f} s. Meanwhile a stream got {len(beside)} "
        f"tokens, with gaps of {np.median(beside):.3f} s and at most {beside.max():.3f}, "
        f"against {np.median(alone):.3f} and {alone.max():.3f} alone."
    )


if __name__ == "__main__":
    print("||Valid|Tokens|Tokens a second|\n|-|-|-|-|")
    with serving(os.environ["VLLM_PYTHON"]) as client:
        print(measure(client, "No constraint", constrain=False))
        print(measure(client, "vLLM's structured output"))
    with serving(os.environ["VLLM_PYTHON"], *SCHEDULER) as client:
        print(measure(client, "constrained"))
        print(beside_a_compile(client))
