"""GGUF files made from the demo checkpoint, each written once for a test run."""

import atexit
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from constrained import demo
from constrained.loading import hub
from constrained.loading.conversion import FILES, Checkpoint, write_model, write_projector

ONE_THREAD = {"n_threads": 1, "n_threads_batch": 1}

_WIDTH = 32
_TILE, _PATCH, _PATCHES_A_TOKEN = 128, 16, 16


@cache
def smollm():
    return Checkpoint.read(hub.download(demo.TEXT_REPOSITORY, FILES))


def variant(*, rename=None, template=None, scramble=False, tiny=False):
    """SmolLM2 with tokens renamed into markers, another template, or its weights shuffled.

    `tiny` keeps only its tokenizer, over one small random layer: a real runtime at no cost.
    """
    return _variant(tuple((rename or {}).items()), template, scramble, tiny)


@cache
def tiny_vision():
    """A random SmolVLM and its projector, in which a tile is four tokens."""
    checkpoint = shrunk(Checkpoint.read(hub.download(demo.VISION_REPOSITORY, FILES)))
    model, projector = _scratch() / "model.gguf", _scratch() / "mmproj.gguf"
    write_model(checkpoint, model)
    write_projector(checkpoint, projector, longest_edge=_TILE)
    return model, projector


@cache
def _variant(renames, template, scramble, tiny):
    checkpoint = shrunk(smollm()) if tiny else smollm()
    names = dict(renames)
    checkpoint = replace(
        checkpoint,
        control_ids=checkpoint.control_ids | set(map(checkpoint.tokens.index, names)),
        tokens=[names.get(token, token) for token in checkpoint.tokens],
        template=checkpoint.template if template is None else template,
        tensors=_scrambled(checkpoint.tensors) if scramble else checkpoint.tensors,
    )
    path = _scratch() / "model.gguf"
    write_model(checkpoint, path)
    return path


def _scrambled(tensors):
    random = np.random.default_rng(0)
    return {
        name: random.permutation(weights) if ".layers." in name else weights
        for name, weights in tensors.items()
    }


def shrunk(checkpoint):
    """The checkpoint's tokenizer and architecture, with one narrow layer of random weights."""
    text = checkpoint.text_config
    vision = checkpoint.config.get("vision_config", {})
    layer = {"hidden_size": _WIDTH, "intermediate_size": _WIDTH, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = {
        **checkpoint.config,
        "text_config": {**text, **layer, **heads},
        "vision_config": {**vision, **layer, **heads, "image_size": _TILE},
    }
    random = np.random.default_rng(0)
    tensors = {}
    for name, weights in checkpoint.tensors.items():
        if ".layers." not in name or ".layers.0." in name:
            shape = _shrunk_shape(name, weights.shape, text["vocab_size"])
            is_norm = "norm" in name and name.endswith(".weight")
            tensors[name] = np.ones(shape) if is_norm else random.normal(0, 0.3, shape)
    return replace(checkpoint, config=config, tensors=tensors)


def _shrunk_shape(name, shape, vocabulary_size):
    if "position_embedding" in name:
        return (_TILE // _PATCH) ** 2, _WIDTH
    if "modality_projection" in name:
        return _WIDTH, _WIDTH * _PATCHES_A_TOKEN
    if len(shape) == 4:
        return _WIDTH, *shape[1:]
    return tuple(size if size == vocabulary_size else _WIDTH for size in shape)


def _scratch():
    folder = tempfile.mkdtemp(prefix="constrained-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
