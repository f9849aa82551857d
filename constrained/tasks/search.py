"""Scoring whole labels with few passes of the model.

The labels form a tree of tokens, in which a common prefix is evaluated once. The search always
extends the prefix that holds the most probability, and stops when no open prefix could change the
result by much. An open prefix shares its probability evenly among the labels that start with it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..masks import Scores
from ..vocabulary import Vocabulary

Weights = NDArray[np.float64]
"""One number for each label."""

_Piece = tuple[bytes, bool]
"""The next bytes of some labels, and whether their case matters."""

_NEGLIGIBLE = 0.03
"""A prefix stays open if it holds less than this share of the result."""
_MOST_PASSES = 256
_FLOOR = 1e-30
_ENDINGS = (b"\n", b"\r", b".", b",", b";", b"<")
"""A label counts as whole before an end token, or before a token that starts with one of these."""


@dataclass(eq=False)
class _Prefix:
    tokens: tuple[int, ...]
    size: int
    """How many bytes of its labels the tokens spell."""
    labels: list[int]
    probability: float


class LabelSearch:
    """Finds the probability of each label as the whole of a model's answer.

    Until `path` is None, give `extend` the model's scores after the tokens of `path`. Spellings
    that differ only in leading whitespace, or in the case of ASCII letters, count as one label,
    unless only its case tells it from another label.
    """

    def __init__(
        self, names: Sequence[bytes], vocabulary: Vocabulary, weigh: Callable[[Weights], Weights]
    ):
        """`weigh` turns the model's probabilities into the result, which must sum to 1."""
        folded = Counter(name.lower() for name in names)
        self._keeps_case = [folded[name.lower()] > 1 for name in names]
        self._names = names
        self._vocabulary = vocabulary
        self._weigh = weigh
        self._whole = np.zeros(len(names))
        self._next: _Prefix | None = _Prefix((), 0, list(range(len(names))), 1.0)
        self._open: list[_Prefix] = []
        self._passes = 0

    @property
    def path(self) -> tuple[int, ...] | None:
        """The tokens after which the search needs scores, or None when it is over."""
        return self._next.tokens if self._next else None

    def rest(self) -> bytes:
        """Return the bytes that follow `path`, if only one label starts with it."""
        if self._next is None or len(self._next.labels) > 1:
            return b""
        return self._names[self._next.labels[0]][self._next.size :]

    def next_tokens(self) -> list[int]:
        """Return the tokens that go on with a label after `path`."""
        followers = self._followers(self._next) if self._next else {}
        return [token for tokens, _ in followers.values() for token in tokens]

    def extend(self, scores: Scores) -> None:
        """Take in the model's scores after `path`, and choose the next path."""
        prefix, chances = self._next, token_probabilities(scores, len(self._vocabulary))
        assert prefix is not None
        followers = self._followers(prefix)
        onward: list[int] = []
        for (piece, _), (tokens, labels) in followers.items():
            best = tokens[int(chances[tokens].argmax())]
            probability = prefix.probability * float(chances[tokens].sum())
            size = prefix.size + len(piece)
            self._open.append(_Prefix((*prefix.tokens, best), size, labels, probability))
            onward += tokens
        if ended := [at for at in prefix.labels if len(self._names[at]) == prefix.size]:
            endings = np.setdiff1d(self._vocabulary.table(_ending_tokens), onward)
            self._whole[ended] += prefix.probability * float(chances[endings].sum())
        self._passes += 1
        self._next = self._take_weightiest() if self._passes < _MOST_PASSES else None

    def probabilities(self) -> Weights:
        """Return the result so far."""
        return self._weigh(self.estimates())

    def estimates(self) -> Weights:
        """Return the model's own probability of each label, which is not normalised."""
        estimates = self._whole + _FLOOR
        for prefix in self._open:
            estimates[prefix.labels] += prefix.probability / len(prefix.labels)
        return estimates

    def _followers(self, prefix: _Prefix) -> dict[_Piece, tuple[list[int], list[int]]]:
        """Map each piece that can follow `prefix` to its tokens, and to the labels it leads to."""
        known = self._vocabulary.table(_tokens_by_lower_case)
        found: dict[_Piece, tuple[list[int], list[int]]] = {}
        for label in prefix.labels:
            rest = self._names[label][prefix.size :][: self._vocabulary.longest]
            is_exact = self._keeps_case[label]
            rest = rest if is_exact else rest.lower()
            for piece in (rest[:end] for end in range(1, len(rest) + 1)):
                if (piece, is_exact) in found:
                    found[piece, is_exact][1].append(label)
                    continue
                forms = [piece] if prefix.size else [piece, b" " + piece, b"\n" + piece]
                tokens = [
                    token
                    for form in forms
                    for token in known.get(form.lower(), ())
                    if not is_exact or self._vocabulary.tokens[token] == form
                ]
                if tokens:
                    found[piece, is_exact] = tokens, [label]
        return found

    def _take_weightiest(self) -> _Prefix | None:
        estimates = self.estimates()
        worth = self._weigh(estimates) / estimates
        shares = [prefix.probability * worth[prefix.labels].mean() for prefix in self._open]
        if max(shares, default=0) < _NEGLIGIBLE:
            return None
        return self._open.pop(int(np.argmax(shares)))


def token_probabilities(scores: Scores, size: int) -> Weights:
    """Return the softmax of a row of scores, for each of the `size` tokens of a vocabulary."""
    row = np.full(size, -np.inf)
    row[: len(scores)] = scores[:size]
    row = np.nan_to_num(row, nan=-1e30, neginf=-1e30, posinf=1e30)
    weights: Weights = np.exp(row - row.max())
    weights /= weights.sum()
    return weights


def _tokens_by_lower_case(vocabulary: Vocabulary) -> dict[bytes, list[int]]:
    found = defaultdict(list)
    for token, data in enumerate(vocabulary.tokens):
        if token not in vocabulary.special_ids and token not in vocabulary.eos_ids:
            found[data.lower()].append(token)
    return dict(found)


def _ending_tokens(vocabulary: Vocabulary) -> NDArray[np.intp]:
    marks = (token for mark in _ENDINGS for token in vocabulary.starting_with(mark))
    return np.array(sorted({*marks, *vocabulary.eos_ids, *vocabulary.special_ids}), np.intp)
