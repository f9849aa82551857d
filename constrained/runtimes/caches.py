"""The cache of one sequence in MLX or Transformers, which can move to any history."""

from __future__ import annotations

import copy
import weakref
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, TypeVar

from typing_extensions import Self

from .checkpoints import Checkpoints
from .tokenizing import shared_length


class SequenceCache(ABC):
    """A model's cache and the `ids` that it holds. Each runtime supplies the abstract methods.

    A *stateful* layer is one that cannot drop its last tokens: a recurrent layer or a sliding
    window. Only those layers are saved in a checkpoint. The others are trimmed.
    """

    def __init__(self) -> None:
        self.ids: list[int] = []
        self._cache = self._new_cache()
        self._checkpoints: Checkpoints[list[dict[str, Any]]] = Checkpoints()

    def score(self, history: Sequence[int], rows: int = 1) -> Any:
        """Return the logits after the last `rows` tokens of `history`: `(1, rows, vocabulary)`."""
        history = list(history)
        try:
            self._keep(min(shared_length(self.ids, history), len(history) - rows))
            return self._extend(history, rows)
        except BaseException:
            self._clear()  # Some layers may have taken tokens that others have not.
            raise

    def reusable(self, history: list[int]) -> int:
        """Count the tokens of `history` that `score` would not have to evaluate."""
        return self._reachable(min(shared_length(self.ids, history), len(history) - 1))

    def can_start_from(self, other: Self) -> bool:
        """Tell whether equal ids mean the same in `other`. They do not if the images differ."""
        return True

    def plan_prompt(self, length: int, held: int) -> None:
        """Prepare for a new prompt of `length` tokens, of which `held` are reusable."""
        self._checkpoints.plan_prompt(length, held)

    def fork(self) -> Self:
        """Return an independent cache that holds the same tokens."""
        twin = copy.copy(self)
        twin.ids, twin._checkpoints = list(self.ids), self._checkpoints.copy()
        twin._cache = self._copy_cache()
        return twin

    def _extend(self, history: list[int], rows: int) -> Any:
        """Evaluate the rest of `history`, in passes that end wherever a checkpoint is planned."""
        first_scored = len(history) - rows
        while True:
            start = len(self.ids)
            end = self._pass_end(start, first_scored, len(history))
            stop = self._checkpoints.next_stop(start, end) if self._needs_checkpoints() else end
            end = stop if stop <= first_scored else end
            logits = self._forward(history[start:end], rows if end == len(history) else 0)
            self.ids += history[start:end]
            self._save_if_due()
            if end == len(history):
                return logits

    def _save_if_due(self) -> None:
        if self._checkpoints.is_due(len(self.ids)) and (layers := self._stateful_layers()):
            self._checkpoints.save(len(self.ids), copy.deepcopy(list(map(vars, layers))))

    def _reachable(self, length: int) -> int:
        if length == len(self.ids) or self._can_trim():
            return length
        return self._checkpoints.latest(length)

    def _keep(self, length: int) -> None:
        """Go back to the first `length` tokens, or to the last checkpoint before them."""
        if length == len(self.ids):
            return
        kept = self._reachable(length)
        states = self._checkpoints.go_back(kept)
        if not kept:
            self._clear()
        else:
            self._trim(len(self.ids) - kept)
            if states is not None:
                for layer, state in zip(self._stateful_layers(), states, strict=True):
                    layer.__dict__ = copy.deepcopy(state)
            del self.ids[kept:]
        if kept < length:
            self._checkpoints.plan_branch(length)

    def _clear(self) -> None:
        self.ids, self._cache = [], self._new_cache()
        self._checkpoints.clear()

    def _needs_checkpoints(self) -> bool:
        return bool(self._stateful_layers())

    @abstractmethod
    def _new_cache(self) -> Any:
        """Return the runtime's own cache, empty."""

    @abstractmethod
    def _copy_cache(self) -> Any:
        """Return a copy of the runtime's own cache."""

    @abstractmethod
    def _stateful_layers(self) -> list[Any]:
        """Return the layers of the cache that a checkpoint must save."""

    @abstractmethod
    def _can_trim(self) -> bool:
        """Tell whether every layer can drop its last tokens, with no checkpoint."""

    @abstractmethod
    def _trim(self, count: int) -> None:
        """Drop the last `count` tokens from the layers that are able to."""

    @abstractmethod
    def _pass_end(self, start: int, first_scored: int, length: int) -> int:
        """Return where a pass from `start` ends: at `length`, or no later than `first_scored`."""

    @abstractmethod
    def _forward(self, ids: list[int], rows: int) -> Any:
        """Run the model on `ids`, and return the logits after the last `rows` of them."""


Pooled = TypeVar("Pooled", bound=SequenceCache)


class CachePool(Generic[Pooled]):
    """The caches of a model's sessions. A new session starts from the one that shares most with it.

    The cache that was handed out last is kept after its session has ended, for the next request.
    """

    def __init__(self) -> None:
        self._live: weakref.WeakKeyDictionary[object, Pooled] = weakref.WeakKeyDictionary()
        self._last: Pooled | None = None

    def take(
        self, session: object, history: list[int], prompt_length: int, empty: Pooled
    ) -> Pooled:
        """Return a cache for `session` alone: `empty`, or one that holds a start of `history`."""
        live = list(self._live.values())
        idle = [] if self._last is None or self._last in live else [self._last]
        candidates = [cache for cache in idle + live if empty.can_start_from(cache)]
        best = max([*candidates, empty], key=lambda cache: cache.reusable(history))
        if best in live:
            best = best.fork() if best.reusable(history) else empty
        best.plan_prompt(prompt_length, best.reusable(history))
        self._live[session] = self._last = best
        return best

    def clear(self) -> None:
        """Release every cache."""
        self._live.clear()
        self._last = None
