"""Saved states that let a recurrent or sliding-window cache go back to an earlier token.

Full attention keeps a key and a value for each token, so its cache can drop any number of them.
A recurrent layer folds all tokens into one state, and a sliding window forgets the old ones. Such
a cache returns to the last checkpoint before the wanted token, and evaluates the rest again.
"""

from __future__ import annotations

from typing import Generic, TypeVar

Saved = TypeVar("Saved")

WORTH_SHARING = 16
"""A run of fewer tokens than this is evaluated again, which costs less than saving it."""

_PROMPT_TAILS = (4, 32, 256)
"""How far before a prompt's end the next prompt may part from it: at a header or a last message."""
_REPLY_INTERVAL = 64
_LEAST_BRANCH_GAIN = 4
_MOST_IN_PROMPT = 4
_MOST_IN_REPLY = 2


class Checkpoints(Generic[Saved]):
    """The checkpoints of one sequence, by the number of tokens before each, and the plan for more.

    One is saved where two prompts part, shortly before a prompt's end, at intervals in the reply,
    and where a history has branched. A state can take tens of megabytes, so only a few are kept.
    """

    def __init__(self) -> None:
        self._states: dict[int, Saved] = {}
        self._planned: set[int] = set()
        self._prompt_length = 0

    def copy(self) -> Checkpoints[Saved]:
        """Return checkpoints for a copy of the sequence. The states are shared, not copied."""
        twin: Checkpoints[Saved] = Checkpoints()
        twin._states, twin._prompt_length = dict(self._states), self._prompt_length
        return twin

    def clear(self) -> None:
        """Forget the saved states. What is planned stays planned."""
        self._states = {}

    def plan_prompt(self, length: int, held: int) -> None:
        """Plan the checkpoints of a new prompt of `length` tokens, of which `held` are cached."""
        self._prompt_length = length
        stops = (length - tail for tail in _PROMPT_TAILS)
        self._planned = {stop for stop in stops if stop - held >= WORTH_SHARING}

    def plan_branch(self, length: int) -> None:
        """Plan a checkpoint where two histories part, since a third often parts there too."""
        if length - self.latest(length) >= _LEAST_BRANCH_GAIN:
            self._planned.add(length)

    def latest(self, length: int) -> int:
        """Return the length of the last checkpoint within `length` tokens, or 0 if it has none."""
        return max((at for at in self._states if at <= length), default=0)

    def go_back(self, length: int) -> Saved | None:
        """Forget the checkpoints past `length`, and return the state saved at exactly `length`."""
        self._states = {at: state for at, state in self._states.items() if at <= length}
        return self._states.get(length)

    def next_stop(self, start: int, end: int) -> int:
        """Return where a pass from `start` to `end` must stop for a planned checkpoint."""
        return min([end, *(stop for stop in self._planned if stop > start)])

    def is_due(self, length: int) -> bool:
        """Tell whether to save the state, now that the sequence holds `length` tokens."""
        if any(stop <= length for stop in self._planned):
            return True
        return length >= self._prompt_length and length - self.latest(length) >= _REPLY_INTERVAL

    def save(self, length: int, state: Saved) -> None:
        """Keep `state` as the checkpoint after `length` tokens, and drop the least useful ones."""
        self._planned = {stop for stop in self._planned if stop > length}
        self._states[length] = state
        in_prompt = sorted(at for at in self._states if at <= self._prompt_length)
        in_reply = sorted(at for at in self._states if at > self._prompt_length)
        # The first is the likeliest to be shared, as by a system prompt.
        for at in in_prompt[1 : 1 - _MOST_IN_PROMPT] + in_reply[:-_MOST_IN_REPLY]:
            del self._states[at]
