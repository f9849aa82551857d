"""Other engines as logits processors over NumPy rows, each used as its documentation shows.

A stepper is `step(generated_ids, scores) -> scores`, called once for each token in turn.
`stepper` raises ValueError for a schema that its engine refuses.
"""

from __future__ import annotations

import ctypes
import json
import subprocess
import tempfile
from functools import cache

import llguidance
import numpy as np
import outlines_core
from outlines_core.json_schema import build_regex_from_schema

from constrained import Vocabulary

from . import data

_APPLY = """
#include <math.h>
#include <stdint.h>

/* A vector that is wider than the CPU's own would be compared one lane at a time. */
#if defined(__AVX512F__)
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif
typedef int32_t lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

void apply(float *scores, const uint32_t *words, long size) {
    const lanes minus_infinity = (lanes){0} + (int32_t)0xFF800000;
    lanes bits;
    for (int lane = 0; lane < LANES; lane++) bits[lane] = 1 << lane;
    long at = 0;
    for (; at + 32 <= size; at += 32) {
        int32_t word = words[at / 32];
        lanes *group = (lanes *)(scores + at);
        if (word == 0)
            for (int part = 0; part < 32 / LANES; part++) group[part] = minus_infinity;
        else if (word != -1)
            for (int part = 0; part < 32 / LANES; part++) {
                lanes banned = (bits & (word >> LANES * part)) == 0;
                group[part] = (group[part] & ~banned) | (minus_infinity & banned);
            }
    }
    for (; at < size; at++)
        if (!(words[at / 32] >> at % 32 & 1)) scores[at] = -INFINITY;
}
"""


@cache
def _compiled_apply():
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/apply.so"
        command = ["cc", "-O3", "-march=native", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=_APPLY, text=True, check=True)
        apply = ctypes.CDLL(library).apply
    apply.argtypes = ctypes.c_void_p, ctypes.c_void_p, ctypes.c_long
    return apply


class Guidance:
    """llguidance at its best: JSON slices, a mask written straight to memory, and a C apply."""

    name = "llguidance"

    def __init__(self, vocabulary: str):
        from llguidance.llamacpp import lltokenizer_from_vocab

        self._size = len(data.vocabulary(vocabulary))
        self._tokenizer = lltokenizer_from_vocab(
            data.tokenizer(vocabulary)._model.vocab,
            eos_token=sorted(data.vocabulary(vocabulary).eos_ids),
            slices=llguidance.LLTokenizer.json_slices(),
        )
        self._apply = _compiled_apply()

    def matcher(self, schema):
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema))
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        return matcher

    def stepper(self, schema):
        matcher = self.matcher(schema)
        words = np.zeros(-(-self._size // 32), dtype=np.int32)
        address = words.ctypes.data

        def step(ids, scores):
            if len(ids):
                matcher.consume_token(int(ids[-1]))
            matcher.unsafe_compute_mask_ptr(address, words.nbytes)
            self._apply(scores.ctypes.data, address, self._size)
            return scores

        return step


class GlrMask:
    """GLRMask, with the same C apply. Its first mask includes the time of its compiling threads."""

    name = "GLRMask"

    def __init__(self, vocabulary: str):
        import glrmask

        source = data.vocabulary(vocabulary)
        ordinary = (i for i, it in enumerate(source.tokens) if it and i not in source.special_ids)
        self._vocabulary = glrmask.Vocab.from_id_to_bytes({i: source.tokens[i] for i in ordinary})
        self._size, self._apply = len(source), _compiled_apply()

    def stepper(self, schema):
        import glrmask

        state = glrmask.Grammar.from_json_schema(schema).compile(self._vocabulary).start()
        words = np.zeros(-(-self._size // 32), dtype=np.int32)
        address = words.ctypes.data

        def step(ids, scores):
            if len(ids):
                state.commit_token(int(ids[-1]))
            state.fill_mask(words)
            self._apply(scores.ctypes.data, address, self._size)
            return scores

        return step


class XGrammar:
    name = "XGrammar"

    def __init__(self, vocabulary: str):
        import torch

        torch.set_num_threads(1)
        self._compiler = xgrammar_compiler(data.vocabulary(vocabulary))

    def stepper(self, schema):
        import torch
        import xgrammar

        grammar = self._compiler.compile_json_schema(json.dumps(schema), strict_mode=False)
        matcher = xgrammar.GrammarMatcher(grammar)
        bitmask = xgrammar.allocate_token_bitmask(1, grammar.tokenizer_info.vocab_size)

        def step(ids, scores):
            if len(ids):
                matcher.accept_token(int(ids[-1]))
            matcher.fill_next_token_bitmask(bitmask)
            xgrammar.apply_token_bitmask_inplace(torch.from_numpy(scores)[None], bitmask)
            return scores

        return step


class Outlines:
    name = "Outlines"

    def __init__(self, vocabulary: str):
        self._tokens = outlines_vocabulary(data.vocabulary(vocabulary))

    def stepper(self, schema):
        return outlines_processor(self._tokens, schema)


def xgrammar_compiler(vocabulary: Vocabulary):
    import xgrammar

    special = vocabulary.special_ids
    tokens = [b"" if index in special else token for index, token in enumerate(vocabulary.tokens)]
    info = xgrammar.TokenizerInfo(tokens, stop_token_ids=[min(vocabulary.eos_ids)])
    return xgrammar.GrammarCompiler(info, max_threads=1, cache_enabled=False)


def outlines_vocabulary(vocabulary: Vocabulary):
    ids: dict[bytes, list[int]] = {}
    for index, token in enumerate(vocabulary.tokens):
        if token and index not in vocabulary.special_ids:
            ids.setdefault(token, []).append(index)
    return outlines_core.Vocabulary(min(vocabulary.eos_ids), ids)


def outlines_processor(tokens, schema):
    from outlines.backends.outlines_core import OutlinesCoreLogitsProcessor

    index = outlines_core.Index(build_regex_from_schema(json.dumps(schema)), tokens)
    return OutlinesCoreLogitsProcessor(index, "numpy")
