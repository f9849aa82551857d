"""The time to advance 256 rows of one schema by a token each, and to fill their bitmask.

Each engine runs on one thread, through the calls that a batching host such as vLLM makes. The rows
stand at 16 different places of the schema's valid instances, and the schema is new to each engine.
"""

from __future__ import annotations

import json
import time
from importlib.util import find_spec

import llguidance
import llguidance.numpy
import numpy as np

from constrained import FAMILIES, Vocabulary
from constrained.engine.cursor import Cursor
from constrained.engine.setup import Setup
from constrained.options import Settings
from constrained.runtimes.vllm.grammar import RequestGrammar

from . import data, peers, steps

ROWS, _PLACES, _STEPS = 256, 16, 24


class Ours:
    name = "constrained"

    def __init__(self, name: str):
        source = data.vocabulary(name)
        self._vocabulary = Vocabulary(source.tokens, source.eos_ids, source.special_ids)

    def start(self, schema):
        setup = Setup(self._vocabulary, schema, FAMILIES["none"], Settings(max_tokens=steps.CAP))
        return [RequestGrammar(Cursor(setup, ""), len(self._vocabulary)) for _ in range(ROWS)]

    def accept(self, rows, tokens):
        return all(row.accept_tokens("", [token]) for row, token in zip(rows, tokens, strict=True))

    def fill(self, rows, bitmask):
        for at, row in enumerate(rows):
            row.fill_bitmask(bitmask, at)


class Guidance:
    name = "llguidance"

    def __init__(self, name: str):
        self._engine, self._executor = peers.Guidance(name), llguidance.LLExecutor(num_threads=1)

    def start(self, schema):
        first = self._engine.matcher(schema)
        return [first.deep_copy() for _ in range(ROWS)]

    def accept(self, rows, tokens):
        return all(self._executor.consume_token_par(list(zip(rows, tokens, strict=True))))

    def fill(self, rows, bitmask):
        places = list(zip(rows, range(ROWS), strict=True))
        llguidance.numpy.fill_next_token_bitmask_par(self._executor, places, bitmask)


class XGrammar:
    name = "XGrammar"

    def __init__(self, name: str):
        import xgrammar

        self._compiler = peers.xgrammar_compiler(data.vocabulary(name))
        self._batch = xgrammar.BatchGrammarMatcher(max_threads=1)

    def start(self, schema):
        import xgrammar

        grammar = self._compiler.compile_json_schema(json.dumps(schema), strict_mode=False)
        return [xgrammar.GrammarMatcher(grammar) for _ in range(ROWS)]

    def accept(self, rows, tokens):
        return all(self._batch.batch_accept_token(rows, tokens))

    def fill(self, rows, bitmask):
        import torch

        self._batch.batch_fill_next_token_bitmask(rows, torch.from_numpy(bitmask))


def replay(engine, schema, texts: list[list[int]], bitmask) -> list[float] | None:
    """Return the microseconds of each step of the batch, or None if the engine refuses a row."""
    try:
        rows = engine.start(schema)
    except (ValueError, RuntimeError, TypeError):
        return None
    for count in range(_PLACES):  # Each row goes to its place before the clock starts.
        moving = [at for at in range(ROWS) if at % _PLACES >= count]
        if not engine.accept([rows[at] for at in moving], [texts[at][count] for at in moving]):
            return None
    engine.fill(rows, bitmask)
    times = []
    for count in range(1, _STEPS + 1):
        tokens = [text[at % _PLACES + count] for at, text in enumerate(texts)]
        start = time.process_time_ns()
        if not engine.accept(rows, tokens):
            return None
        engine.fill(rows, bitmask)
        times.append((time.process_time_ns() - start) / 1000)
    return times


def measure(name: str, schemas: int, seed: int) -> dict[str, list[float]]:
    """Return the steps of each engine, on the first `schemas` of a sample that all allow."""
    engines = [Ours(name), Guidance(name), *([XGrammar(name)] if find_spec("xgrammar") else [])]
    bitmask = np.zeros((ROWS, -(-len(data.vocabulary(name)) // 32)), dtype=np.int32)
    found: list[list[list[float]]] = []
    for row in data.maskbench(20 * schemas, seed):
        valid = [ids.tolist() for ids in steps.instances(name, row) if len(ids) > _PLACES + _STEPS]
        # XGrammar may take minutes to compile a large schema.
        if not valid or len(json.dumps(row["schema"])) > 4000:
            continue
        texts = [valid[at // _PLACES % len(valid)] for at in range(ROWS)]
        runs = [replay(engine, row["schema"], texts, bitmask) for engine in engines]
        if all(runs):
            found.append(runs)
        if len(found) > schemas:
            break
    # The first schema has paid for each engine's tables of the vocabulary.
    return {it.name: [t for runs in found[1:] for t in runs[at]] for at, it in enumerate(engines)}
