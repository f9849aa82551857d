"""Reads the sampling settings and the context length from a Hugging Face model's folder."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import ModelError, OptionError
from ..files import read_json
from .protocol import Sampling

UNSTATED_CONTEXT = 32768
_SAMPLING_KEYS = ("temperature", "top_k", "top_p", "min_p")
_CONTEXT_KEYS = ("max_position_embeddings", "n_positions", "max_sequence_length", "seq_length")


def published_sampling(folder: Path) -> dict[str, float]:
    """Return the sampling settings in generation_config.json, without any that are invalid."""
    settings = {}
    with suppress(ModelError):
        published = read_json(folder / "generation_config.json", ModelError)
        for name in _SAMPLING_KEYS:
            if isinstance(published, dict) and name in published:
                with suppress(OptionError):
                    Sampling(**{name: published[name]})
                    settings[name] = published[name]
    return settings


def trained_context(config: Mapping[str, Any]) -> int | None:
    """Return the context length in a model's configuration, if it has one."""
    for section in (config.get("text_config"), config):
        for key in _CONTEXT_KEYS:
            if isinstance(section, Mapping) and isinstance(length := section.get(key), int):
                return length
    return None
