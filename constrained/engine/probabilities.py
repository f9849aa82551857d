"""What the model's raw scores say at one step: its first choice, and each token's probability."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..kernels import exponentiate, top_token
from ..masks import Mask, Scores
from ..vocabulary import Vocabulary


class TokenChoice(NamedTuple):
    """How likely the sampled token was before masking, and what the model would have written."""

    probability: float
    wanted: bytes | None
    """The bytes of the model's first choice, if the mask removed that token."""
    wanted_probability: float


class TokenProbabilities:
    """The softmax of one step's raw scores, kept until the sampled token is known."""

    def __init__(self, scores: Scores, top: int, wanted: bytes | None):
        """Take the `top` token of `scores`, whose bytes are `wanted` if the mask removed it."""
        row = scores.astype(np.float32, copy=False)
        if not math.isfinite(row.item(top)):
            row = np.nan_to_num(row, nan=float(np.finfo(np.float32).min))
        self._wanted, self._weights = wanted, np.empty(len(row), np.float32)
        self._total = exponentiate(row, self._weights, row.item(top))

    def choice(self, token: int) -> TokenChoice:
        """Return the probability of the sampled `token`, and the masked first choice, if any."""
        weight = self._weights.item(token) if 0 <= token < len(self._weights) else 0
        return TokenChoice(weight / self._total, self._wanted, 1 / self._total)


def best_score(scores: Scores, mask: Mask) -> float:
    """Return the highest score of a token in `mask`, or minus infinity if it has none."""
    if not mask.sparse:
        if (first := top_token(scores)) in mask:
            return float(scores[first])
        return float(np.max(scores, where=mask.flags(len(scores)), initial=-np.inf))
    kept = scores[mask.ids if len(scores) >= mask.size else mask.ids[mask.ids < len(scores)]]
    return float(kept[kept.argmax()]) if len(kept) else -np.inf


def wants_other_text(scores: Scores, top: int, mask: Mask, vocabulary: Vocabulary) -> bool:
    """Return whether the first choice, `top`, which `mask` bans, is more than whitespace."""
    return not vocabulary.tokens[top].isspace() and scores.item(top) > best_score(scores, mask)


def ranks_end_first(scores: Scores, vocabulary: Vocabulary) -> bool:
    """Return whether an end token scores higher than every other token."""
    ends = [scores.item(token) for token in vocabulary.eos_ids if token < len(scores)]
    best = max(ends or [0])
    # A few common tokens nearly always settle it, without a pass over the vocabulary.
    if scores.item(scores[:1024].argmax()) > best:
        return False
    rivals = scores[: len(vocabulary)] >= best
    return vocabulary.eos_ids.issuperset(np.flatnonzero(rivals)[:64].tolist())
