"""How long a small request takes beside each costly one, and whether memory stays flat.

    python -m benchmarks.isolation [--seconds 10] [--rounds 3] [--only TEXT] [--schemas 1000]

The model is one tiny random layer, so that the server's own work is all that shows. Neighbours
send their request again as soon as it is answered. Each time is given by the clock, and as the CPU
time that the server used meanwhile, which other programs on the machine do not change. Linux only.
"""

from __future__ import annotations

import argparse
import http.client
import json
import random
import socket
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from statistics import fmean
from urllib.parse import urlsplit

from tests.runtimes.ggufs import variant
from tests.runtimes.templates import RENAMES, THINK

from .serving import megabytes, running_server

ORDINARY = "An ordinary request: 50 objects"
OBJECT = {
    "type": "object",
    "properties": {"name": {"type": "string", "maxLength": 8}, "age": {"type": "integer"}},
    "required": ["name", "age"],
    "additionalProperties": False,
}
SMALL = {"response_format": OBJECT, "max_tokens": 32}
_distinct = count()


def array(items: dict, size: int, cap: int, *, unique: bool = True) -> dict:
    schema = {"type": "array", "items": items, "minItems": size, "uniqueItems": unique}
    # With a seed of its own, each reply meets states that no cache holds.
    return {"response_format": schema, "max_tokens": cap, "temperature": 1, "seed": next(_distinct)}


def tools(number: int, description: str = "") -> dict:
    def tool(at: int) -> dict:
        field = {"type": "integer", "description": description}
        schema = {"type": "object", "properties": {f"a{tag}_{at}": field}}
        return {"type": "function", "function": {"name": f"f{at}", "parameters": schema}}

    tag = next(_distinct)
    return {"tools": list(map(tool, range(number))), "max_tokens": 48}


def stops(number: int, length: int) -> dict:
    strings = [f"{at:02}".rjust(length, "a") for at in range(number)]
    return {"stop": strings, **array(OBJECT, 50, 1000, unique=False)}


NEIGHBOURS: dict[str, tuple[int, Callable[[], dict]]] = {
    ORDINARY: (1, lambda: array(OBJECT, 50, 1000, unique=False)),
    "A `stop` of a million characters": (1, lambda: stops(1, 10**6)),
    "The largest `stop` allowed": (1, lambda: stops(64, 1000)),
    "5 unique objects": (1, lambda: array(OBJECT, 5, 100)),
    "50 unique objects": (1, lambda: array(OBJECT, 50, 1000)),
    "500 unique strings": (1, lambda: array({"type": "string"}, 500, 3000)),
    "Six requests of 3,000 new tools": (6, lambda: tools(3000)),
    "A new tool with a description of 2 MB": (1, lambda: tools(1, "word " * 400_000)),
}
"""By name, how many clients send a request at once, and a function that makes its fields."""


class Client:
    """One connection to the server, which another thread can cut."""

    def __init__(self, url: str):
        self._connection = http.client.HTTPConnection(urlsplit(url).netloc, timeout=600)
        self._connection.connect()

    def ask(self, fields: dict) -> int:
        body = json.dumps({"messages": [{"role": "user", "content": "Hi"}], **fields}).encode()
        self._connection.request("POST", "/v1/chat/completions", body)
        response = self._connection.getresponse()
        response.read()
        return response.status

    def leave(self) -> None:
        self._connection.auto_open = 0
        with suppress(OSError, AttributeError):
            self._connection.sock.shutdown(socket.SHUT_RDWR)


def beside(name: str, url: str, pid: int, seconds: float, statuses: Counter) -> list[tuple]:
    """Return the clock time and the server's CPU time of each small request beside a neighbour."""

    def keep_asking(client: Client) -> None:
        with suppress(OSError, http.client.HTTPException):
            while True:
                statuses[client.ask(fields())] += 1

    def clocks() -> tuple[float, float]:
        return time.monotonic(), time.clock_gettime(~pid << 3 | 2)  # clock_getcpuclockid(pid)

    number, fields = NEIGHBOURS[name]
    neighbours = [Client(url) for _ in range(number)]
    threads = [threading.Thread(target=keep_asking, args=(each,)) for each in neighbours]
    for thread in threads:
        thread.start()
    times, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        time.sleep(random.uniform(0.05, 0.15))
        client, before = Client(url), clocks()
        assert client.ask(SMALL) == 200
        times.append(tuple(now - then for now, then in zip(clocks(), before, strict=True)))
    for client, thread in zip(neighbours, threads, strict=True):
        client.leave()
        thread.join()
    Client(url).ask(SMALL)  # This waits out the neighbour's last step.
    return times


def compare(url: str, pid: int, arguments: argparse.Namespace) -> None:
    names = [name for name in NEIGHBOURS if name == ORDINARY or arguments.only in name]
    times, statuses = defaultdict(list), defaultdict(Counter)
    for fields in (SMALL, tools(2), NEIGHBOURS[ORDINARY][1](), {"regex": "a+b", "max_tokens": 9}):
        Client(url).ask(fields)  # These build the tables that a vocabulary needs once.
    for _ in range(arguments.rounds):
        for name in names:
            times[name] += beside(name, url, pid, arguments.seconds, statuses[name])
    clock, cpu = map(fmean, zip(*times[ORDINARY], strict=True))
    print(f"Beside an ordinary request: {clock * 1000:.0f} ms, and {cpu * 1000:.0f} ms of CPU")
    print("| Beside | Mean, by the clock | Mean, CPU | Slowest, CPU | Requests | Its statuses |")
    for name in names:
        clocks, cpus = zip(*times[name], strict=True)
        ratios = f"{fmean(clocks) / clock:.2f} | {fmean(cpus) / cpu:.2f} | {max(cpus) / cpu:.1f}"
        print(f"| {name} | {ratios} | {len(cpus)} | {dict(statuses[name])} |", flush=True)


def fill_caches(url: str, pid: int, schemas: int) -> None:
    client = Client(url)
    for number in range(1, schemas + 1):
        assert client.ask(tools(1, "word " * 400_000) | {"max_tokens": 1}) == 200
        if number % max(schemas // 10, 1) == 0:
            print(f"{number} tools with a description of 2 MB: {megabytes(pid)} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seconds", type=float, default=10, help="beside each, in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", default="", help="a part of the names of the neighbours to run")
    parser.add_argument("--schemas", type=int, default=1000, help="for the test of memory")
    arguments = parser.parse_args()
    model = variant(tiny=True, rename=RENAMES, template=THINK)
    with running_server(["--model", model, "--threads", "1", "--context", "32768"]) as (url, pid):
        if arguments.rounds:
            compare(url, pid, arguments)
        fill_caches(url, pid, arguments.schemas)


if __name__ == "__main__":
    main()
