"""Other engines as logits processors over NumPy rows, each used as its documentation shows.

A stepper is `step(generated_ids, scores) -> scores`, called once for each token in turn.
`stepper` raises ValueError for a schema that its engine refuses.
"""

from __future__ import annotations

import json
from functools import lru_cache

import llguidance
import llguidance.numpy
import numpy as np
import outlines_core
from outlines_core.json_schema import build_regex_from_schema

from constrained import Vocabulary

from . import data


class Guidance:
    name = "llguidance"

    def __init__(self, vocabulary: str):
        from llguidance.llamacpp import lltokenizer_from_vocab

        self._size = len(data.vocabulary(vocabulary))
        self._tokenizer = lltokenizer_from_vocab(
            data.tokenizer(vocabulary)._model.vocab,
            eos_token=sorted(data.vocabulary(vocabulary).eos_ids),
        )
        self._bias = lru_cache(maxsize=64)(self._as_bias)

    def _as_bias(self, bits: bytes) -> np.ndarray:
        allowed = np.unpackbits(np.frombuffer(bits, np.uint8), count=self._size, bitorder="little")
        return allowed * np.float32(1000)

    def stepper(self, schema, *, quick: bool = False):
        """`quick` applies the same masks without the slow helper, where time is not measured."""
        grammar = llguidance.LLMatcher.grammar_from_json_schema(json.dumps(schema))
        matcher = llguidance.LLMatcher(self._tokenizer, grammar, log_level=0)
        if matcher.is_error():
            raise ValueError(matcher.get_error())
        bitmask = llguidance.numpy.allocate_token_bitmask(1, self._size)

        def step(ids, scores):
            if len(ids):
                matcher.consume_token(int(ids[-1]))
            llguidance.numpy.fill_next_token_bitmask(matcher, bitmask)
            if quick:
                scores += self._bias(bitmask.tobytes())
            else:
                llguidance.numpy.apply_token_bitmask_inplace(scores, bitmask)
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
