"""Many requests at once: one thread decodes them together, while there are any."""

from __future__ import annotations

import threading
from collections.abc import Callable
from itertools import islice

from ..errors import ModelError
from ..reply import Event
from ..runtimes.protocol import Runtime
from .loop import Generation, step

Listener = Callable[[Event | Exception], None]
"""Gets a request's events, up to `"done"` or an error. It is called from the batch's thread."""


class Turns:
    """A reentrant lock on a runtime, at which a busy holder can let those who wait go first."""

    def __init__(self) -> None:
        self.closed = False
        self._lock = threading.RLock()
        self._door = threading.Lock()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            with self._door:
                self._lock.acquire()

    def __exit__(self, *_: object) -> None:
        self._lock.release()

    def give_way(self) -> None:
        with self._door:
            pass

    def check_open(self) -> None:
        if self.closed:
            raise ModelError("the model is closed")


class Batch:
    """Requests join and leave between steps. Those past the runtime's `parallel` wait in order."""

    def __init__(self, runtime: Runtime, turns: Turns):
        self._runtime = runtime
        self._turns = turns
        self._listeners: dict[Generation, Listener] = {}
        self._changing = threading.Lock()
        self._running = False

    def add(self, generation: Generation, listener: Listener) -> None:
        with self._changing:
            self._listeners[generation] = listener
            if not self._running:
                self._running = True
                threading.Thread(target=self._run, name="constrained-batch").start()

    def remove(self, generation: Generation) -> None:
        """Stop `generation`, if it is still going."""
        with self._changing:
            self._listeners.pop(generation, None)

    def _run(self) -> None:
        while self._step():
            self._turns.give_way()

    def _step(self) -> bool:
        with self._changing:
            rows = dict(islice(self._listeners.items(), self._runtime.parallel))
            self._running = bool(rows)
            if not self._running:
                return False
        try:
            with self._turns:
                self._turns.check_open()
                outcomes = step(self._runtime, list(rows))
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
