"""Other engines as logits processors over NumPy rows, each used as its documentation shows.

A stepper is `step(generated_ids, scores) -> scores`, called once for each token in turn.
`stepper` raises ValueError for a schema that its engine refuses.
"""

from __future__ import annotations

import json

import llguidance
import llguidance.llamacpp
import llguidance.numpy
import numpy as np

from . import data


class Guidance:
    name = "llguidance"

    def __init__(self, vocabulary: str):
        self._size = len(data.vocabulary(vocabulary))
        self._tokenizer = llguidance.llamacpp.lltokenizer_from_vocab(
            data.tokenizer(vocabulary)._model.vocab,
            eos_token=sorted(data.vocabulary(vocabulary).eos_ids),
        )

    def stepper(self, schema, *, quick: bool = False):
        """`quick` applies the same masks without llguidance's helper, where time is not measured."""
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
                allowed = np.unpackbits(bitmask.view(np.uint8), count=self._size, bitorder="little")
                scores += allowed * np.float32(1000)
            else:
                llguidance.numpy.apply_token_bitmask_inplace(scores, bitmask)
            return scores

        return step
