"""Very small GGUF models. A server's time for a request grows with the vocabulary, so it is cut."""

from dataclasses import replace
from functools import partial
from unittest import mock

import numpy as np

from constrained.loading import conversion

from ..ggufs import shrunk, smollm
from ..templates import MARKERS

_FIRST_TOKENS = 700
_LATER_TOKENS = ('Ġ"",', "Ġword", "name", "age", '":', '{"', '",', "Ġ-", "assistant", "user", "Who")
_WIDTH = 32

END = "<|im_end|>"
# The bytes of 🙂 and a stray byte, as a byte-level vocabulary writes them.
SMILE, STRAY = "ðŁĻĤ", "Ģ"
CHAINS = {
    # After A, or at the end of a chat's prompt: a thought, then [1] or, less likely, [2].
    "A": {"<think>": 20},
    "Ċ": {"<think>": 20},
    "<think>": {"Ġword": 20},
    "Ġword": {"</think>": 20},
    "</think>": {"[": 20},
    "[": {"1": 20, "2": 19},
    "1": {"]": 20},
    "2": {"]": 20},
    # After B comes B for ever. C ends too soon, and D writes a byte that is no text.
    "B": {"B": 20, "[": 15},
    "C": {END: 20, "[": 15},
    "D": {STRAY: 20, "[": 15},
    # After E comes one character in four tokens.
    **{before: {after: 20} for before, after in zip("E" + SMILE, SMILE, strict=False)},
    # After F, hundreds of tokens outrank y and n.
    "F": {"y": -5, "n": -10},
}
"""The scores after each token. Any other score is 0, and any other token is followed by the end."""


def write_random(path):
    return _write(_small_checkpoint(), path)


def write_chains(path):
    """Write a model with no chat template, whose scores depend on the last token alone."""
    checkpoint = _small_checkpoint()
    ids = {name: token for token, name in enumerate(checkpoint.tokens)}
    embedding, output = np.zeros((2, len(ids), _WIDTH))
    embedding[:, 0], output[ids[END], 0] = 1, 20
    for axis, (before, scores) in enumerate(CHAINS.items(), 1):
        embedding[ids[before]] = np.eye(_WIDTH)[axis]
        output[[ids[name] for name in scores], axis] = list(scores.values())
    tensors = {name: weights * ("norm" in name) for name, weights in checkpoint.tensors.items()}
    tensors["model.embed_tokens.weight"] = embedding
    tensors["lm_head.weight"] = output / np.sqrt(_WIDTH)  # The last norm multiplies by that.
    return _write(replace(checkpoint, tensors=tensors, template=""), path)


def _write(checkpoint, path):
    """Write unquantized weights. Otherwise a server's scores depend on what it has cached."""
    with mock.patch.object(conversion, "_add_tensor", partial(conversion._add_tensor, exact=True)):
        conversion.write_model(checkpoint, path)
    return path


def _small_checkpoint():
    """Return SmolLM2 with random weights, its commonest tokens, and the markers."""
    full = smollm()
    parents = {merge.replace(" ", ""): merge.split(" ") for merge in full.merges}
    kept, due = set(full.tokens[:_FIRST_TOKENS]), list(_LATER_TOKENS)
    while due:
        kept.add(name := due.pop())
        due += parents.get(name, ())
    tokens = [*(name for name in full.tokens if name in kept), *MARKERS]
    checkpoint = shrunk(full)
    embedding = checkpoint.tensors[key := "model.embed_tokens.weight"][: len(tokens)]
    return replace(
        checkpoint,
        tokens=tokens,
        control_ids=full.control_ids | set(range(len(tokens) - len(MARKERS), len(tokens))),
        merges=[merge for merge in full.merges if merge.replace(" ", "") in kept],
        tensors={**checkpoint.tensors, key: embedding},
    )
