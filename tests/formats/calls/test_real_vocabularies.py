"""Random walks that favour the tokens which cross from one part of a call to the next."""

import re

import numpy as np
import pytest

from benchmarks import data
from constrained import Processor

from .support import TOOLS
from .test_binding import PROFILES


@pytest.mark.parametrize("name", ["json", "tagged", "pythonic", "gemma4"])
@pytest.mark.parametrize("cap", [70, 100])
def test_every_walk_ends_in_valid_calls(name, cap):
    pytest.importorskip("llama_cpp")
    vocabulary, profile = data.vocabulary("llama3"), PROFILES[name]
    liking = vocabulary.table(_crossing)
    options = {"tools": TOOLS[:2], "tool_choice": "required", "max_tokens": cap}
    processor = Processor(vocabulary, None, profile=profile, prompt=profile.closings[0], **options)
    random, ids = np.random.default_rng(cap), []
    while not processor.finished:
        scores = random.random(len(vocabulary), dtype=np.float32) + liking
        ids.append(int(processor(ids, scores).argmax()))
        processor.observe(ids)
    reply = processor.reply(ids)
    assert [call.error for call in reply.tool_calls] == [None] * len(reply.tool_calls)
    assert reply.finish_reason == "tool_calls", reply.raw


def _crossing(vocabulary):
    edge = re.compile(rb"""["'<>{}\[\]\\\n]""")
    return np.array([0.3 * bool(edge.search(token)) for token in vocabulary.tokens], np.float32)
