"""Answering many requests at once, and storing each result as it comes."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager
from itertools import islice
from queue import SimpleQueue
from typing import TypeVar

import click
from tqdm import tqdm

from .common import say
from .results import Key, Result, ResultsFile

T = TypeVar("T")

# Twice what llama.cpp decodes together by default, so that a place is never left empty.
_AT_ONCE = 16
_SHOWN_ERRORS = 5


def answer_all(
    requests: Iterable[tuple[Key, T]],
    results: ResultsFile,
    start: Callable[[], AbstractContextManager[Callable[[T], Result]]],
    unit: str,
) -> None:
    """Gives each request a result, unless `results` has one for it already.

    `requests` is read once, so it may come from a pipe. `start` loads the model and gives the
    function that answers one request, which several threads call. It is not called if there is
    nothing to answer. `unit` is the progress bar's word for a request.
    """
    with tempfile.TemporaryFile() as spool:
        keys = []
        for key, request in requests:
            keys.append(key)
            pickle.dump(request, spool)
        spool.seek(0)
        results.match(keys)
        if not results.pending:
            results.tidy()
            return
        spooled = enumerate(pickle.load(spool) for _ in keys)
        pending = (each for each in spooled if results.is_pending(each[0]))
        done = len(keys) - results.pending
        # The model closes first, which ends the requests that the pool would else wait for.
        with ThreadPoolExecutor(_AT_ONCE) as pool, start() as answer:
            results.tidy()
            with tqdm(total=len(keys), initial=done, unit=unit, smoothing=0) as bar:
                for position, result in _as_completed(pool, answer, pending):
                    results.append(position, result)
                    bar.update()


def _as_completed(
    pool: ThreadPoolExecutor, answer: Callable[[T], Result], requests: Iterable[tuple[int, T]]
) -> Iterator[tuple[int, Result]]:
    # Waiting on a SimpleQueue holds no lock, so Ctrl-C may come at any moment of it.
    finished: SimpleQueue[Future[Result]] = SimpleQueue()
    positions: dict[Future[Result], int] = {}

    def take() -> tuple[int, Result]:
        future = finished.get()
        return positions.pop(future), future.result()

    for position, request in requests:
        future = pool.submit(answer, request)
        positions[future] = position
        future.add_done_callback(finished.put)
        if len(positions) == _AT_ONCE:
            yield take()
    while positions:
        yield take()


def exit_on_errors(results: ResultsFile, noun: str) -> None:
    """Shows the first few errors of a run, and ends the command with the status 1 if it had any."""
    for name, message in islice(results.errors(), _SHOWN_ERRORS):
        say("error", message if str(name).partition("#")[0] in message else f"{name}: {message}")
    if results.failed:
        say("error", f"{results.failed:,} of {len(results):,} {noun} have an error")
        raise click.exceptions.Exit(1)
