"""One request to a server. It follows the server's draft, and asks again after a correction."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...errors import OptionError, warn
from ...masks import Mask, Scores
from ..protocol import Proposal, Sampling
from .client import retrying
from .drafts import Draft, Prediction
from .server import Query, Server

_NEVER = -100.0
"""A log-probability so low that no sampler would draw its token while there is another."""
_UNLIKELY = -40.0
"""What a logits processor sees for an unreported token. A large bias can still lift it."""
_SIDE_TOKENS = 16
_SIDE_LISTED = 20
_MANY_CORRECTED_STARTS = 2
"""After this many replies in a row began wrongly, as with a code fence, the next may do so too."""


class _TopScores(NamedTuple):
    """The scores after `history`, made from a list of the server's `listed` best tokens."""

    history: list[int]
    listed: int
    best: int | None
    scores: Scores
    unlisted: Scores
    """A flag for each token whose score is only an estimate."""


class ServerSession:
    """The `RemoteSession` of every kind of server."""

    def __init__(self, server: Server, prompt: Query, sampling: Sampling):
        self.prompt_ids = prompt.ids
        self.warnings: list[str] = []
        self._server = server
        self._prompt = prompt
        self._sampling = sampling
        self._reply_draft: Draft | None = None
        self._side_draft: Draft | None = None
        self._last: _TopScores | None = None
        self._proposed_start: int | None = None

    def propose(
        self, history: Sequence[int], limit: int | None, listed: int | None, answers_at_once: bool
    ) -> Proposal | None:
        if self._sampling.logits_processors:  # They must see the scores before a token is drawn.
            return None
        ids, asked = list(history), listed
        is_start = answers_at_once and len(ids) == len(self.prompt_ids)
        if not is_start:
            self._count_corrected_start(ids)
        elif self._server.corrected_starts >= _MANY_CORRECTED_STARTS:
            # The correction then needs no request of its own for the alternatives.
            asked = max(listed or 0, _SIDE_LISTED)
        prediction = retrying(lambda: self._predict(ids, limit, asked))
        if prediction is None:
            return None
        if is_start:
            self._proposed_start = prediction.token
        if listed is not None and prediction.logprob is None:
            self._warn("gave no probability for some tokens, so confidence may be too high")
        known = {prediction.token: prediction.logprob or 0.0, **prediction.top}
        size = len(self._server.vocabulary)
        return Proposal(prediction.token, _as_scores(known, size, _fair_share(known, size)))

    def scores(self, history: Sequence[int]) -> Scores:
        return self._top_scores(list(history)).scores.copy()

    def scores_among(self, history: Sequence[int], mask: Mask) -> Scores:
        top, allowed = self._top_scores(list(history)), mask.allowed()
        ends = self._server.vocabulary.eos_ids
        is_choice = len(allowed) > 1 and not ends.issuperset(allowed[: len(ends) + 1].tolist())
        while is_choice and top.unlisted[allowed].all():
            if top.listed >= self._server.list_sizes[-1]:
                self._warn_if_blind(allowed.tolist())
                break
            top = self._top_scores(top.history, too_few=top.listed)
        return np.where(top.unlisted, np.float32(_NEVER), top.scores)

    def stop(self) -> None:
        for draft in filter(None, (self._reply_draft, self._side_draft)):
            self._server.cancel(draft)

    def _count_corrected_start(self, history: list[int]) -> None:
        """Update `corrected_starts`, once, by whether `history` kept the first proposed token."""
        if self._proposed_start is not None:
            server, is_kept = self._server, history[len(self.prompt_ids)] == self._proposed_start
            server.corrected_starts = 0 if is_kept else server.corrected_starts + 1
            self._proposed_start = None

    def _predict(
        self, history: list[int], limit: int | None, listed: int | None
    ) -> Prediction | None:
        if self._reply_draft and (prediction := self._reply_draft.after(history)):
            return prediction
        sampling, written = self._sampling, len(history) - len(self.prompt_ids)
        if sampling.seed is not None:
            # With the same seed, every draft would start on the same random numbers.
            seed = np.random.SeedSequence([sampling.seed, written]).generate_state(1)[0]
            sampling = replace(sampling, seed=int(seed) >> 1)
        count = self._server.context if limit is None else limit - written
        self._reply_draft = self._start_draft(history, sampling, count, listed)
        return self._reply_draft.after(history)

    def _predict_best(self, history: list[int]) -> Prediction | None:
        """Return what a draft knows of `history`. A caller that decodes greedily gets its own."""
        drafts = filter(None, (self._side_draft, self._reply_draft))
        if prediction := next(filter(None, (draft.after(history) for draft in drafts)), None):
            return prediction
        last = self._last
        if last is None or history != [*last.history, last.best]:
            return None
        self._side_draft = self._start_draft(history, Sampling(), _SIDE_TOKENS, _SIDE_LISTED)
        return self._side_draft.after(history)

    def _start_draft(
        self, history: list[int], sampling: Sampling, count: int, listed: int | None
    ) -> Draft:
        self.stop()
        query = self._server.sendable(self._prompt._replace(ids=history))
        end = min(len(history) + max(count, 1), self._server.context)
        return self._server.draft(query, sampling, max(end - len(query.ids), 1), listed)

    def _top_scores(self, history: list[int], too_few: int = 0) -> _TopScores:
        if self._last is None or self._last.history != history or self._last.listed <= too_few:
            self._last = retrying(lambda: self._score(history, too_few))
        return self._last

    def _score(self, history: list[int], too_few: int) -> _TopScores:
        """Build the row from a list of more than `too_few` tokens. The draft may have one."""
        drafted = self._predict_best(history)
        top = dict(drafted.top) if drafted else {}
        if (listed := len(top)) <= too_few:
            self.stop()
            listed = next(size for size in self._server.list_sizes if size > too_few)
            top = self._server.top(self._prompt._replace(ids=history), listed)
        if drafted and drafted.logprob is not None:
            top.setdefault(drafted.token, drafted.logprob)
        size, processors = len(self._server.vocabulary), self._sampling.logits_processors
        # After a processor has changed an estimate, it could no longer be told from a true score.
        estimate = _UNLIKELY if processors else _fair_share(top, size)
        scores = _as_scores(top, size, estimate)
        for processor in processors:
            edited = processor(np.array(history, dtype=np.intc), scores)
            if np.shape(edited) != scores.shape:
                raise OptionError("a logits processor must return the scores, in the same shape")
            scores[:] = edited
        return _TopScores(
            history,
            listed,
            max(top, key=top.__getitem__, default=None),
            scores,
            scores == np.float32(estimate),
        )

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


def _as_scores(known: Mapping[int, float], size: int, unlisted: float) -> Scores:
    scores = np.full(size, unlisted, np.float32)
    scores[list(known)] = np.maximum(list(known.values()), _NEVER + 2)
    return scores


def _fair_share(known: Mapping[int, float], size: int) -> float:
    """Return the log-probability of each other token, if they share what `known` leaves."""
    rest = max(1 - sum(map(math.exp, known.values())), 1e-9)
    share = math.log(rest / max(size - len(known), 1))
    return max(min(share, min(known.values(), default=0) - 0.01), _NEVER + 1)
