"""Seeded stand-ins for models that misbehave. Each gives a row of scores for a step."""

from __future__ import annotations

import numpy as np

from constrained import Vocabulary

KINDS = ("random", "whitespace", "digits", "phrase", "never closing")
_PHRASE = (b" and", b" so", b" on", b" it", b" goes")
_ROWS = 16


class Stubborn:
    """Random scores, plus a liking for the tokens of one `kind`. Only "random" likes to end."""

    def __init__(self, vocabulary: Vocabulary, kind: str):
        self.kind = kind
        size = len(vocabulary)
        self._noise = np.random.default_rng(0).standard_normal(size * _ROWS, dtype=np.float32)
        self._bias = np.array([_liking(kind, data) for data in vocabulary.tokens], dtype=np.float32)
        if kind != "random":
            self._bias[list(vocabulary.eos_ids)] = -40
        self._phrase = [vocabulary.ids_of(word)[-1] for word in _PHRASE]

    def scores(self, rng: np.random.Generator, step: int) -> np.ndarray:
        size = len(self._bias)
        start = rng.integers(size * (_ROWS - 1))
        scores = self._noise[start : start + size] + self._bias
        if self.kind == "phrase":
            scores[self._phrase[step % len(self._phrase)]] += 40
        return scores


def _liking(kind: str, data: bytes) -> float:
    match kind:
        case "whitespace":
            return 20 * data.isspace()
        case "digits":
            return 20 * data.isdigit()
        case "never closing":
            return -20 * any(byte in data for byte in b'"]}<')
    return 0
