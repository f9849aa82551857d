"""How many replies are valid within their cap, when the model does all it can to prevent that.

    python -m benchmarks.endings --schemas 1000

Scores are scripted; the vocabulary and the schemas are real. Plain jsonschema is the judge.
"""

from __future__ import annotations

import argparse
import json
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import jsonschema
import numpy as np
from tqdm import tqdm

from constrained import BudgetError, ConstrainedError, FormatError, Processor

from . import data
from .peers import Guidance
from .stubborn import KINDS, Stubborn

CAPS = (64, 256, 1024)


def is_valid(schema, text: str) -> bool:
    validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        return validator(schema).is_valid(json.loads(text))
    except (ValueError, RecursionError, OverflowError):
        return False


def generate(step, model: Stubborn, vocabulary, cap: int, seed: int) -> list[int]:
    rng, ids = np.random.default_rng(seed), []
    while len(ids) < cap and not vocabulary.eos_ids.intersection(ids[-1:]):
        ids.append(int(step(ids, model.scores(rng, len(ids))).argmax()))
    return ids


def ours(schema, model: Stubborn, vocabulary, cap: int, seed: int) -> str:
    prompt = "<think>" if model.kind == "never closing" else "</think>"
    try:
        processor = Processor(
            vocabulary, schema, profile="think", prompt=prompt, max_tokens=cap, strict=True
        )
    except BudgetError:
        return "cap refused"
    except FormatError:
        return "schema refused"
    try:
        reply = processor.reply(generate(processor, model, vocabulary, cap, seed))
    except ConstrainedError as error:
        return f"invalid: {error}"
    if reply.valid and is_valid(schema, reply.content):
        return "valid"
    return f"invalid: {reply.error or 'by plain jsonschema'}: ...{reply.content[-120:]!r}"


def plain(schema, model: Stubborn, name: str, seed: int) -> dict[int, str]:
    """llguidance knows of no cap, so one run serves for all of them."""
    vocabulary = data.vocabulary(name)
    try:
        ids = generate(_peer(name).stepper(schema), model, vocabulary, max(CAPS), seed)
    except ValueError:
        return dict.fromkeys(CAPS, "schema refused")
    ids = [token for token in ids if token not in vocabulary.eos_ids]
    texts = {cap: vocabulary.decode(ids[:cap]).decode(errors="replace") for cap in CAPS}
    return {cap: "valid" if is_valid(schema, text) else "invalid" for cap, text in texts.items()}


@cache
def _peer(name: str) -> Guidance:
    return Guidance(name)


@cache
def _models(name: str) -> list[Stubborn]:
    return [Stubborn(data.vocabulary(name), kind) for kind in KINDS]


def run(name: str, with_peer: bool, numbered: tuple[int, dict]) -> Counter:
    seed, row = numbered
    tally: Counter = Counter()
    warnings.simplefilter("ignore")
    for model in _models(name):
        for cap in CAPS:
            outcome = ours(row["schema"], model, data.vocabulary(name), cap, seed)
            if outcome.startswith("invalid"):
                tqdm.write(f"{row['name']}, {model.kind}, {cap}: {outcome}", sys.stderr)
            tally[model.kind, cap, "ours", outcome.partition(":")[0]] += 1
        for cap, outcome in plain(row["schema"], model, name, seed).items() if with_peer else ():
            tally[model.kind, cap, "peer", outcome] += 1
    return tally


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--schemas", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--vocabulary", choices=data.VOCABULARIES, default="llama3")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--no-peer", action="store_true")
    arguments = parser.parse_args()
    rows = list(enumerate(data.maskbench(arguments.schemas, arguments.seed)))
    work = partial(run, arguments.vocabulary, not arguments.no_peer)
    with ProcessPoolExecutor(arguments.jobs) as pool:
        tally = sum(tqdm(pool.map(work, rows), total=len(rows), disable=None), Counter())

    columns = [
        ("ours", outcome) for outcome in ("valid", "invalid", "cap refused", "schema refused")
    ]
    columns += [("peer", outcome) for outcome in ("valid", "invalid", "schema refused")]
    print("|Model|Cap|Valid|Invalid|Cap refused|Schema refused|llguidance: valid|Invalid|Refused|")
    print("|-" * 9 + "|")
    for kind in KINDS:
        for cap in CAPS:
            print(f"|{kind}|{cap}|", *(f"{tally[(kind, cap, *c)]}|" for c in columns), sep="")
    return int(any(key[2:] == ("ours", "invalid") for key in tally))


if __name__ == "__main__":
    sys.exit(main())
