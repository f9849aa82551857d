"""The sampler, which draws a token from a NumPy row of scores."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..masks import Ids, Mask, Scores
from .protocol import Sampling

# Tokens this far below the best, in nats, are never drawn, so they need not be sorted.
_NEGLIGIBLE = 30.0
_LARGEST = float(np.finfo(np.float32).max)
_REPEAT_WINDOW = 64  # As in llama.cpp.


class Sampler:
    """Draws the tokens of one request, and holds its random state."""

    def __init__(self, sampling: Sampling):
        self._sampling = sampling
        self._random = np.random.default_rng(sampling.seed)

    def penalize(self, scores: Scores, generated: Sequence[int]) -> None:
        """Lower the scores of the tokens that the reply has used, in place."""
        sampling = self._sampling
        if generated and sampling.repeat_penalty != 1:
            recent, penalty = np.unique(generated[-_REPEAT_WINDOW:]), sampling.repeat_penalty
            scores[recent] *= np.where(scores[recent] > 0, 1 / penalty, penalty)
        if generated and (sampling.presence_penalty or sampling.frequency_penalty):
            used, counts = np.unique(generated, return_counts=True)
            scores[used] -= sampling.presence_penalty + sampling.frequency_penalty * counts

    def draw(self, scores: Scores, mask: Mask) -> int:
        """Draw a token that `mask` allows. `scores` may be overwritten."""
        if self._sampling.temperature == 0 and not mask.sparse:
            mask.apply(scores)
            best = int(scores.argmax())
            if np.isfinite(scores[best]):
                return best
        ids = mask.allowed()
        logits = np.nan_to_num(scores[ids], nan=-_LARGEST, neginf=-_LARGEST, posinf=_LARGEST)
        if self._sampling.temperature == 0:
            return int(ids[logits.argmax()])
        ids, gaps = self._shortlist(ids, logits.astype(np.float64) - logits.max())
        totals = np.exp(gaps / self._sampling.temperature).cumsum()
        return int(ids[totals.searchsorted(self._random.random() * totals[-1], "right")])

    def _shortlist(self, ids: Ids, gaps: NDArray[np.float64]) -> tuple[Ids, NDArray[np.float64]]:
        """Apply top-k, top-p and min-p. `gaps` holds each score minus the best score."""
        sampling = self._sampling
        kept = np.flatnonzero(gaps >= -_NEGLIGIBLE * max(sampling.temperature, 1))
        if 0 < sampling.top_k < len(kept):
            kept = kept[np.argpartition(-gaps[kept], sampling.top_k - 1)[: sampling.top_k]]
        if sampling.top_p < 1:
            kept = kept[np.argsort(-gaps[kept])]
            totals = np.exp(gaps[kept]).cumsum()
            kept = kept[: totals.searchsorted(sampling.top_p * totals[-1]) + 1]
        if sampling.min_p > 0:
            kept = kept[gaps[kept] >= np.log(sampling.min_p)]
        return ids[kept], gaps[kept]


def log_softmax(scores: Scores) -> Scores:
    """Return the log-probabilities of a row of scores. A score that is not a number is unlikely."""
    row = np.nan_to_num(scores, nan=-1e30, neginf=-1e30, posinf=1e30).astype(np.float32)
    row -= row.max()
    row -= np.log(np.exp(row).sum())
    return row
