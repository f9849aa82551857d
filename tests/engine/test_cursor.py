import json
import tracemalloc

import numpy as np
import pytest

from benchmarks import data
from benchmarks.walks import Walker
from constrained import FAMILIES, Grammar, Processor, caching
from constrained.engine.cursor import Cursor
from constrained.engine.setup import Setup
from constrained.formats.json.masking import Masks
from constrained.options import Settings
from tests.formats.schema.walks import BYTES

TEXT = json.dumps({"rows": list(range(3000))}).encode()


def cursor_for(format, **options):
    return Cursor(Setup(BYTES, format, FAMILIES["none"], Settings(**options)), "")


def test_a_clone_and_its_next_step_take_as_little_after_a_long_history():
    def allocated(count):
        processor, ids = Processor(BYTES, "json"), np.array([0, *TEXT])
        processor.observe(ids[:1])
        processor.mask(ids[: count + 1])
        processor.drain()
        processor.clone().mask(ids[: count + 2])
        tracemalloc.start()
        clone = processor.clone()
        clone.observe(ids[: count + 2])
        size = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
        return size

    assert allocated(10_000) < 1000 + allocated(100) < 8000  # A copy would take 10,000 or more.


def test_forks_go_their_own_ways():
    cursor = cursor_for({"type": "string"})
    for token in b'"ab':
        cursor.advance(token)
    fork = cursor.fork()
    fork.rollback(1)
    for each, rest in ((fork, b'xy"'), (cursor, b'c"')):
        for token in (*rest, 256):
            each.advance(token)
    assert (cursor.reply(0).parsed, fork.reply(0).parsed) == ("abc", "axy")


def test_deciding_changes_nothing():
    cursor = cursor_for({"type": "string"}, max_tokens=4)
    for token in b'"a':
        cursor.advance(token)
    assert cursor.compute_mask(np.arange(257.0)).interventions == ("answer_closed",)
    assert cursor.reply(0).interventions == []


def test_the_packed_mask_is_the_same():
    cursor, row = cursor_for({"enum": [True, 12, "a"]}), np.full(10, -1, dtype=np.int32)
    row[:] = cursor.compute_mask().mask.bits(len(row))
    assert (
        bytes(np.flatnonzero(np.unpackbits(row.view(np.uint8), bitorder="little")).tolist())
        == b'\t\n\r "1t'
    )


def test_a_reply_outlives_the_caches(monkeypatch):
    monkeypatch.setattr(caching, "BUDGET", 5000)
    monkeypatch.setattr(caching.gc, "collect", lambda: 0)  # It would run at every step.
    processor, ids = Processor(BYTES, "json", max_tokens=200), [0]
    for token in (*b'{"a": [1, "b", {"c": null}]}', 256):
        assert token in processor.mask(ids)
        ids.append(token)
    assert processor.reply(ids).parsed == {"a": [1, "b", {"c": None}]}


@pytest.mark.parametrize("kind", [np.int32, np.int64])
def test_ids_of_numpy_types_take_their_own_transitions(kind):
    for text in (b'"ab"', b'"cdef"'):
        cursor = cursor_for({"enum": ["ab", "cdef"]})
        for token in text:
            assert token in cursor.compute_mask().mask
            cursor.advance(kind(token))
        assert cursor.step.may_end


@pytest.mark.parametrize("skipped", [0, 1])
def test_a_step_that_is_interrupted_can_be_repeated(monkeypatch, skipped):
    def interrupt(*_):
        raise KeyboardInterrupt

    processor, ids = Processor(BYTES, {"enum": [f"abc{skipped}", "abd"]}), [0, *b'"ab']
    for end in range(1, len(ids) - skipped):
        processor.mask(ids[:end])
    with monkeypatch.context() as patch:
        patch.setattr(Masks, "mask", interrupt)
        with pytest.raises(KeyboardInterrupt):
            processor.mask(ids)
    assert bytes(processor.mask(ids).allowed().tolist()) == b"cd"


def test_the_budget_empties_every_cache():
    first, second = caching.Cache(), caching.Cache(caching.BUDGET + 1)
    first.put("a", 1)
    second.put("b", 2)
    assert (first, second) == ({}, {"b": 2})


@pytest.mark.parametrize(("share", "is_kept"), [(0.5, True), (0.95, False)])
def test_caches_that_are_nearly_full_are_emptied_before_a_reply(monkeypatch, share, is_kept):
    cache = caching.Cache()
    cache.put("a", 1)
    monkeypatch.setattr(caching, "_spent", share * caching.BUDGET)
    Processor(BYTES, "json")
    assert bool(cache) == is_kept


def test_a_grammar_with_its_own_thought_gets_a_warning():
    grammar = Grammar('root ::= "<think>" [a-z]* "</think>" [0-9]')
    with pytest.warns(UserWarning, match="already handles the thought"):
        Processor(BYTES, grammar, profile="think")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_walks_that_favour_straddling_tokens_end_validly():
    outcomes = list(map(Walker(data.vocabulary("llama3")).walk, range(300)))
    assert set(outcomes) == {"valid", "refused"}
    assert outcomes.count("valid") > 200
