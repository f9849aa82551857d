"""Errors and CPU time on five labelled tasks, by arm. Run it again to go on where it stopped.

python -m benchmarks.labelled results.jsonl [--model demo-granite] [--task home] [--report]

The tasks take turns in blocks of rows, and every arm answers a block before the next begins. So a
run that is stopped early is still a fair sample.
"""

from __future__ import annotations

import argparse
import importlib.util
import json
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import constrained
from constrained.loading.sources import locate

from ..quality.__main__ import read
from .arms import ARMS
from .report import report
from .tasks import TASKS, rows

RELEASED = "93e88d4"


def import_released(folder: str):
    """Import the package as it was at `RELEASED`, under another name."""
    archive = subprocess.check_output(["git", "archive", RELEASED, "constrained"])
    subprocess.run(["tar", "x", "-C", folder], input=archive, check=True)
    path = Path(folder, "constrained", "__init__.py")
    spec = importlib.util.spec_from_file_location("released", path)
    module = sys.modules["released"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def blocks(given: argparse.Namespace) -> Iterator[tuple[str, str, list[int]]]:
    """Yield the task, the arm and the rows of each block that the results file lacks."""
    done = {
        (it["task"], it["arm"], it["row"])
        for it in read(given.results)
        if (it["model"], it["split"]) == (given.model, given.split)
    }
    for start in range(0, given.rows, given.block):
        for name in given.task or TASKS:
            end = min(start + given.block, given.rows, len(rows(name, given.split)))
            for arm in given.arm or ARMS:
                if todo := [at for at in range(start, end) if (name, arm, at) not in done]:
                    yield name, arm, todo


def measure(given: argparse.Namespace, folder: str) -> None:
    started, models = time.monotonic(), {}
    for name, arm, todo in blocks(given):
        # The free arm goes on from the cache that the arm before it leaves.
        if time.monotonic() - started > 60 * given.minutes and arm != "free":
            return
        if (is_old := arm == RELEASED) not in models:
            library = import_released(folder) if is_old else constrained
            models[is_old] = library.load(locate(given.model).path, n_threads=given.threads)
            # The vocabulary's tables are built once for a model, and belong to no arm.
            models[is_old].generate("Hi", "json", think=False, max_tokens=4)
        before = time.process_time()
        answers = ARMS[arm](models[is_old], name, [rows(name, given.split)[at][0] for at in todo])
        seconds = (time.process_time() - before) / len(todo)
        block = {"model": given.model, "split": given.split, "task": name, "arm": arm}
        with given.results.open("a", encoding="utf-8") as file:
            for at, answer in zip(todo, answers, strict=True):
                print(json.dumps({**block, "row": at, "seconds": seconds, **answer}), file=file)
        print(f"{name}, {arm}: {len(todo)} rows, {seconds:.1f} s each", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--model", default="demo-reasoning")
    parser.add_argument("--task", choices=TASKS, action="append")
    parser.add_argument("--arm", choices=ARMS, action="append")
    parser.add_argument("--split", choices=("test", "tune"), default="test")
    parser.add_argument("--rows", type=int, default=40, help="of each task")
    parser.add_argument("--block", type=int, default=8, help="rows that are decoded together")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=1e9, help="begin no block after this")
    parser.add_argument("--report", action="store_true", help="only print the figures so far")
    given = parser.parse_args()
    if not given.report:
        warnings.simplefilter("ignore")
        with tempfile.TemporaryDirectory() as folder:
            measure(given, folder)
    print(report([it for it in read(given.results) if it["split"] == given.split]))


if __name__ == "__main__":
    main()
