"""Decoding many requests together, on one thread that runs while there are any."""

from __future__ import annotations

import asyncio
import threading
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Callable, Iterable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import NamedTuple
from weakref import WeakSet

from ..errors import ModelError
from ..reply import Event, Reply
from ..runtimes.protocol import Runtime
from .loop import Job, step

Listener = Callable[[Event | Exception], None]
"""A function that gets a request's events, up to `"done"` or an error, on the batch's thread."""

_CHEAP_STEP_SECONDS = 0.002
_REST_FACTOR = 3
"""A request rests this many times as long as its costly step took."""


class Prepared(NamedTuple):
    """A request that has been checked, and that joins the batch when its `events` are read."""

    prompt_tokens: int
    events: AsyncGenerator[Event, None]


class Turns:
    """A reentrant lock on a runtime. A holder that loops can let the waiting threads go first."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.RLock()
        self._door = threading.Lock()
        self._depth = 0
        self._taken_at = 0.0

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            with self._door:
                self._lock.acquire()
        if not self._depth:
            self._taken_at = time.monotonic()
        self._depth += 1

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        self._lock.release()

    @property
    def held_seconds(self) -> float:
        """How long the present holder has had the lock, or 0 if the lock is free."""
        return time.monotonic() - self._taken_at if self._depth else 0.0

    def give_way(self) -> None:
        """Return once a thread that was waiting for the lock has got it."""
        with self._door:
            pass

    def check_open(self) -> None:
        """Raise `ModelError` if the model has been closed."""
        if self.closed:
            raise ModelError("the model is closed")


class Batch:
    """The running requests of one model.

    Requests join and leave between steps. Those past the runtime's `parallel` wait in order.
    A request whose own work is most of a step then rests while the others go on, so that the cost
    of a hard format falls on the request that brought it.
    """

    def __init__(self, runtime: Runtime, turns: Turns):
        self._runtime = runtime
        self._turns = turns
        self._listeners: dict[Job, Listener] = {}
        self._rests_until: dict[Job, float] = {}
        self._changing = threading.Lock()
        self._running = False

    def add(self, generation: Job, listener: Listener) -> None:
        """Queue `generation`, and send its events to `listener`."""
        with self._changing:
            self._listeners[generation] = listener
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="constrained-batch").start()

    def remove(self, generation: Job) -> None:
        """Stop `generation`, if it is still going."""
        with self._changing:
            self._listeners.pop(generation, None)
            self._rests_until.pop(generation, None)

    def replies(self, generations: Iterable[Job]) -> list[Reply]:
        """Return the reply of each of `generations`, which are all made before any runs."""
        waiting = deque(generations)
        futures: list[Future[Reply]] = [Future() for _ in waiting]
        # The references are weak, so that a finished request frees its part of the cache.
        started = WeakSet(waiting)
        try:
            for future in futures:
                self.add(waiting.popleft(), partial(_settle, future))
            return [future.result() for future in futures]
        finally:
            for generation in started:
                self.remove(generation)

    async def events(self, generation: Job) -> AsyncGenerator[Event, None]:
        """Queue `generation`, and yield its events. Closing or cancelling this stops it."""
        loop = asyncio.get_running_loop()
        events: asyncio.Queue[Event | Exception] = asyncio.Queue()

        def listen(event: Event | Exception) -> None:
            with suppress(RuntimeError):  # The event loop has been closed.
                loop.call_soon_threadsafe(events.put_nowait, event)

        self.add(generation, listen)
        try:
            while isinstance(event := await events.get(), Event):
                yield event
                if event.kind == "done":
                    return
            raise event
        finally:
            self.remove(generation)

    def _run(self) -> None:
        while self._step():
            self._turns.give_way()

    def _step(self) -> bool:
        with self._changing:
            rows = dict(islice(self._listeners.items(), self._runtime.parallel))
            self._running = bool(rows)
            if not self._running:
                return False
        rows = self._without_resting(rows)
        try:
            with self._turns:
                self._turns.check_open()
                outcomes = self._timed_step(list(rows))
        except Exception as error:
            outcomes = [error] * len(rows)
        for (generation, listener), outcome in zip(rows.items(), outcomes, strict=True):
            if isinstance(outcome, Exception):
                self.remove(generation)
                listener(outcome)
                continue
            if outcome and outcome[-1].kind == "done":
                self.remove(generation)
            for event in outcome:
                listener(event)
        return True

    def _without_resting(self, rows: dict[Job, Listener]) -> dict[Job, Listener]:
        now = time.monotonic()
        awake = {row: to for row, to in rows.items() if self._rests_until.get(row, 0) <= now}
        # In a full cache, a resting request would lose its place, and have to start again.
        if not awake or sum(len(row.history) for row in rows) > self._runtime.context:
            return rows
        for row in rows.keys() - awake.keys():
            row.wait()
        return awake

    def _timed_step(self, rows: list[Job]) -> list[list[Event] | Exception]:
        costs: defaultdict[Job, float] = defaultdict(float)
        started = time.thread_time()
        outcomes = step(self._runtime, rows, costs)
        shared = time.thread_time() - started - sum(costs.values())
        # A step is costly beside the model's own batch and the cheapest request's work.
        usual = shared + 2 * min(costs.values()) * (len(rows) > 1)
        with self._changing:
            for row, cost in costs.items():
                if cost > max(usual, _CHEAP_STEP_SECONDS) and row in self._listeners:
                    self._rests_until[row] = time.monotonic() + _REST_FACTOR * cost
        return outcomes


def _settle(future: Future[Reply], event: Event | Exception) -> None:
    if isinstance(event, Exception):
        future.set_exception(event)
    elif event.reply is not None:
        future.set_result(event.reply)
