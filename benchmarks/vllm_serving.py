"""Valid replies and tokens a second on one vLLM server: our plugin, and its structured output.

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

from constrained import describe
from constrained.vllm import extra_args

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_ENVIRONMENT = {
    "VLLM_NO_USAGE_STATS": "1",
    "DO_NOT_TRACK": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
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
def serving(python: str) -> Iterator[httpx.Client]:
    """A client of a server with the plugin. `python` has vLLM and this package."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [python, "-m", "vllm.entrypoints.openai.api_server", "--model", MODEL]
    command += ["--host", "127.0.0.1", "--port", str(port), "--max-model-len", "512"]
    command += ["--dtype", "float32", "--enforce-eager"]
    command += ["--logits-processors", "constrained.vllm:LogitsProcessor"]
    server = subprocess.Popen(command, env=os.environ | _ENVIRONMENT, stdout=2)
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


def compare(client: httpx.Client, cap: int = 48, rounds: int = 2) -> str:
    work = schemas(16)
    arms = {
        "No constraint": lambda schema: {},
        "vLLM's structured output": lambda schema: {"structured_outputs": {"json": schema}},
        "constrained": lambda schema: {"vllm_xargs": extra_args(schema)},
    }
    rows = {}
    for _ in range(rounds):  # The last counts, when schemas are compiled and prompts cached.
        for name, more in arms.items():
            start = time.monotonic()
            answers = ask_at_once(client, [body(schema, cap) | more(schema) for schema in work])
            seconds, replies = time.monotonic() - start, [answer.json() for answer in answers]
            contents = [reply["choices"][0]["message"]["content"] for reply in replies]
            tokens = sum(reply["usage"]["completion_tokens"] for reply in replies)
            valid = sum(map(is_valid, work, contents))
            rows[name] = f"|{name}|{valid} of {len(work)}|{tokens}|{tokens / seconds:.1f}|"
    return "\n".join(["||Valid|Tokens|Tokens a second|", "|-|-|-|-|", *rows.values()])


if __name__ == "__main__":
    with serving(os.environ["VLLM_PYTHON"]) as client:
        print(compare(client))
