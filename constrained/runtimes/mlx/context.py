"""A language model's cache, moved to any history with as little evaluation as it allows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import mlx.core as mx
from mlx_lm.models.cache import can_trim_prompt_cache, make_prompt_cache, trim_prompt_cache

_PREFILL_STEP = 2048
_SHORT_RUN = 16
"""Up to this many forced tokens share a pass with the token that is scored."""


class Context:
    """The cache of a text model, and the `ids` that it holds."""

    def __init__(self, model: Any):
        self.ids: list[int] = []
        self._model = model
        self._cache = self._new_cache()

    def score(self, history: Sequence[int], rows: int = 1) -> mx.array:
        """The logits after each of the last `rows` tokens, as `(1, rows, vocabulary)`. Lazy."""
        history = list(history)
        self._keep(min(self._common(history), len(history) - rows))
        try:
            return self._extend(history, rows)
        except BaseException:
            self._keep(0)  # Some layers may have taken tokens that others have not.
            raise

    def can_rewind_at(self, length: int) -> bool:
        """Whether tokens can still be taken back when it holds `length`, as drafting needs."""
        windows = [getattr(layer, "max_size", None) for layer in self._cache]
        fits = all(window is None or length < window for window in windows)
        return fits and bool(can_trim_prompt_cache(self._cache))

    def _extend(self, history: list[int], rows: int) -> mx.array:
        # Only the cache is evaluated for a long prefill, so its logits are never computed.
        while len(history) - len(self.ids) > rows + _SHORT_RUN:
            end = min(len(self.ids) + _PREFILL_STEP, len(history) - rows)
            self._forward(history[len(self.ids) : end])
            mx.eval([layer.state for layer in self._cache])
            mx.clear_cache()
        return self._forward(history[len(self.ids) :])[:, -rows:]

    def _forward(self, ids: list[int]) -> mx.array:
        logits = self._logits(mx.array([ids]))
        self.ids += ids
        return logits

    def _logits(self, ids: mx.array) -> mx.array:
        return self._model(ids, cache=self._cache)

    def _new_cache(self) -> Any:
        return make_prompt_cache(self._model)

    def _common(self, history: list[int]) -> int:
        if history[: len(self.ids)] == self.ids:
            return len(self.ids)
        pairs = enumerate(zip(self.ids, history, strict=False))
        return next((at for at, (held, token) in pairs if held != token), len(history))

    def _keep(self, count: int) -> None:
        surplus = len(self.ids) - count
        # Recurrent layers and full sliding windows cannot be trimmed, and start again.
        if not count or (surplus and trim_prompt_cache(self._cache, surplus) != surplus):
            self._cache, count = self._new_cache(), 0
        del self.ids[count:]
