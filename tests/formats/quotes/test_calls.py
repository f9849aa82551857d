"""A tool's argument may be a quote, in every notation of calls."""

import gc
import weakref

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from constrained import BudgetError, Processor, Quote, SchemaWarning
from constrained.formats.quotes.source import source_of
from tests.engine.support import after, write
from tests.formats.calls.support import VOCABULARY
from tests.formats.calls.test_binding import PROFILES
from tests.formats.quotes.support import legal_spans, texts

TEXT = 'Ada\'s note:\n"C:\\new" é 👋'
CALLS = {
    "json": '<tool_call>\n{"name": "cite", "arguments": {"words": "'
    r"Ada's note:\n\"C:\\new\" é 👋" + '"}}\n</tool_call>',
    "glm": f"<tool_call>cite<arg_key>words</arg_key><arg_value>{TEXT}</arg_value></tool_call>",
    "pythonic": f"<|tool_call_start|>[cite(words={TEXT!r})]<|tool_call_end|>",
    "gemma4": f'<|tool_call>call:cite{{words:<|"|>{TEXT}<|"|>}}<tool_call|>',
}


def cite(words: Quote):
    """Cite the text."""


def options(name):
    return {"profile": PROFILES[name], "prompt": PROFILES[name].closings[0], "tools": [cite]}


@pytest.mark.parametrize("name", CALLS)
def test_an_argument_is_held_to_the_source_of_its_own_request(name):
    (call,) = write(VOCABULARY, None, CALLS[name], source=TEXT, **options(name)).tool_calls
    assert (call.arguments, call.valid, call.overruled) == ({"words": TEXT}, True, [])
    start = CALLS[name][: CALLS[name].index("Ada") + 1]
    assert after(VOCABULARY, None, start, source=TEXT, **options(name)) == {b"d"}
    assert after(VOCABULARY, None, start, source="Alan", **options(name)) == {b"l"}
    with pytest.warns(SchemaWarning, match="source"):
        assert b"z" in after(VOCABULARY, None, start, **options(name))


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
@settings(max_examples=15)
@given(texts, st.integers(50, 90), st.integers(0, 99))
def test_a_random_model_quotes_the_source_at_any_cap(name, text, cap, seed):
    legal, scores = legal_spans(text), np.random.default_rng(seed)
    assume(legal)
    request = {"tool_choice": "required", "parallel_tool_calls": False, **options(name)}
    try:
        processor = Processor(VOCABULARY, None, source=text, max_tokens=cap, **request)
    except BudgetError:
        assume(False)
    ids = []
    while len(ids) < cap and not VOCABULARY.eos_ids.intersection(ids[-1:]):
        ids.append(int(processor(ids, scores.random(len(VOCABULARY), dtype=np.float32)).argmax()))
    (call,) = processor.reply(ids).tool_calls
    assert call.valid
    assert call.arguments["words"] in legal


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_no_cache_keeps_the_source_of_a_call(name):
    source = weakref.ref(kept := source_of(TEXT, whole_words=True))
    write(VOCABULARY, None, CALLS[name], source=TEXT, max_tokens=99, **options(name))
    del kept
    gc.collect()
    assert source() is None
