"""GGUF files made from the demo checkpoint, each written once for a test run."""

import atexit
import shutil
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from constrained import demo
from constrained.runtimes import hub
from constrained.runtimes.conversion import FILES, Checkpoint, write_model

ONE_THREAD = {"n_threads": 1, "n_threads_batch": 1}


@cache
def smollm():
    return Checkpoint.read(hub.download(demo.TEXT_REPOSITORY, FILES))


def variant(*, rename=None, template=None, scramble=False, tiny=False):
    """SmolLM2 with spare tokens renamed, another chat template, or its weights shuffled.

    `tiny` keeps only its tokenizer, over one small random layer: a real runtime at no cost.
    """
    return _variant(tuple((rename or {}).items()), template, scramble, tiny)


@cache
def _variant(renames, template, scramble, tiny):
    checkpoint = _shrunk(smollm()) if tiny else smollm()
    names = dict(renames)
    checkpoint = replace(
        checkpoint,
        tokens=[names.get(token, token) for token in checkpoint.tokens],
        template=checkpoint.template if template is None else template,
        tensors=_scrambled(checkpoint.tensors) if scramble else checkpoint.tensors,
    )
    folder = tempfile.mkdtemp(prefix="constrained-test-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    path = Path(folder) / "model.gguf"
    write_model(checkpoint, path)
    return path


def _scrambled(tensors):
    random = np.random.default_rng(0)
    return {
        name: random.permutation(weights) if ".layers." in name else weights
        for name, weights in tensors.items()
    }


def _shrunk(checkpoint):
    width, vocabulary = 32, len(checkpoint.tokens)
    config = {
        **checkpoint.config,
        "hidden_size": width,
        "intermediate_size": width,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
    }
    random = np.random.default_rng(0)
    tensors = {}
    for name, weights in checkpoint.tensors.items():
        if ".layers." in name and ".layers.0." not in name:
            continue
        rows = vocabulary if len(weights) == vocabulary else width
        is_norm = weights.ndim == 1
        tensors[name] = np.ones(width) if is_norm else random.normal(0, 0.3, (rows, width))
    return replace(checkpoint, config=config, tensors=tensors)
