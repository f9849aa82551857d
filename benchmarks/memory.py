"""Whether memory stays flat while every request brings a new schema.

python -m benchmarks.memory
"""

from __future__ import annotations

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from constrained import Processor, Vocabulary

from . import data


def resident_megabytes(name: str, requests: int) -> list[float]:
    """The resident size after each fifth of the requests. Linux only."""
    vocabulary = data.vocabulary(name)
    words = [t[1:].decode() for t in vocabulary.tokens if t[:1] == b" " and t[1:].isalpha()]
    scores, sizes = np.zeros(len(vocabulary), dtype=np.float32), []
    for request in range(1, requests + 1):
        key, label = (words[(request * step) % len(words)] for step in (1, 7))
        properties = {
            key: {"type": "string", "maxLength": 200 + request},
            "its_kind": {"enum": [label, request]},
            "its_code": {"type": "string", "pattern": f"^[a-z]{{2}}{request}$"},
        }
        schema = {"type": "object", "properties": properties, "required": list(properties)}
        answer = {key: "some text", "its_kind": label, "its_code": f"ab{request}"}
        ids = data.encode(name, json.dumps(answer))
        processor = Processor(vocabulary, schema, max_tokens=256)
        for count in range(len(ids) + 1):
            processor(ids[:count], scores)
            scores.fill(0)
        assert processor.reply().valid
        if request % (requests // 5) == 0:
            sizes.append(_resident_megabytes())
    return sizes


def large_requests(number: int) -> dict[str, tuple[object, dict]]:
    """Return, for each kind of large request, a format and options that no other number has."""
    prose = {"type": "object", "description": f"{number} " + "word " * 400_000}
    fields = {f"field_{number}_{at}": {"type": "integer", "minimum": at} for at in range(500)}
    tools = [{"name": "f", "description": prose["description"], "parameters": prose}]
    return {
        "A description of 2 MB": (prose, {}),
        "A tool with descriptions of 2 MB": (None, {"tools": tools, "profile": "think"}),
        "500 properties": ({"type": "object", "properties": fields}, {}),
        "An enum of 3,000": ({"enum": [f"{number} label {at}" for at in range(3000)]}, {}),
    }


def resident_under_large_requests(requests: int) -> Iterator[tuple[str, list[float]]]:
    """Yield each kind of large request, with the greatest resident size in each fifth of them."""
    vocabulary = Vocabulary([b"<eos>", *(bytes([byte]) for byte in range(256))], eos_ids=[0])
    for kind in large_requests(0):
        sizes = []
        for number in range(requests):
            format, options = large_requests(number)[kind]
            Processor(vocabulary, format, max_tokens=256, **options).mask([])
            sizes.append(_resident_megabytes())
        yield kind, [part.max() for part in np.array_split(sizes, 5)]


def _resident_megabytes() -> float:
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--requests", type=int, default=1000)
    print("|Peak resident MB in each fifth of the requests|1|2|3|4|5|\n" + "|-" * 6 + "|")
    for kind, sizes in resident_under_large_requests(parser.parse_args().requests):
        print("", kind, *(f"{size:.0f}" for size in sizes), "", sep="|", flush=True)
