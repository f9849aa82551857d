"""Structured-output engines behind one interface, for the conformance benchmark.

An engine turns a schema into a function that feeds it one instance, token by token under its real
masks, and gives a `Verdict`. It raises if it refuses the schema.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from enum import Enum, auto
from functools import partial

import numpy as np

from constrained import Processor, Vocabulary

from . import peers


class Verdict(Enum):
    MASKED = auto()
    ALLOWED = auto()
    REPORTED = auto()
    """Allowed, and then reported to be invalid."""


Feed = Callable[[list[int]], Verdict]
Engine = Callable[[object], Feed]


def ours(vocabulary: Vocabulary, *, strict: bool) -> Engine:
    end = min(vocabulary.eos_ids)

    def engine(schema: object) -> Feed:
        processor = Processor(
            vocabulary, schema, strict=strict, key_order="any" if strict else "required"
        )

        def feed(tokens: list[int]) -> Verdict:
            processor.reset()
            history = [0]
            for token in (*tokens, end):
                if token not in processor.mask(history):
                    return Verdict.MASKED
                history.append(token)
            return Verdict.ALLOWED if processor.reply(history).valid else Verdict.REPORTED

        return feed

    return engine


def llguidance(vocabulary: Vocabulary) -> Engine:
    from llguidance import LLMatcher

    from constrained.formats.guidance import GuidanceTokens

    tokenizer, end = vocabulary.table(GuidanceTokens).tokenizer, min(vocabulary.eos_ids)

    def engine(schema: object) -> Feed:
        # With forcing on, it allows only its own tokenization of keys.
        grammar = f'%llguidance {{"no_forcing": true}}\nstart: %json {json.dumps(schema)}'
        start = LLMatcher(tokenizer, grammar, log_level=0)
        if start.is_error():
            raise ValueError(start.get_error())

        def feed(tokens: list[int]) -> Verdict:
            matcher = start.deep_copy()
            for token in (*tokens, end):
                if not _is_set(matcher.compute_bitmask(), token) or matcher.is_error():
                    return Verdict.MASKED
                matcher.consume_token(token)
            return Verdict.ALLOWED

        return feed

    return engine


def xgrammar(vocabulary: Vocabulary) -> Engine:
    import xgrammar

    end = min(vocabulary.eos_ids)
    compiler = peers.xgrammar_compiler(vocabulary)
    bits = xgrammar.allocate_token_bitmask(1, len(vocabulary))

    def engine(schema: object) -> Feed:
        # Its strict mode forbids properties that the schema allows.
        grammar = compiler.compile_json_schema(json.dumps(schema), strict_mode=False)

        def feed(tokens: list[int]) -> Verdict:
            matcher = xgrammar.GrammarMatcher(grammar)
            for token in (*tokens, end):
                matcher.fill_next_token_bitmask(bits)
                if not _is_set(bits.numpy().data.cast("B"), token):
                    return Verdict.MASKED
                matcher.accept_token(token)
            return Verdict.ALLOWED

        return feed

    return engine


def outlines_core(vocabulary: Vocabulary) -> Engine:
    import outlines_core
    from outlines_core.json_schema import build_regex_from_schema

    end = min(vocabulary.eos_ids)
    tokens = peers.outlines_vocabulary(vocabulary)
    bits = np.zeros(len(vocabulary) // 32 + 1, np.int32)

    def engine(schema: object) -> Feed:
        index = outlines_core.Index(build_regex_from_schema(json.dumps(schema)), tokens)

        def feed(tokens: list[int]) -> Verdict:
            guide = outlines_core.Guide(index)
            for token in (*tokens, end):
                guide.write_mask_into(bits.ctypes.data, bits.size, bits.itemsize)
                if not _is_set(bits.data.cast("B"), token):
                    return Verdict.MASKED
                if token != end:
                    guide.advance(token, return_tokens=False)
            return Verdict.ALLOWED

        return feed

    return engine


def _is_set(bits: bytes | memoryview, token: int) -> bool:
    return bool(bits[token >> 3] >> (token & 7) & 1)


ENGINES: dict[str, Callable[[Vocabulary], Engine]] = {
    "strict": partial(ours, strict=True),
    "default": partial(ours, strict=False),
    "llguidance": llguidance,
    "xgrammar": xgrammar,
    "outlines-core": outlines_core,
}
