"""Tokens a second of eight requests in one batch, over one at a time and over no constraint.

python -m benchmarks.batching [MODEL]
"""

from __future__ import annotations

import sys
import time
from statistics import median

import constrained

ROWS, TOKENS, ROUNDS = 8, 48, 5
STORY = {
    "type": "object",
    "properties": {"title": {"type": "string"}, "story": {"type": "string"}},
    "required": ["title", "story"],
    "additionalProperties": False,
}
PROMPTS = [f"Tell long story number {number}." for number in range(ROWS)]
OPTIONS = {"max_tokens": TOKENS, "describe": False}


def rate(generate) -> float:
    """In CPU time, on one thread, so that other work on the machine matters less."""
    started = time.process_time()
    tokens = sum(reply.usage.completion_tokens for reply in generate())
    return tokens / (time.process_time() - started)


def main() -> None:
    model = constrained.load(sys.argv[1] if sys.argv[1:] else None, n_threads=1)
    model.generate(PROMPTS[0], STORY, **OPTIONS)
    ratios = []
    for _ in range(ROUNDS):
        batched = rate(lambda: model.generate_many(PROMPTS, STORY, **OPTIONS))
        free = rate(lambda: model.generate_many(PROMPTS, **OPTIONS))
        alone = rate(lambda: [model.generate(prompt, STORY, **OPTIONS) for prompt in PROMPTS])
        ratios.append((batched / alone, batched / free))
    over_alone, over_free = map(median, zip(*ratios, strict=True))
    print(f"{over_alone:.2f} of one at a time, {over_free:.2f} of the same batch unconstrained")


if __name__ == "__main__":
    main()
