"""The cost of one step, with valid MaskBench instances fed in token by token.

Every engine sees each instance right after the others, so that all meet the same machine.
"""

from __future__ import annotations

import gc
import json
import multiprocessing
import signal
import time
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import cache

import numpy as np
from tqdm import tqdm

from constrained import Processor, Vocabulary
from constrained.engine.lookahead import make_masks
from constrained.formats.compile import compile_format
from constrained.options import Settings

from . import data
from .peers import GlrMask, Guidance, Outlines, XGrammar

CAP = 4096
"""A usual `max_tokens`. The guard that ends an answer in time is at work under it."""
OURS = "constrained, new schema"
AGAIN = "constrained, schema seen before"
REPEATED = "constrained, same reply again"
CONFIDENT = "constrained, same reply again with `confidence`"
AHEAD = "constrained, new schema, masks made ahead"
REFUSED = "constrained, new schemas that llguidance refuses"
PEERS = {peer.name: peer for peer in (GlrMask, XGrammar, Outlines)}
"""Beside llguidance. They take long to compile, so they get a smaller sample."""
_COMPILE_SECONDS = 4
_MOST_TOKENS = 300


@dataclass
class Timings:
    """Microseconds of CPU time."""

    first_masks: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)

    def add(self, first_mask: float, *steps: float) -> None:
        self.first_masks.append(first_mask)
        self.steps += steps


class Ours:
    """Our processor, on a vocabulary that has not seen any schema yet."""

    def __init__(self, vocabulary: str):
        source = data.vocabulary(vocabulary)
        self._vocabulary = Vocabulary(source.tokens, source.eos_ids, source.special_ids)
        self._confidence = False

    def with_confidence(self) -> Ours:
        twin = copy(self)
        twin._confidence = True
        return twin

    def look_ahead(self, schema) -> None:
        """Do now, off the clock, what a thread does while the model reads its prompt or thinks."""
        make_masks(compile_format(schema, self._vocabulary, Settings()))

    def stepper(self, schema):
        return Processor(self._vocabulary, schema, max_tokens=CAP, confidence=self._confidence)


@cache
def _noise(size: int) -> np.ndarray:
    return 2.5 * np.random.default_rng(0).standard_normal((4, size), dtype=np.float32)


def model_scores(scores: np.ndarray, token: int) -> None:
    """Fill `scores` as a model does that is fairly sure of `token`: a wide tail, and one peak."""
    rows = _noise(len(scores))
    np.copyto(scores, rows[token % len(rows)])
    scores[token] = 18


def replay(engine, schema, ids: np.ndarray, size: int) -> list[float] | None:
    """Return the time to the first mask and then of each step, or None if `ids` are not allowed."""
    scores = np.empty(size, dtype=np.float32)
    clock, times = time.process_time_ns, []  # An engine may compile on other threads.
    model_scores(scores, ids[0])
    start = clock()
    try:
        step = engine.stepper(schema)
    except (ValueError, RuntimeError, TypeError):  # Between them, the engines raise all three.
        return None
    for count, token in enumerate(ids):
        history = ids[:count]
        if count:
            model_scores(scores, token)
            clock = time.thread_time_ns
            start = clock()
        masked = step(history, scores)
        times.append((clock() - start) / 1000)
        if masked.reshape(-1)[token] == -np.inf:
            return None
    return times


def replay_apart(engine, schema, ids: np.ndarray, size: int) -> list[float] | None:
    """Run `replay` in a child process, which is ended if the engine takes too long."""
    forking = multiprocessing.get_context("fork")
    results, sender = forking.Pipe(duplex=False)

    def work() -> None:
        replay(engine, {"type": "null"}, ids[:1], size)  # A child's first touch of memory is slow.
        signal.setitimer(signal.ITIMER_PROF, _COMPILE_SECONDS)
        sender.send(replay(engine, schema, ids, size))

    child = forking.Process(target=work)
    child.start()
    sender.close()
    try:
        return results.recv()
    except EOFError:
        return None
    finally:
        child.join()


def warm(engine, name: str) -> None:
    """Let `engine` build the tables that it keeps for a vocabulary."""
    schema = {"type": "object", "properties": {"a": {"type": "string"}}}
    ids = np.array(data.encode(name, '{"a": "b", "c": [1, {"d": null}]}'))
    replay(engine, schema, ids, len(data.vocabulary(name)))


def instances(name: str, row: dict) -> list[np.ndarray]:
    """Return the ids of each valid instance in a `row` of MaskBench."""
    texts = (json.dumps(test["data"], ensure_ascii=False) for test in row["tests"] if test["valid"])
    return [np.array(data.encode(name, text)[:_MOST_TOKENS]) for text in texts]


def bound_steps(
    name: str, schemas: int, seed: int, peers: Sequence[str] = ()
) -> dict[str, Timings]:
    """Return timings by row. All rows but `REFUSED` are of the schemas that every engine allows."""
    size = len(data.vocabulary(name))
    ours, guidance = Ours(name), Guidance(name)
    slow = [PEERS[peer](name) for peer in peers]
    for engine in (ours, guidance, *slow):
        warm(engine, name)
    timings: dict[str, Timings] = {}
    rows, allowed = data.maskbench(schemas, seed), []
    gc.freeze()  # Or the engine that sets off a collection pays for a pass over the corpus.
    for index, row in enumerate(tqdm(rows, name, leave=False, disable=None)):
        if not (valid := instances(name, row)):
            continue
        schema, ids = row["schema"], valid[0]
        order = [(guidance.name, guidance), (OURS, ours)][:: 1 if index % 2 else -1]
        runs = {label: replay(engine, schema, ids, size) for label, engine in order}
        if runs[OURS] and not runs[guidance.name]:
            timings.setdefault(REFUSED, Timings()).add(*runs[OURS])
        if not all(runs.values()):
            continue
        # Another instance where there is one, as a user's next request would be.
        runs[AGAIN] = replay(ours, schema, valid[-1], size) or replay(ours, schema, ids, size)
        runs[REPEATED] = replay(ours, schema, ids, size)
        runs[CONFIDENT] = replay(ours.with_confidence(), schema, ids, size)
        for engine in slow:
            if all(runs.values()):
                # GLRMask's threads would not survive a fork.
                run = replay if isinstance(engine, GlrMask) else replay_apart
                runs[engine.name] = run(engine, schema, ids, size)
        if all(runs.values()):
            allowed.append((schema, ids))
            for label, times in runs.items():
                timings.setdefault(label, Timings()).add(*times)
    # On a new vocabulary, and afterwards, so that the collector has one set of caches to walk.
    ours = Ours(name)
    warm(ours, name)
    gc.collect()
    gc.freeze()
    for schema, ids in allowed:
        ours.look_ahead(schema)
        timings.setdefault(AHEAD, Timings()).add(*replay(ours, schema, ids, size))
    return timings


def long_histories(name: str) -> dict[str, tuple[float, float]]:
    """The mean step around 1,000 and 32,000 generated tokens: held, bound, and of a new clone."""
    rng = np.random.default_rng(0)
    vocabulary = data.vocabulary(name)
    words = [t.decode() for t in vocabulary.tokens if t[:1] == b" " and t[1:].isalpha()][:5000]

    def prose(count: int) -> str:
        return "".join(rng.choice(words, count))

    rows = [{"id": index, "note": prose(12)} for index in range(2000)]
    texts = {"held": prose(33_000), "bound": "</think>" + json.dumps({"rows": rows})}
    texts["a clone's first"] = texts["bound"]
    noise = rng.standard_normal(len(vocabulary), dtype=np.float32)
    results = {}
    for kind, text in texts.items():
        ids, scores = np.array(data.encode(name, text), dtype=np.int32), noise.copy()
        processors = {
            at: Processor(vocabulary, "json", profile="think", prompt="<think>", max_tokens=65_536)
            for at in (1000, 32_000)
        }
        times: dict[int, list[float]] = {at: [] for at in processors}
        for at, processor in processors.items():
            processor.observe(ids[:0])
            processor.observe(ids[: at - 301])
        gc.collect()  # Or one of these few steps may pay for a pass over the earlier tables.
        for offset in range(-300, 300):
            for at in processors:
                np.copyto(scores, noise)
                start = time.thread_time_ns()
                if "clone" in kind:
                    processors[at] = processors[at].clone()
                processors[at](ids[: at + offset], scores)
                times[at].append((time.thread_time_ns() - start) / 1000)
        results[kind] = tuple(float(np.mean(taken[50:])) for taken in times.values())
    return results
