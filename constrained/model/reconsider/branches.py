"""Asking the model about other continuations of a reply than the one that it wrote.

Each question is a generator. It yields a history, is sent the scores that follow that history, and
returns its result. So the batch goes on decoding other requests meanwhile.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Generator, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from ...engine.cursor import Cursor
from ...engine.steps import Step
from ...errors import ModelError
from ...masks import Ids, Scores
from ...runtimes.protocol import Tokenizer
from ...runtimes.sampler import log_softmax
from ...runtimes.tokenizing import continuation

T = TypeVar("T")
Inquiry: TypeAlias = Generator[list[int], Scores, T]

_MOST_FREE_TOKENS = 64
_MOST_SEARCH_STEPS = 32
_ALTERNATIVES = 3


class Branch(NamedTuple):
    """The legal `tokens` that leave the reply at the cursor `root`."""

    root: Cursor
    tokens: list[int]


class Branches:
    """The branches of a reply that has reached `cursor`. None starts before the step `settled`."""

    def __init__(self, tokenizer: Tokenizer, history: Sequence[int], cursor: Cursor, settled: Step):
        self._tokenizer, self._vocabulary = tokenizer, tokenizer.vocabulary
        self._history, self._cursor, self._settled = list(history), cursor.fork(), settled

    def history_at(self, step: Step) -> list[int]:
        """Return the prompt and the tokens that led to `step`, an earlier step of the reply."""
        return self._history[: len(self._history) - (self._cursor.step.count - step.count)]

    def root_for(self, text: bytes) -> Cursor | None:
        """Return a cursor at the last step whose text starts `text`, or None if that is settled."""
        root = self._cursor.fork()
        while root.step.ended or root.step.scan.held or not text.startswith(root.step.text.text()):
            if root.step is self._settled:
                return None
            root.rollback(1)
        return root

    def spell(self, text: bytes, shared: int) -> Branch | None:
        """Return the branch that writes `text`, or None if the format or the cap forbids that.

        The reply's own tokens are kept for at most the first `shared` bytes.
        """
        if (root := self.root_for(text[:shared])) is None:
            return None
        cursor = root.fork()
        try:
            tokens = continuation(self._tokenizer, text[root.step.text.size :])
        except ModelError:
            return None
        for token in tokens:
            if cursor.finished or token not in cursor.decide().mask:
                return None
            cursor.advance(token)
        return Branch(root, tokens) if cursor.step.text.text() == text else None

    def run_free(
        self, step: Step, token: int, is_enough: Callable[[bytes], bool]
    ) -> Inquiry[bytes]:
        """Return the text that the model writes with no mask, from `token` after `step`.

        It goes on until the text `is_enough`. An end token is written as a zero byte.
        """
        history, text = self.history_at(step), step.text.text()
        for _ in range(int(min(_MOST_FREE_TOKENS, self._cursor.budget.cap - step.count - 1))):
            if token in self._vocabulary.eos_ids:
                return text + b"\0"
            history, text = [*history, token], text + self._vocabulary.tokens[token]
            if is_enough(text):
                break
            token = int(self._log_probabilities((yield history)).argmax())
        return text

    def score(self, step: Step, tokens: Sequence[int], floor: float) -> Inquiry[float]:
        """Return the log-probability of `tokens` after `step`, or less than `floor` if it is so."""
        history, total = self.history_at(step), 0.0
        for token in tokens:
            total += float(self._log_probabilities((yield history))[token])
            if total < floor:
                break
            history = [*history, token]
        return total

    def search(
        self, root: Cursor, is_whole: Callable[[Step], bool], floor: float
    ) -> Inquiry[tuple[float, Branch] | None]:
        """Return the likeliest legal branch that `is_whole`, with its log-probability.

        The probabilities are the model's own, before the mask, so a start that the model cannot
        finish counts for little. The result is None if no branch was found above `floor`.
        """
        history, order, best = self.history_at(root.step), count(), None
        waiting: list[tuple[float, int, Cursor, list[int]]] = []
        current: tuple[float, int, Cursor, list[int]] | None = (0.0, 0, root, [])
        for _ in range(_MOST_SEARCH_STEPS):
            # A branch is followed to its end first, since that raises the floor for the others.
            current = current or (heapq.heappop(waiting) if waiting else None)
            if current is None or -current[0] <= floor:
                break
            (cost, _, cursor, tokens), current = current, None
            row = self._log_probabilities((yield [*history, *tokens]))
            allowed = cursor.decide().mask.allowed()
            for rank, token in enumerate(_best(row, allowed)):
                if (total := float(row[token]) - cost) <= floor:
                    break
                after = cursor.fork()
                after.advance(token)
                node = -total, next(order), after, [*tokens, token]
                if after.finished or is_whole(after.step):
                    floor, best = total, (total, Branch(root, node[3]))
                elif rank == 0:
                    current = node
                else:
                    heapq.heappush(waiting, node)
        return best

    def follow(self, branch: Branch) -> Inquiry[Cursor]:
        """Return the cursor at the end of `branch`, with the scores that its confidence needs."""
        cursor, history = branch.root.fork(), self.history_at(branch.root.step)
        for token in branch.tokens:
            data, matcher = self._vocabulary.tokens[token], cursor.step.matcher
            is_layout = matcher is not None and matcher.before_scalar(data) == data
            if cursor.setup.settings.confidence and not is_layout:
                cursor.advance(token, cursor.compute_mask((yield history)))
            else:
                cursor.advance(token)
            history = [*history, token]
        return cursor

    def _log_probabilities(self, scores: Scores) -> Scores:
        return log_softmax(scores[: len(self._vocabulary)])


def _best(row: Scores, allowed: Ids) -> list[int]:
    """Return the few likeliest of the `allowed` tokens, the best first."""
    if len(allowed) > _ALTERNATIVES:
        allowed = allowed[np.argpartition(row[allowed], -_ALTERNATIVES)[-_ALTERNATIVES:]]
    return sorted(allowed.tolist(), key=lambda token: -row[token])
