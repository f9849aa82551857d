"""The cost of a step inside a quote, over that of an ordinary step, on a long source.

python -m benchmarks.quotes
"""

from __future__ import annotations

import argparse
import gc
import json
import random
import re
import time

import numpy as np

from constrained import Processor, Vocabulary

from . import data

FIELDS = 5
CAP = 4096


def sources(size: int) -> dict[str, str]:
    """Return texts of `size` characters: prose, one sentence over and over, and Chinese."""
    files = [data.corpus("gsm8k.jsonl"), *sorted(data.corpus("labelled").glob("*/*.jsonl"))]
    rows = (json.loads(line) for file in files for line in file.read_text("utf-8").splitlines())
    prose = "\n".join(row.get("question") or row["text"] for row in rows)
    tokens = (token.decode(errors="ignore") for token in data.vocabulary("qwen2").tokens)
    words = [token for token in tokens if re.fullmatch("[\u4e00-\u9fff]+", token)]
    weights = 1 / np.arange(1, len(words) + 1)
    chinese = "".join(random.Random(0).choices(words, weights.tolist(), k=size))
    assert len(prose) >= size
    return {
        "Prose": prose[:size],
        "One sentence, repeated": (prose[:80] * size)[:size],
        "Chinese": chinese[:size],
    }


def replay(name: str, vocabulary: Vocabulary, kind: dict, values: list[str], source: str | None):
    """Return the microseconds up to the first token of the first value, and of each later step."""
    keys = [f"field_{chr(97 + at)}" for at in range(len(values))]
    schema = {"type": "object", "properties": dict.fromkeys(keys, kind), "required": keys}
    text = json.dumps(dict(zip(keys, values, strict=True)), ensure_ascii=False)
    ids, scores = np.array(data.encode(name, text)), np.zeros(len(vocabulary), dtype=np.float32)
    gc.collect()
    start, times = time.thread_time_ns(), []
    processor = Processor(vocabulary, schema, source=source, max_tokens=CAP)
    for count, token in enumerate(ids):
        processor(ids[:count], scores)
        times.append((time.thread_time_ns() - start) / 1000)
        assert scores[token] == 0, text
        scores.fill(0)
        start = time.thread_time_ns()
    opening = len(data.encode(name, f'{{"{keys[0]}": "')) + 1
    return sum(times[:opening]), times[opening:]


def measure(name: str, size: int, replies: int) -> None:
    vocabulary, chance = data.vocabulary(name), random.Random(0)
    print(
        "|Source|Set-up, ms|Quote, µs|Free string, µs|Ratio|Median ratio|Slowest, ms|\n"
        + "|-" * 7
        + "|"
    )
    for title, source in sources(size).items():
        spans = re.findall(r"\b\w+(?: \w+){1,7}\b" if " " in source else r".{8}", source)
        setups, quoted, free = [], [], []
        for reply in range(replies + 1):
            values = chance.sample(spans, FIELDS)
            # Each reply has a source and a schema that are new to the engine.
            kind, text = {"type": "string", "title": f"{title} {reply}"}, source + "." * reply
            setup, steps = replay(name, vocabulary, kind | {"format": "quote"}, values, text)
            _, ordinary = replay(name, vocabulary, kind, values, None)
            if reply:  # The first only builds the vocabulary's tables.
                setups.append(setup)
                quoted += steps
                free += ordinary
        means = np.mean(quoted), np.mean(free)
        print(
            f"|{title}|{np.median(setups) / 1000:.0f}|{means[0]:.0f}|{means[1]:.0f}"
            f"|{means[0] / means[1]:.1f}|{np.median(quoted) / np.median(free):.1f}"
            f"|{max(quoted) / 1000:.1f}|",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", choices=data.VOCABULARIES, default="llama3")
    parser.add_argument("--characters", type=int, default=100_000)
    parser.add_argument("--replies", type=int, default=20)
    arguments = parser.parse_args()
    measure(arguments.vocabulary, arguments.characters, arguments.replies)
