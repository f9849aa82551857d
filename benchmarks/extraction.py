"""How much sooner an extraction is done than the free model writes the same value, on SmolLM3.

python -m benchmarks.extraction
"""

from __future__ import annotations

import argparse
import json
import time

import constrained

from .quality.cases import cases


def measure(model: constrained.Model, prompt: str, format: object) -> tuple[int, float, float]:
    """The tokens of the indented value, then our seconds and the free model's, after the prompt."""
    told = f"{constrained.describe(format)}\n\n{prompt}"
    model.generate(told, think=False, max_tokens=1)  # Puts the prompt in the cache.
    start = time.process_time()
    value = model.generate(prompt, format, think=False).parsed
    ours = time.process_time() - start

    script = [*model.tokenize(json.dumps(value, indent=2)), min(model.vocabulary.eos_ids)]
    coming = iter(script)

    def dictate(ids, scores):
        scores[next(coming)] = scores.max() + 100
        return scores

    start = time.process_time()
    model.generate(told, think=False, logits_processors=[dictate])
    return len(script), ours, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=8)
    parser.add_argument("--tune", action="store_true", help="cases that are not published")
    given = parser.parse_args()
    with constrained.load("demo-reasoning", n_threads=1) as model:
        model.generate("Hi", "json", think=False, max_tokens=8)  # Builds the vocabulary's tables.
        rows = []
        for case in cases("extraction", tuning=given.tune)[: given.cases]:
            rows.append(measure(model, case.prompt, case.format))
            print("{}: {} tokens, {:.1f} s against {:.1f} s".format(case.id, *rows[-1]), flush=True)
    _, ours, free = map(sum, zip(*rows, strict=True))
    print(f"{free / ours:.2f} times as fast")


if __name__ == "__main__":
    main()
