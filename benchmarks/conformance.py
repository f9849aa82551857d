"""How many schemas each engine enforces exactly.

    python -m benchmarks.conformance maskbench --sample 150 --seconds 5 --engine strict xgrammar

A schema passes if it compiles, each valid instance is allowed token by token up to the end of
generation, and no invalid one is. `strict` is this library with keys in any order. XGrammar is
not among the project's dependencies: `pip install xgrammar`.
"""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import random
import signal
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from enum import Enum
from multiprocessing.connection import Connection
from pathlib import Path

from tqdm import tqdm

from . import data
from .conformance_engines import ENGINES, Engine, Verdict


class Outcome(Enum):
    PASS = "Pass"
    REFUSED = "Refused"
    STOPPED = "Timed out or crashed"
    REJECTS_VALID = "Rejects valid"
    REPORTS_INVALID = "Allows invalid, and reports it"
    ACCEPTS_INVALID = "Accepts invalid"


def official_suite(folder: Path) -> list[dict]:
    """The groups of the JSON Schema Test Suite, as rows like MaskBench's."""
    return [
        {**group, "name": f"{path.stem}: {group['description']}"}
        for path in sorted((folder / "json-schema-test-suite").glob("*.json"))
        for group in json.loads(path.read_text(encoding="utf-8"))
    ]


def shuffled(value: object, chance: random.Random) -> object:
    if isinstance(value, dict):
        return {key: shuffled(value[key], chance) for key in chance.sample(list(value), len(value))}
    return [shuffled(item, chance) for item in value] if isinstance(value, list) else value


def judge(engine: Engine, row: dict, encode: Callable[[str], list[int]]) -> Outcome:
    """The worst that `engine` does with one schema."""
    try:
        feed = engine(row["schema"])
    except (ValueError, RuntimeError, TypeError):  # Between them, the engines raise all three.
        return Outcome.REFUSED
    seen = {
        (test["valid"], feed(encode(json.dumps(test["data"], ensure_ascii=False))))
        for test in row["tests"]
    }
    if (False, Verdict.ALLOWED) in seen:
        return Outcome.ACCEPTS_INVALID
    if (False, Verdict.REPORTED) in seen:
        return Outcome.REPORTS_INVALID
    if any(valid and verdict is not Verdict.ALLOWED for valid, verdict in seen):
        return Outcome.REJECTS_VALID
    return Outcome.PASS


def judge_all(engine: Engine, rows: list[dict], seconds: float) -> Iterator[Outcome]:
    """Runs in a child process, so that an engine which hangs or crashes costs only one row."""
    forking = multiprocessing.get_context("fork")
    done = 0
    while done < len(rows):
        results, sender = forking.Pipe(duplex=False)
        child = forking.Process(target=_work, args=(engine, rows[done:], seconds, sender))
        child.start()
        sender.close()
        try:
            while done < len(rows):
                yield results.recv()
                done += 1
        except EOFError:
            yield Outcome.STOPPED
            done += 1
        child.join()


def _work(engine: Engine, rows: list[dict], seconds: float, sender: Connection) -> None:
    warnings.simplefilter("ignore")
    for row in rows:
        # The signal ends the process even in native code, and CPU time ignores other load.
        signal.setitimer(signal.ITIMER_PROF, seconds)
        sender.send(judge(engine, row, lambda text: data.encode("llama3", text)))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("corpus", choices=["maskbench", "official"])
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=list(ENGINES)[:3])
    parser.add_argument("--sample", type=int, help="so many MaskBench schemas, drawn with seed 0")
    parser.add_argument("--seconds", type=float, default=60, help="CPU time for each schema")
    parser.add_argument("--shuffle", action="store_true", help="the keys of each instance")
    parser.add_argument("--failures", action="store_true", help="name each that does not pass")
    arguments = parser.parse_args()

    rows = data.maskbench(arguments.sample)
    if arguments.corpus == "official":
        rows = official_suite(Path(os.environ["CONSTRAINED_CORPORA"]))
    if arguments.shuffle:
        chance = random.Random(0)
        for test in (test for row in rows for test in row["tests"]):
            test["data"] = shuffled(test["data"], chance)
    print("|Engine|", "|".join(outcome.value for outcome in Outcome), "|", sep="")
    print("|-" * (len(Outcome) + 1), "|", sep="", flush=True)
    for name in arguments.engine:
        engine = ENGINES[name](data.vocabulary("llama3"))
        engine({"type": "boolean"})(data.encode("llama3", "true"))  # Builds per-vocabulary tables.
        counts: Counter[Outcome] = Counter()
        outcomes = judge_all(engine, rows, arguments.seconds)
        for row, outcome in zip(tqdm(rows, name, leave=False, disable=None), outcomes, strict=True):
            counts[outcome] += 1
            if arguments.failures and outcome is not Outcome.PASS:
                print(f"{name}: {outcome.value}: {row['name']}", flush=True)
        print(f"|{name}|", "|".join(str(counts[o]) for o in Outcome), "|", sep="", flush=True)


if __name__ == "__main__":
    main()
