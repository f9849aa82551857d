"""Whether memory stays flat while every request brings a new schema."""

from __future__ import annotations

import json
import os
from pathlib import Path

import numpy as np

from constrained import Processor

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
            pages = int(Path("/proc/self/statm").read_text().split()[1])
            sizes.append(pages * os.sysconf("SC_PAGE_SIZE") / 1e6)
    return sizes
