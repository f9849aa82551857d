"""What the model's raw scores say at one step: its first choice, and each token's probability."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..masks import Mask, Scores
from ..vocabulary import Vocabulary

_SAFE_SCORES = -10, 70
"""With the top score in this range, float32 holds the exponentials without a pass to shift them."""


class TokenChoice(NamedTuple):
    """How likely the sampled token was before masking, and what the model would have written."""

    probability: float
    wanted: bytes | None
    """The bytes of the model's first choice, if the mask removed that token."""
    wanted_probability: float


class TokenProbabilities:
    """The softmax of one step's raw scores, kept until the sampled token is known."""

    def __init__(self, scores: Scores, top: int, mask: Mask, tokens: Sequence[bytes]):
        row = scores[: len(tokens)].astype(np.float32, copy=False)
        if not math.isfinite(row.item(top)):
            row = np.nan_to_num(row, nan=-np.inf)
            top = int(row.argmax())
        self._top = top
        self._wanted = None if top in mask else tokens[top]
        if _SAFE_SCORES[0] < row.item(top) < _SAFE_SCORES[1]:
            self._weights = np.exp(row)
        else:
            with np.errstate(over="ignore"):
                self._weights = np.exp(row - row[top])

    def choice(self, token: int) -> TokenChoice:
        """Return the probability of the sampled `token`, and the masked first choice, if any."""
        weights = self._weights
        weight = weights.item(token) if 0 <= token < len(weights) else 0
        total = float(np.einsum("i->", weights))  # It takes half the time of `sum`.
        return TokenChoice(weight / total, self._wanted, weights.item(self._top) / total)


def best_score(scores: Scores, mask: Mask) -> float:
    """Return the highest score of a token in `mask`, or minus infinity if it has none."""
    if not mask.sparse:
        if (first := int(scores.argmax())) in mask:
            return float(scores[first])
        return float(np.max(scores, where=mask.flags(len(scores)), initial=-np.inf))
    kept = scores[mask.ids if len(scores) >= mask.size else mask.ids[mask.ids < len(scores)]]
    return float(kept[kept.argmax()]) if len(kept) else -np.inf


def wants_other_text(scores: Scores, top: int, mask: Mask, vocabulary: Vocabulary) -> bool:
    """Return whether the model's first choice, `top`, is masked and is more than whitespace."""
    if top in mask or vocabulary.tokens[top].isspace():
        return False
    return bool(scores.item(top) > best_score(scores, mask))


def ranks_end_first(scores: Scores, vocabulary: Vocabulary) -> bool:
    """Return whether an end token scores higher than every other token."""
    ends = [scores.item(token) for token in vocabulary.eos_ids if token < len(scores)]
    best = max(ends or [0])
    # A few common tokens nearly always settle it, without a pass over the vocabulary.
    if scores.item(scores[:1024].argmax()) > best:
        return False
    rivals = scores[: len(vocabulary)] >= best
    return vocabulary.eos_ids.issuperset(np.flatnonzero(rivals)[:64].tolist())
