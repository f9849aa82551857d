"""One request to a server. It follows the server's draft, and asks again after a correction."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import OptionError, warn
from ...masks import Mask, Scores
from ..protocol import Proposal, Sampling
from .client import retrying
from .drafts import Draft, Prediction
from .server import Query, Server

_UNLISTED = -100.0
"""The score of a token that the server did not report. It is too low ever to be preferred."""


class _Row(NamedTuple):
    """The scores after `history`, made from a list of the server's `listed` best tokens."""

    history: list[int]
    listed: int
    scores: Scores


class ServerSession:
    """The `RemoteSession` of every kind of server."""

    def __init__(self, server: Server, prompt: Query, sampling: Sampling):
        self.prompt_ids = prompt.ids
        self.warnings: list[str] = []
        self._server = server
        self._prompt = prompt
        self._sampling = sampling
        self._draft: Draft | None = None
        self._row: _Row | None = None

    def propose(self, history: Sequence[int], limit: int | None, scored: bool) -> Proposal | None:
        if self._sampling.logits_processors:  # They must see the scores before a token is drawn.
            return None
        ids = list(history)
        prediction = retrying(lambda: self._drafted(ids) or self._draft_again(ids, limit, scored))
        if prediction is None:
            return None
        if scored and prediction.logprob is None:
            self._warn("gave no probability for some tokens, so confidence may be too high")
        return Proposal(prediction.token, self._spread(prediction))

    def scores(self, history: Sequence[int]) -> Scores:
        if self._row is None or self._row.history != history:
            self._row = retrying(lambda: self._score(list(history), 0))
        return self._row.scores.copy()

    def scores_among(self, history: Sequence[int], mask: Mask) -> Scores:
        scores, vocabulary = self.scores(history), self._server.vocabulary
        allowed = mask.allowed()
        if len(allowed) == 1 or vocabulary.eos_ids.issuperset(allowed[:64].tolist()):
            return scores
        while scores[allowed].max() == _UNLISTED:
            assert self._row is not None
            if (listed := self._row.listed) >= self._server.list_sizes[-1]:
                self._warn_if_blind(allowed.tolist())
                break
            self._row = retrying(lambda: self._score(list(history), listed))
            scores = self._row.scores.copy()
        return scores

    def stop(self) -> None:
        if self._draft is not None:
            self._draft.close()

    def _drafted(self, history: list[int]) -> Prediction | None:
        return self._draft.after(history) if self._draft else None

    def _draft_again(
        self, history: list[int], limit: int | None, scored: bool
    ) -> Prediction | None:
        self.stop()
        query = self._server.sendable(self._prompt._replace(ids=history))
        written = len(query.ids) - len(self.prompt_ids)
        room = self._server.context - len(query.ids)
        sampling = self._sampling
        if sampling.seed is not None:
            # With the same seed, every draft would start on the same random numbers.
            seed = np.random.SeedSequence([sampling.seed, written]).generate_state(1)[0]
            sampling = replace(sampling, seed=int(seed) >> 1)
        count = max(room if limit is None else min(limit - written, room), 1)
        self._draft = self._server.draft(query, sampling, count, scored)
        return self._draft.after(history)

    def _score(self, history: list[int], too_few: int) -> _Row:
        """Build the row from a list of more than `too_few` tokens. The draft may have one."""
        drafted = self._drafted(history)
        top = dict(drafted.top) if drafted else {}
        if (listed := len(top)) <= too_few:
            self.stop()
            listed = next(size for size in self._server.list_sizes if size > too_few)
            top = self._server.top(self._prompt._replace(ids=history), listed)
        if drafted and drafted.logprob is not None:
            top.setdefault(drafted.token, drafted.logprob)
        scores = np.full(len(self._server.vocabulary), _UNLISTED, np.float32)
        scores[list(top)] = np.maximum(list(top.values()), _UNLISTED + 1)
        for processor in self._sampling.logits_processors:
            edited = processor(np.array(history, dtype=np.intc), scores)
            if np.shape(edited) != scores.shape:
                raise OptionError("a logits processor must return the scores, in the same shape")
            scores[:] = edited
        return _Row(history, listed, scores)

    def _spread(self, prediction: Prediction) -> Scores:
        """Return a row whose softmax gives each reported token its true probability."""
        known = {prediction.token: prediction.logprob or 0.0, **prediction.top}
        size = len(self._server.vocabulary)
        rest = max(1 - sum(map(math.exp, known.values())), 1e-9) / max(size - len(known), 1)
        scores = np.full(size, min(math.log(rest), max(known.values()) - 1), np.float32)
        scores[list(known)] = list(known.values())
        return scores

    def _warn_if_blind(self, allowed: list[int]) -> None:
        """Warn unless the `allowed` tokens are only different ways to begin the same text."""
        tokens = self._server.vocabulary.tokens
        if len({tokens[token].lstrip()[:1] for token in allowed} - {b""}) > 1:
            self._warn(
                f"reports only its {self._server.list_sizes[-1]} best tokens, and the format "
                "allowed none of them, so part of the answer was chosen without the model"
            )

    def _warn(self, problem: str) -> None:
        if (text := f"{self._server.program} {problem}") not in self.warnings:
            self.warnings.append(warn(text))
