"""The cache of an mlx-lm text model."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import can_trim_prompt_cache, make_prompt_cache

from ..caches import SequenceCache

_PREFILL_STEP = 2048
_SHORT_RUN = 16
"""Up to this many forced tokens share a pass with the token that is scored."""
_FULL_ATTENTION = ("KVCache", "QuantizedKVCache")
"""These classes are matched by name, because mlx-lm and mlx-vlm each define their own."""


class Context(SequenceCache):
    """The cache of a text model.

    Nothing in it is left lazy after a pass. MLX can evaluate an array only in the thread that
    made it, and the next pass may run in another.
    """

    def __init__(self, model: Any):
        self._model = model
        super().__init__()

    def can_rewind_at(self, length: int) -> bool:
        """Tell whether it can drop tokens at no cost when it holds `length`, as drafting needs."""
        windows = [getattr(layer, "max_size", None) for layer in self._cache]
        return all(window is None or length < window for window in windows) and self._can_trim()

    def _new_cache(self) -> Any:
        return make_prompt_cache(self._model)

    def _copy_cache(self) -> Any:
        return copy.deepcopy(self._cache)  # MLX shares the buffers until one side writes.

    def _stateful_layers(self) -> list[Any]:
        layers = _flattened(self._cache)
        return [layer for layer in layers if type(layer).__name__ not in _FULL_ATTENTION]

    def _can_trim(self) -> bool:
        chunked = any(getattr(layer, "start_position", 0) for layer in self._cache)
        return bool(can_trim_prompt_cache(self._cache)) and not chunked

    def _trim(self, count: int) -> None:
        for layer in _flattened(self._cache):
            if layer.is_trimmable():
                layer.trim(count)

    def _pass_end(self, start: int, first_scored: int, length: int) -> int:
        if first_scored - start <= _SHORT_RUN:
            return length
        return min(start + _PREFILL_STEP, first_scored)

    def _forward(self, ids: list[int], rows: int) -> mx.array:
        logits = self._logits(mx.array([ids]))
        # A prefill evaluates only the cache, so its logits are never computed.
        logits = logits[:, -rows:] if rows else None
        mx.eval(logits, [layer.state for layer in self._cache])
        if not rows:
            mx.clear_cache()
        return logits

    def _logits(self, ids: mx.array) -> mx.array:
        return self._model(ids, cache=self._cache)


def _flattened(layers: Any) -> Iterator[Any]:
    for layer in layers:
        if hasattr(layer, "caches"):
            yield from _flattened(layer.caches)
        else:
            yield layer
