"""Our output from llama-server and Ollama, beside each server's own structured output.

    python -m benchmarks.servers results.jsonl problems --arm "Ollama, ours" [--count 20]
    python -m benchmarks.servers results.jsonl speed --host Ollama [--count 30]
    python -m benchmarks.servers results.jsonl report

It starts the servers from the path, with one thread. Run it again to go on where it stopped.
"""

from __future__ import annotations

import argparse
import json
import os
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

import jsonschema

import constrained
from constrained.loading.sources import locate
from constrained.model.opening import open_runtime
from constrained.runtimes.remote.client import Client

from .local_servers import LocalLlamaServer, LocalOllama
from .quality.cases import CAPS, Answer, Case, cases

HOSTS = ("llama-server", "Ollama")
ARMS = ("in process", *(f"{host}, {whose}" for host in HOSTS for whose in ("ours", "its own")))
CONTEXT = 1024
ANSWER_ROOM = 50
"""The tokens that llama-server's own reasoning budget leaves for the answer."""
# Ollama is given the rendered prompt as a message. This tells it the markers of a thought.
PASS_THROUGH = (
    'TEMPLATE """{{ range .Messages }}{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}'
    '{{ .Content }}{{ end }}"""'
)


class Host:
    """A running server, our model in front of it, and a client for its own API."""

    def __init__(self, name: str, server, source: str, slots: int):
        self.name, self.server = name, server
        self.client = Client(name, server.url, "", 3600)
        self.runtime = open_runtime(locate(source), None, {"parallel": slots, "read_timeout": 3600})
        self.model = constrained.Model(self.runtime)

    def prompt(self, case: Case) -> str:
        """Return the text that our model would send for `case`."""
        seen, start = [], self.runtime.start
        self.runtime.start = lambda prompt, sampling: seen.append(prompt) or start(prompt, sampling)
        self.model.stream(case.prompt, case.format, think=case.think)
        del self.runtime.start
        return seen[0].text

    def complete(self, prompt: str, schema: dict | None, cap: int) -> int:
        """Run the server's own structured output on a raw prompt, and count its tokens."""
        if self.name == "llama-server":
            body = {"prompt": prompt, "n_predict": cap, "temperature": 0, "top_k": 1}
            grammar = {"json_schema": schema} if schema else {}
            return self.client.ask("/completion", body | grammar)["tokens_predicted"]
        body = {"prompt": prompt, "raw": True, "think": False, "format": schema}
        return self._ask_ollama("/api/generate", body, cap)["eval_count"]

    def think_and_answer(self, prompt: str, schema: dict, cap: int) -> tuple[str, str]:
        """Run the server's own structured output after a thought, and return both texts."""
        if self.name == "Ollama":
            messages = [{"role": "user", "content": prompt.rstrip().removesuffix("<think>")}]
            body = {"messages": messages, "think": True, "format": schema}
            message = self._ask_ollama("/api/chat", body, cap)["message"]
            return message.get("thinking", ""), message["content"]
        question = prompt.rpartition("<|im_start|>user\n")[2].partition("<|im_end|>")[0]
        body = {
            "messages": [{"role": "user", "content": question}],
            "response_format": {"type": "json_schema", "json_schema": {"schema": schema}},
            "max_tokens": cap,
            "temperature": 0,
            "thinking_budget_tokens": cap - ANSWER_ROOM,
        }
        message = self.client.ask("/v1/chat/completions", body)["choices"][0]["message"]
        return message.get("reasoning_content", ""), message["content"]

    def _ask_ollama(self, path: str, body: dict, cap: int) -> dict:
        options = {"num_predict": cap, "temperature": 0, "top_k": 1, "repeat_penalty": 1}
        return self.client.ask(path, body | {"model": "it", "stream": False, "options": options})


@contextmanager
def serving(name: str, model: str, slots: int) -> Iterator[Host]:
    file = locate(model).path
    with tempfile.TemporaryDirectory() as folder:
        if name == "llama-server":
            with LocalLlamaServer(
                Path(folder), file, "-c", CONTEXT * slots, "-np", slots
            ) as server:
                yield Host(name, server, server.url, slots)
            return
        sizes = {"OLLAMA_NUM_PARALLEL": str(slots), "OLLAMA_CONTEXT_LENGTH": str(CONTEXT)}
        with LocalOllama(Path(folder), **sizes) as server:
            os.environ["OLLAMA_HOST"] = server.url
            yield Host(name, server, server.create("it", file, instructions=PASS_THROUGH), slots)


@contextmanager
def solver(arm: str, model: str, slots: int) -> Iterator[Callable[[list[Case]], Iterable[tuple]]]:
    """Give a function that decodes some problems together, into each one's thought and answer."""
    name, _, whose = arm.partition(", ")
    cap, schema = CAPS["tight"], Answer.model_json_schema()

    def ours(loaded: constrained.Model, batch: list[Case]) -> list[tuple[str, str]]:
        questions = [case.prompt for case in batch]
        replies = loaded.generate_many(questions, Answer, think=True, max_tokens=cap)
        return [(reply.reasoning, reply.content) for reply in replies]

    if name not in HOSTS:
        with constrained.load(model, n_threads=1, context=CONTEXT * slots) as loaded:
            yield partial(ours, loaded)
        return
    with serving(name, model, slots) as host, ThreadPoolExecutor(slots) as pool:
        if whose == "ours":
            yield partial(ours, host.model)
        else:
            ask = partial(host.think_and_answer, schema=schema, cap=cap)
            yield lambda batch: pool.map(ask, list(map(host.prompt, batch)))


def problems(arm: str, todo: list[Case], model: str, slots: int) -> Iterator[dict]:
    with solver(arm, model, slots) as solve:
        batches = (todo[start : start + slots] for start in range(0, len(todo), slots))
        replies = chain.from_iterable(map(solve, batches))
        for case, (thought, answer) in zip(todo, replies, strict=True):
            try:
                jsonschema.validate(value := json.loads(answer), Answer.model_json_schema())
            except (ValueError, jsonschema.ValidationError):
                value = None
            right = value is not None and all(case.fields(value).values())
            verdict = {"valid": value is not None, "right": right}
            yield {"id": case.id, **verdict, "thought": thought, "answer": answer}


def speeds(name: str, todo: list[Case], model: str) -> Iterator[dict]:
    """Time each arm with the prompt already cached, so that only the decoding counts."""
    cap = CAPS["extraction"]
    with serving(name, model, 1) as host:

        def ours(case: Case) -> int:
            reply = host.model.generate(case.prompt, case.format, think=False, max_tokens=cap)
            return reply.usage.completion_tokens

        arms = {"its own": lambda case: host.complete(prompt, case.format, cap), "ours": ours}
        for at, case in enumerate(todo):
            prompt, row = host.prompt(case), {}
            host.complete(prompt, None, 1)
            for arm in sorted(arms, reverse=bool(at % 2)):
                served = host.server.cpu_seconds()
                wall, own = time.perf_counter(), time.process_time()
                tokens = arms[arm](case)
                wall, own = time.perf_counter() - wall, time.process_time() - own
                host.runtime.close()  # This waits for the token that the server is still writing.
                cpu = own + host.server.cpu_seconds() - served
                row[arm] = {"tokens": tokens, "wall": wall, "cpu": cpu, "client": own}
            yield {"id": case.id, "arms": row}


def report(rows: list[dict]) -> Iterator[str]:
    groups = defaultdict(list)
    for row in rows:
        groups[row["part"], row["arm"]].append(row)
    for (part, name), group in sorted(groups.items()):
        if part == "problems":
            valid, right = (sum(row[key] for row in group) for key in ("valid", "right"))
            yield f"{name}: {valid} valid and {right} right of {len(group)} word problems"
            continue

        def rate(arm: str, clock: str, group=group) -> float:
            runs = [row["arms"][arm] for row in group]
            return sum(run["tokens"] for run in runs) / sum(run[clock] for run in runs)

        for arm in sorted(group[0]["arms"]):
            cpu, wall = (rate(arm, clock) / rate("its own", clock) for clock in ("cpu", "wall"))
            yield (
                f"{name}, {arm}: {rate(arm, 'cpu'):.1f} tokens a CPU second on {len(group)} "
                f"extractions; {cpu:.2f} of its own by CPU time, {wall:.2f} by wall time"
            )


def read(results: Path) -> list[dict]:
    lines = results.read_text("utf-8").splitlines() if results.exists() else []
    return list(map(json.loads, lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("part", choices=("problems", "speed", "report"))
    parser.add_argument("--arm", choices=ARMS, action="append", help="for problems; default: all")
    parser.add_argument("--host", choices=HOSTS, action="append", help="for speed; default: both")
    parser.add_argument("--count", type=int, help="default: 20 problems, or 30 extractions")
    parser.add_argument("--slots", type=int, default=4, help="problems that are decoded together")
    parser.add_argument("--model", default="demo-reasoning")
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    is_speed = given.part == "speed"
    plan = {"speed": given.host or HOSTS, "problems": given.arm or ARMS, "report": ()}[given.part]
    done = {(row["part"], row["arm"], row["id"]) for row in read(given.results)}
    for arm in plan:
        every = cases("extraction" if is_speed else "tight", tuning=False)
        every = every[: given.count or (30 if is_speed else 20)]
        if not (todo := [case for case in every if (given.part, arm, case.id) not in done]):
            continue
        rows = (
            speeds(arm, todo, given.model)
            if is_speed
            else problems(arm, todo, given.model, given.slots)
        )
        for row in rows:
            with given.results.open("a", encoding="utf-8") as file:
                print(json.dumps({"part": given.part, "arm": arm, **row}), file=file)
    print("\n".join(report(read(given.results))))


if __name__ == "__main__":
    main()
