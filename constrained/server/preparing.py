"""Preparing requests on threads, so that a costly one is slowed or stopped and holds no other."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from ..checkpoints import checkpoints
from ..errors import ModelError, OptionError, TemplateError, collect_warnings, warn
from ..model import Model
from ..model.batching import Prepared
from .fields import Ask, Body

_CHEAP_SECONDS = 0.02
"""A request that has used more CPU time than this to be prepared is a costly one."""
_SLICE_SECONDS = 0.002
_MOST_SLOWDOWN = 20
"""A slice that lasts longer than this many times its CPU time was waiting for the model."""
_COSTLY_SHARE = 0.5
"""The part of the time that all costly requests get together, while others are being served."""


def prepare(model: Model, ask: Ask, index: int = 0) -> Prepared:
    """Prepare the reply at `index`, with the nearest `reasoning_effort` that the template knows."""
    options = ask.options_of(index)
    with collect_warnings():
        try:
            return _prepare(model, ask, index, options)
        except TemplateError as error:
            refusal = error
        for nearer in _with_other_efforts(options):
            try:
                return _prepare(model, ask, index, nearer)
            except TemplateError:
                continue
        raise refusal


def _prepare(model: Model, ask: Ask, index: int, options: Body) -> Prepared:
    try:
        return model.prepare(ask.input_of(index), ask.format, **options)
    except ModelError as error:
        parts = (part for message in ask.messages for part in message.get("content", ()))
        if not model.closed and any(part["type"] == "image" for part in parts):
            raise OptionError(str(error)) from error  # The request is at fault, not the model.
        raise


def _with_other_efforts(options: Body) -> Iterator[Body]:
    variables = dict(options.get("template_options") or {})
    if (effort := variables.pop("reasoning_effort", None)) is None:
        return
    warn(f"the chat template does not know the reasoning_effort {effort!r:.60}")
    if effort in ("xhigh", "max"):
        yield {**options, "template_options": {**variables, "reasoning_effort": "high"}}
    yield {**options, "template_options": variables}


class Workers:
    """The threads that prepare one server's requests. Each request has one, so none waits.

    Python runs one thread at a time, so a long compile takes its time from every other request.
    The costly ones therefore sleep at their checkpoints while there are others to serve.
    """

    def __init__(self, model: Model, most: int):
        self.requests = 0
        """How many requests the server has accepted and not finished."""
        self.costly: set[_Meter] = set()
        self._model = model
        self._pool = ThreadPoolExecutor(most, "constrained-prepare")

    async def prepare(self, ask: Ask, seconds: float) -> list[Prepared]:
        """Prepare each reply of `ask`. The work stops after `seconds`, or on cancellation."""
        meter = _Meter(self, seconds)
        try:
            return await asyncio.wrap_future(self._pool.submit(self._run, ask, meter))
        finally:
            meter.abandoned.set()

    def _run(self, ask: Ask, meter: _Meter) -> list[Prepared]:
        try:
            with checkpoints(meter.check):
                meter.start()
                return [prepare(self._model, ask, index) for index in range(ask.count)]
        except _Stopped:
            limit = f"the limit of {meter.limit} seconds"
            raise OptionError(f"compiling the format and tools passed {limit}") from None
        finally:
            self.costly.discard(meter)


class _Stopped(BaseException):
    """Ends a compile. It is no `Exception`, so that no handler on the way takes it for its own."""


class _Meter:
    """Counts the time of one request's compile. A wait for the model is not counted."""

    def __init__(self, workers: Workers, limit: float):
        self.abandoned = threading.Event()
        self._workers, self.limit = workers, limit
        self._cpu_at_start = self._cpu = self._clock = self._spent = 0.0

    def start(self) -> None:
        self._cpu_at_start = self._cpu = time.thread_time()
        self._clock = time.monotonic()
        self._stop_if_due()

    def check(self) -> None:
        """Count the slice of work that has just ended, and sleep if the request is costly."""
        cpu, workers = time.thread_time(), self._workers
        if cpu - self._cpu < _SLICE_SECONDS:
            return
        seconds = min(time.monotonic() - self._clock, (cpu - self._cpu) * _MOST_SLOWDOWN)
        self._spent += seconds
        if cpu - self._cpu_at_start > _CHEAP_SECONDS:
            workers.costly.add(self)
            if workers.requests > (sharers := len(workers.costly)):
                pause = min(seconds * (sharers / _COSTLY_SHARE - 1), self.limit - self._spent)
                self.abandoned.wait(max(pause, 0))
                self._spent += max(pause, 0)
        self._cpu, self._clock = cpu, time.monotonic()
        self._stop_if_due()

    def _stop_if_due(self) -> None:
        if self.abandoned.is_set() or self._spent >= self.limit:
            raise _Stopped
