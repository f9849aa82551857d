"""The slowest steps on new schemas over all of MaskBench, and what the garbage collector took."""

from __future__ import annotations

import gc
import time
from dataclasses import dataclass

import numpy as np
from tqdm import tqdm

from . import data, steps
from .peers import Guidance

LIMIT = 300
"""A step is listed if it takes this many of llguidance's mean step."""


@dataclass
class SlowStep:
    schema: str
    microseconds: float
    in_collector: float
    """The part that a full pass of the garbage collector took."""


class Watched:
    """An engine whose steps note the time that they spend in full passes of the collector."""

    def __init__(self, engine):
        self._engine, self._start, self._is_stepping = engine, 0, False
        self.pauses: list[float] = []
        """The microseconds in each step of the latest reply."""

    def stepper(self, schema):
        step = self._engine.stepper(schema)
        self.pauses = []

        def watched(ids, scores):
            self.pauses.append(0)
            self._is_stepping = True
            try:
                return step(ids, scores)
            finally:
                self._is_stepping = False

        return watched

    def note_collection(self, phase: str, details: dict) -> None:
        """Time a pass of the collector. This method belongs in `gc.callbacks`."""
        if phase == "start":
            self._start = time.thread_time_ns()
        elif self._is_stepping and details["generation"] == 2:
            self.pauses[-1] += (time.thread_time_ns() - self._start) / 1000


def measure(name: str) -> tuple[int, float, list[SlowStep]]:
    """Return the number of our steps, llguidance's mean step, and our steps above the limit."""
    size, ours, guidance = len(data.vocabulary(name)), Watched(steps.Ours(name)), Guidance(name)
    for engine in (ours, guidance):
        steps.warm(engine, name)
    rows, ordinary, slow, count = data.maskbench(), [], [], 0
    gc.freeze()
    gc.callbacks.append(ours.note_collection)
    for row in tqdm(rows, name, leave=False, disable=None):
        for ids in steps.instances(name, row)[:1]:
            ordinary += (steps.replay(guidance, row["schema"], ids, size) or ())[1:]
            times = (steps.replay(ours, row["schema"], ids, size) or ())[1:]
            count += len(times)
            timed = zip(times, ours.pauses[1:], strict=False)
            slow += [SlowStep(row["name"], *pair) for pair in timed if pair[0] > 1000]
    gc.callbacks.remove(ours.note_collection)
    mean = float(np.mean(ordinary))
    return count, mean, [step for step in slow if step.microseconds > LIMIT * mean]
