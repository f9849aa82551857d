"""The cost of a step on inputs that are hard for an engine, each on a schema that is new to it."""

from __future__ import annotations

import gc
import json
import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from constrained import FAMILIES, Processor, Vocabulary

from . import data, steps

Case = tuple[object, str, dict]
"""A format, the text of its reply, and the processor's options."""


def cases(name: str, turn: int) -> Iterator[tuple[str, list[Case]]]:
    """Each `turn` has other words and numbers."""
    tokens = data.vocabulary(name).tokens
    words = [it[1:].decode() for it in tokens if it[:1] == b" " and it[1:].isalpha()][turn::7]

    def one(schema: dict, value: object, *, tight: bool = False) -> list[Case]:
        text = json.dumps({words[0]: value})
        cap = {"max_tokens": len(data.encode(name, text)) + 4} if tight else {}
        return [({"type": "object", "properties": {words[0]: schema}}, text, cap)]

    def unique(items: dict) -> dict:
        return {"type": "array", "items": items, "uniqueItems": True}

    short = {"type": "string", "maxLength": 30}
    labels = [f"{words[at % 50]}_{at}" for at in range(5000)]
    optional = {"type": "object", "properties": {it: {"type": "integer"} for it in labels[:2000]}}
    yield "300 unique integers", one(unique({"type": "integer"}), list(range(turn, 2100, 7))[:300])
    yield (
        "20 unique strings",
        one(unique(short), [" ".join(words[at : at + 3]) for at in range(20)]),
    )
    decimals = [round(at / 7 + turn, 2) for at in range(100)]
    yield "100 unique decimals", one(unique({"type": "number"}), decimals)
    pair = {"type": "object", "properties": {"id": {"type": "integer"}, "name": short}}
    pairs = [{"id": at, "name": words[at]} for at in range(120)]
    yield "120 unique objects", one(unique(pair), pairs)
    needed = pair | {"required": ["id", "name"]}
    for label, items, values in [
        ("5 unique objects", needed, pairs[:5]),
        ("50 unique objects", needed, pairs[:50]),
        ("500 unique strings", {"type": "string"}, words[:500]),
    ]:
        yield f"At least {label}", one(unique(items) | {"minItems": len(values)}, values)
    yield "An enum of 5,000, near the cap", one({"enum": labels}, labels[4321], tight=True)
    email = {"type": "string", "format": "email"}
    yield "An email, near the cap", one(email, f"{words[1]}.{words[2]}@example.com", tight=True)
    yield "2,000 optional properties", one(optional, dict.fromkeys(labels[:2000:40], 1))
    counted = {"type": "string", "pattern": rf"^(\S+\s+){{0,{49 - turn}}}$"}
    yield "A pattern that counts words", one(counted, " ".join(words[:40]) + " ")
    rows = [row for row in data.maskbench(60, turn) if len(json.dumps(row)) < 8000]
    valid = [(row["schema"], t["data"]) for row in rows for t in row["tests"][:1] if t["valid"]]
    yield '`key_order="any"`', [(s, json.dumps(it), {"key_order": "any"}) for s, it in valid]
    calls = _calls(turn)
    yield "Tool calls, new tools", calls
    yield "Tool calls, tools seen before", calls
    yield "A long tagged string with a `maxLength`", [_tagged(words[:200], 20_000 * (turn + 1))]


def _tagged(words: list[str], most: int) -> Case:
    lines = (f'{word}("{word}"):' for word in words)
    text = "\n".join(["<tool_call>", "<function=write>", "<parameter=text>", *lines])
    schema = {"type": "object", "properties": {"text": {"type": "string", "maxLength": most}}}
    profile = replace(FAMILIES["think"], tool_openers=["<tool_call>"], call_syntaxes=["qwen"])
    tools = [{"name": "write", "parameters": schema}]
    return None, text, {"tools": tools, "profile": profile, "prompt": ""}


def _calls(turn: int) -> list[Case]:
    found = []
    for row in map(json.loads, data.corpus("bfcl.jsonl").read_text("utf-8").splitlines()):
        if row["kind"] == "simple_python":
            ((tool, accepted),) = row["calls"][0].items()
            arguments = {key: ways[0] for key, ways in accepted.items() if ways[0] != ""}
            call = json.dumps({"name": tool, "arguments": arguments})
            text = f"<tool_call>\n{call}\n</tool_call>"
            found.append((None, text, {"tools": row["tools"], "profile": "think", "prompt": ""}))
    return found[turn::8]


def measure(name: str) -> dict[str, tuple[float, float]]:
    """The mean step, and that of the last third of each reply over that of its first third."""
    source = data.vocabulary(name)
    vocabulary = Vocabulary(source.tokens, source.eos_ids, source.special_ids)
    results = {}
    for turn in (1, 0):  # The first only builds the vocabulary's tables.
        for label, replies in cases(name, turn):
            gc.collect()  # Or one short reply may pay for a pass over all the earlier tables.
            runs = list(filter(None, (_replay(name, vocabulary, *reply) for reply in replies)))
            thirds = [np.array_split(run, 3) for run in runs]
            first, _, last = (np.concatenate(part).mean() for part in zip(*thirds, strict=True))
            results[label] = float(np.concatenate(runs).mean()), float(last / first)
    return results


def _replay(name: str, vocabulary: Vocabulary, format: object, text: str, options: dict):
    """The steps after the first mask. None if the text is not allowed."""
    ids, times = np.array(data.encode(name, text)), []
    scores = np.zeros(len(vocabulary), dtype=np.float32)
    try:
        processor = Processor(vocabulary, format, **{"max_tokens": steps.CAP, **options})
    except ValueError:
        return None
    for count, token in enumerate(ids):
        steps.model_scores(scores, token)
        start = time.thread_time_ns()
        processor(ids[:count], scores)
        times.append((time.thread_time_ns() - start) / 1000)
        if scores[token] == -np.inf:
            return None
    return times[1:]
