"""The cache of a Transformers model."""

from __future__ import annotations

import copy
from typing import Any

import torch
from transformers.cache_utils import DynamicCache, DynamicLayer

from ..caches import SequenceCache

_PREFILL_STEP = 512


class TransformersCache(SequenceCache):
    """The cache of a causal language model. The model makes it in its first pass."""

    def __init__(self, model: Any):
        self._model = model
        super().__init__()

    def _new_cache(self) -> None:
        return None

    def _copy_cache(self) -> Any:
        # Full attention replaces its tensors and never writes into them, so they can be shared.
        shared = {id(layer): copy.copy(layer) for layer in self._full_layers()}
        return copy.deepcopy(self._cache, shared)

    def _full_layers(self) -> list[Any]:
        layers = self._cache.layers if type(self._cache) is DynamicCache else []
        return [layer for layer in layers if type(layer) is DynamicLayer]

    def _stateful_layers(self) -> list[Any]:
        if type(self._cache) is not DynamicCache:
            return [self._cache]  # A model's own class may keep state anywhere, so all is saved.
        return [layer for layer in self._cache.layers if type(layer) is not DynamicLayer]

    def _can_trim(self) -> bool:
        return not self._stateful_layers()

    def _trim(self, count: int) -> None:
        for layer in self._full_layers():
            layer.crop(-count)

    def _pass_end(self, start: int, first_scored: int, length: int) -> int:
        return length if first_scored - start < _PREFILL_STEP else start + _PREFILL_STEP

    def _forward(self, ids: list[int], rows: int) -> Any:
        tokens = torch.tensor([ids], device=self._model.device)
        with torch.no_grad():
            output = self._model(
                tokens, cache=self._cache, use_cache=True, logits_to_keep=max(rows, 1)
            )
        self._cache = output.past_key_values
        return output.logits[:, -max(rows, 1) :]
