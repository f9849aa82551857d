"""Recording the log-probability of each token of an answer, for the keyword `logprobs`."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from ..engine.steps import Step
from ..errors import OptionError
from ..masks import Scores
from ..reply import Event, TokenLogprob
from ..runtimes.sampler import log_softmax
from ..vocabulary import Vocabulary

MOST_ALTERNATIVES = 20

_IMPOSSIBLE = -9999.0
"""What OpenAI reports for a probability of 0, since JSON has no infinity."""


class LogprobRecorder:
    """Follows one reply, and hands out each token of its answer with the text that it wrote."""

    def __init__(self, vocabulary: Vocabulary, alternatives: object):
        if type(alternatives) is not int or not 0 <= alternatives <= MOST_ALTERNATIVES:
            raise OptionError(
                "logprobs is the number of alternatives to give for each token: a whole number "
                f"from 0 to {MOST_ALTERNATIVES}, not {alternatives!r}"
            )
        self._vocabulary, self.alternatives = vocabulary, alternatives
        self._row, self._floor = np.zeros(0, np.float32), _IMPOSSIBLE
        # The latest tokens, whose text may yet turn out to be a marker.
        self._undecided: list[TokenLogprob] = []
        # The answer's tokens that no event has had yet, each with its offset in the answer.
        self._waiting: deque[tuple[int, TokenLogprob]] = deque()
        self._sent: list[TokenLogprob] = []
        self._answer_bytes = self._sent_bytes = 0

    def observe(self, scores: Scores, *, is_partial: bool) -> None:
        """Keep the next token's `scores`, before penalties and the mask change them.

        In a row that `is_partial`, the lowest score fills in for the tokens that are not known.
        """
        self._row = np.maximum(log_softmax(scores[: len(self._vocabulary)]), _IMPOSSIBLE)
        self._floor = float(self._row.min()) if is_partial else _IMPOSSIBLE

    def record(self, step: Step) -> None:
        """Note the token that was drawn from the observed scores, and that led to `step`."""
        # Nothing has been observed for a header that the second of two passes appends.
        if len(self._row) and step.token not in self._vocabulary.eos_ids:
            top = tuple(map(self._scored, self._best()))
            self._undecided.append(replace(self._scored(step.token), top=top))
            self._settle(step.content.size, len(step.scan.held) + len(step.terminator or b""))
        self._row = self._row[:0]

    def annotate(self, events: list[Event]) -> list[Event]:
        """Return `events` with the `logprobs` of each piece of the answer, and of the reply."""
        if events and (reply := events[-1].reply):
            self._settle(len(reply.content.encode()), 0)
        return list(map(self._annotated, events))

    def _best(self) -> list[int]:
        row, count = self._row, min(self.alternatives, len(self._row))
        best = np.argpartition(row, -count)[-count:].tolist() if count else []
        return sorted((token for token in best if row[token] > self._floor), key=lambda t: -row[t])

    def _scored(self, token: int) -> TokenLogprob:
        return TokenLogprob(token, self._vocabulary.tokens[token], float(self._row[token]))

    def _settle(self, answer_bytes: int, trailing: int) -> None:
        """Find which tokens wrote the new end of the answer, which `trailing` bytes follow."""
        start = answer_bytes + trailing - sum(len(token.data) for token in self._undecided)
        undecided = []
        for token in self._undecided:
            end = start + len(token.data)
            if max(start, self._answer_bytes) < min(end, answer_bytes):
                self._waiting.append((start, token))
            elif end > answer_bytes:
                undecided.append(token)
            start = end
        self._undecided, self._answer_bytes = undecided, max(answer_bytes, self._answer_bytes)

    def _annotated(self, event: Event) -> Event:
        if event.reply is not None:
            return Event("done", reply=replace(event.reply, logprobs=self._sent))
        if event.kind != "content":
            return event
        self._sent_bytes += len(event.text.encode())
        tokens = []
        while self._waiting and self._waiting[0][0] < self._sent_bytes:
            tokens.append(self._waiting.popleft()[1])
        self._sent += tokens
        return replace(event, logprobs=tuple(tokens))
