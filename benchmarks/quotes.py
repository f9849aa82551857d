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
import warnings
from contextlib import suppress
from itertools import islice

import numpy as np

from constrained import Processor

from . import data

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


def replay(name: str, schema: object, answer: object, source: str | None = None) -> list[float]:
    """Return the microseconds of each step of `answer`. The first includes the compile."""
    vocabulary = data.vocabulary(name)
    ids = np.array(data.encode(name, json.dumps(answer, ensure_ascii=False)))
    scores, times = np.zeros(len(vocabulary), dtype=np.float32), []
    gc.collect()
    start = time.thread_time_ns()
    processor = Processor(vocabulary, schema, source=source, max_tokens=CAP)
    for count, token in enumerate(ids):
        processor(ids[:count], scores)
        times.append((time.thread_time_ns() - start) / 1000)
        if scores[token] < 0:
            raise ValueError(f"the mask refuses {answer}")
        scores.fill(0)
        start = time.thread_time_ns()
    return times


def ordinary_steps(name: str, rows: list[dict]) -> list[float]:
    """Return the steps after the first mask, of a valid answer to each MaskBench schema."""
    steps = []
    for row in rows:
        for test in [test for test in row["tests"] if test["valid"]][:1]:
            with suppress(ValueError):
                steps += replay(name, row["schema"], test["data"])[1:300]
    return steps


def quote_steps(name: str, source: str, chance: random.Random) -> tuple[float, list, list]:
    """Return the set-up of a reply of quotes, its later steps, and the same with free strings.

    The set-up runs to the first token of the first quote, and includes indexing the source.
    """
    spans = re.findall(r"\b\w+(?: \w+){1,7}\b" if " " in source else r".{8}", source)
    answer = dict(zip("abcde", chance.sample(spans, 5), strict=True))
    free = {"type": "string", "title": str(chance.random())}  # So that the schema is a new one.
    quoted, unquoted = (
        replay(
            name, {"properties": dict.fromkeys(answer, kind), "required": [*answer]}, answer, source
        )
        for kind in (free | {"format": "quote"}, free)
    )
    opening = len(data.encode(name, '{"a": "')) + 1
    return sum(quoted[:opening]), quoted[opening:], unquoted[opening:]


def measure(name: str, size: int, replies: int) -> None:
    """Print a row for each source. Ordinary replies run in between, under the same load."""
    chance, texts = random.Random(0), sources(size)
    rows = iter(data.maskbench(3 * (replies + 1) * len(texts)))
    print("|Source|Set-up, ms|Step, µs|Slowest, ms|In ordinary steps|In steps of free strings|")
    print("|-" * 6 + "|")
    for title, source in texts.items():
        setups, quoted, free, ordinary = [], [], [], []
        for reply in range(replies + 1):
            setup, steps, unquoted = quote_steps(name, source, chance)
            others = ordinary_steps(name, list(islice(rows, 3)))
            if reply:  # The first only builds the vocabulary's tables.
                setups.append(setup)
                quoted, free, ordinary = quoted + steps, free + unquoted, ordinary + others
        ratios = (
            f"{np.mean(quoted) / np.mean(base):.1f} ({np.median(quoted) / np.median(base):.1f})"
            for base in (ordinary, free)
        )
        times = f"{np.median(setups) / 1e3:.0f}|{np.mean(quoted):.0f}|{max(quoted) / 1e3:.1f}"
        print("", title, times, *ratios, "", sep="|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--vocabulary", choices=data.VOCABULARIES, default="llama3")
    parser.add_argument("--characters", type=int, default=100_000)
    parser.add_argument("--replies", type=int, default=12)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("Means of CPU time, with the ratio of the medians in brackets.")
    measure(arguments.vocabulary, arguments.characters, arguments.replies)
