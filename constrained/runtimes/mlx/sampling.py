"""Masking and sampling MLX logits, with plain operations that every device has."""

from __future__ import annotations

import random
from collections.abc import Callable

import mlx.core as mx
import numpy as np
from mlx_lm.sample_utils import apply_min_p, apply_top_k, apply_top_p, greedy_sampler

from ...caching import Cache
from ...errors import OptionError
from ...masks import Mask, Scores
from ..protocol import LogitsProcessor, Sampling

_COLDEST = 1e-6

# Each entry holds its mask, so that no other mask can take its id.
_on_device: Cache[tuple[int, int], tuple[Mask, mx.array]] = Cache(300_000)


def flags_of(mask: Mask, width: int) -> mx.array:
    """Return `mask` as `width` flags on the device. Each mask is copied there only once."""
    return _on_device.fetch((id(mask), width), lambda: (mask, mx.array(mask.flags(width))))[1]


def masked(logits: mx.array, allowed: mx.array) -> mx.array:
    """Return `logits` in their own type, with minus infinity wherever `allowed` is false."""
    # Allowed tokens keep a finite score even after a caller's ban or an overflow to NaN,
    # because a row without one is sampled arbitrarily. Half the minimum survives normalising.
    floor = mx.finfo(logits.dtype).min / 2
    return mx.where(allowed, mx.where(logits > floor, logits, floor), -mx.inf)


def scores_of(logits: mx.array) -> Scores:
    """Wait for the device, and copy the row as float32, since NumPy has no bfloat16."""
    return np.array(logits.astype(mx.float32)).reshape(-1)


def checked(processor: LogitsProcessor) -> LogitsProcessor:
    """Wrap a caller's `processor`, so that it fails clearly if it returns no row of logits."""

    def run(tokens: mx.array, logits: mx.array) -> mx.array:
        edited = processor(tokens, logits)
        if not isinstance(edited, mx.array) or edited.size != logits.size:
            raise OptionError(
                "on MLX each of logits_processors must return an MLX array, in the logits' shape"
            )
        return edited.reshape(logits.shape)

    return run


def make_sampler(sampling: Sampling) -> Callable[[mx.array], mx.array]:
    """Return a sampler for logits or log-probabilities. With a seed it has its own generator."""
    if sampling.temperature < _COLDEST or sampling.top_p == 0:
        return greedy_sampler  # type: ignore[no-any-return]
    keys = None if sampling.seed is None else random.Random(int(sampling.seed))

    def sample(logits: mx.array) -> mx.array:
        scores = logits.astype(mx.float32)
        scores = scores - scores.max(axis=-1, keepdims=True)
        if 0 < sampling.top_k < scores.shape[-1]:
            scores = apply_top_k(scores, int(sampling.top_k))
        if sampling.top_p < 1:
            scores = apply_top_p(scores, float(sampling.top_p))
        if sampling.min_p:
            scores = apply_min_p(scores, float(sampling.min_p))
        key = None if keys is None else mx.random.key(keys.getrandbits(63))
        return mx.random.categorical(scores / float(sampling.temperature), key=key)

    return sample
