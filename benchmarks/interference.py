"""How often the guards change an answer that was valid to begin with.

    python -m benchmarks.interference

Each valid MaskBench instance is offered token by token. It counts if the format allows it with
every guard off, and is changed if, with the defaults and a generous cap, a token is masked or an
intervention reported.
"""

from __future__ import annotations

import argparse
import json
import warnings

import numpy as np
from tqdm import tqdm

from constrained import FormatError, Processor

from . import data

_GUARDS_OFF = {
    "break_loops": False,
    "unique_keys": False,
    "max_digits": None,
    "max_whitespace": None,
}


def untouched(schema, ids: list[int], **options) -> bool:
    vocabulary = data.vocabulary("llama3")
    processor, history = Processor(vocabulary, schema, **options), []
    for token in (*ids, min(vocabulary.eos_ids)):
        if token not in processor.mask(history):
            return False
        if processor.narrowed:
            scores = np.zeros(len(vocabulary), dtype=np.float32)
            scores[token] = 1
            processor.weigh(scores)
        history.append(token)
    return not processor.reply(history).interventions


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--schemas", type=int)
    warnings.simplefilter("ignore")
    kept = changed = 0
    for row in tqdm(data.maskbench(parser.parse_args().schemas), disable=None):
        for test in (test for test in row["tests"] if test["valid"]):
            ids = data.encode("llama3", json.dumps(test["data"], ensure_ascii=False))
            try:
                if untouched(row["schema"], ids, max_tokens=2 * len(ids) + 1024):
                    kept += 1
                elif untouched(row["schema"], ids, **_GUARDS_OFF):
                    changed += 1
                    tqdm.write(f"changed: {row['name']}")
            except FormatError:
                break
    print(f"The guards changed {changed} of {kept + changed} valid instances.")


if __name__ == "__main__":
    main()
