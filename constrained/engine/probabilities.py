"""What the model's raw scores say at one step: its first choice, and each token's probability."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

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

    def __init__(self, scores: Scores, mask: Mask, tokens: Sequence[bytes]):
        row = scores[: len(tokens)].astype(np.float32, copy=False)
        if not np.isfinite(row[first := int(row.argmax())]):
            row = np.nan_to_num(row, nan=-np.inf)
            first = int(row.argmax())
        self._wanted = None if first in mask else tokens[first]
        with np.errstate(over="ignore"):
            self._weights = np.exp(row - row[first])

    def choice(self, token: int) -> TokenChoice:
        """Return the small record that a step keeps, once `token` has been sampled."""
        weight = self._weights.item(token) if 0 <= token < len(self._weights) else 0
        total = float(self._weights.sum())
        return TokenChoice(weight / total, self._wanted, 1 / total)


def best_score(scores: Scores, mask: Mask) -> float:
    """Return the highest score of a token in `mask`, or minus infinity if it has none."""
    if not mask.sparse:
        if (first := int(scores.argmax())) in mask:
            return float(scores[first])
        return float(np.max(scores, where=mask.flags(len(scores)), initial=-np.inf))
    kept = scores[mask.ids if len(scores) >= mask.size else mask.ids[mask.ids < len(scores)]]
    return float(kept[kept.argmax()]) if len(kept) else -np.inf


def wants_other_text(scores: Scores, mask: Mask, vocabulary: Vocabulary) -> bool:
    """Return whether the model's first choice is masked, and is more than whitespace."""
    row = scores[: mask.size]
    is_masked = np.maximum.reduce(row) > best_score(scores, mask)
    return bool(is_masked) and not vocabulary.tokens[row.argmax()].isspace()


def ranks_end_first(scores: Scores, vocabulary: Vocabulary) -> bool:
    """Return whether an end token scores higher than every other token."""
    ends = [scores.item(token) for token in vocabulary.eos_ids if token < len(scores)]
    best = max(ends or [0])
    # A few common tokens nearly always settle it, without a pass over the vocabulary.
    if scores.item(scores[:1024].argmax()) > best:
        return False
    rivals = scores[: len(vocabulary)] >= best
    return vocabulary.eos_ids.issuperset(np.flatnonzero(rivals)[:64].tolist())
