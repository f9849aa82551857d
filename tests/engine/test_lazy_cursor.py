"""The lazy cursor and the masks made ahead change the cost of a step, and never its mask."""

import json
import threading
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from constrained import FAMILIES, Processor, Vocabulary
from constrained.engine.cursor import Cursor
from constrained.engine.lazy_cursor import LazyCursor
from constrained.engine.setup import Setup
from constrained.formats.json.masking import Masks
from constrained.options import Settings

PIECES = [b"<eos>", b"</think>", b"</response>", b'{"', b'":', b'",', b' "', b"ab", b"1234"]
BYTES = [bytes([byte]) for byte in range(256)]
VOCABULARY = Vocabulary([*PIECES, *BYTES], eos_ids=[0], special_ids=[1])
WORDS = 9
PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
        "home": {"type": "object", "properties": {"city": {"type": "string"}}},
    },
    "additionalProperties": False,
}
FORMATS = [PERSON, "json", {"type": "string"}, {"type": "number"}, {"type": "array"}]
PROFILES = [FAMILIES["none"], FAMILIES["think"]]
PROFILES += [family for family in FAMILIES.values() if "</response>" in family.terminators]


@pytest.mark.slow
@settings(max_examples=40)
@given(
    st.sampled_from(FORMATS),
    st.sampled_from(PROFILES),
    st.sampled_from([None, 60, 150, 4096]),
    st.sampled_from([0.2, 0.99]),
    st.integers(0, 999),
)
def test_it_gives_the_cursor_s_masks_through_loops_caps_and_rollbacks(
    format, profile, cap, repeating, seed
):
    setup = Setup(VOCABULARY, format, profile, Settings(max_tokens=cap, think_budget=3))
    cursor, lazy, random = (
        Cursor(setup, "<think>"),
        LazyCursor(Cursor(setup, "<think>"), WORDS),
        Random(seed),
    )
    cursor.transitions = None  # It decides in full, with no table.
    for _ in range(200):
        if cursor.finished or random.random() < 0.03:
            count = min(random.choice([1, 1, 3, 3, 3, 40]), cursor.step.count)
            cursor.rollback(count)
            lazy.rollback(count)
        result = cursor.compute_mask()
        allowed = result.mask.allowed().tolist()
        assert lazy.row == result.mask.bits(WORDS).tobytes()
        if (stray := random.randrange(-1, 32 * WORDS + 1)) not in allowed:
            assert not lazy.advance(stray)
        token = cursor.step.token
        if token not in allowed or random.random() > repeating:
            token = random.choice(allowed[: random.choice([8, None])])
        cursor.advance(token, result)
        assert lazy.advance(token)
        assert lazy.ended == (cursor.step.ended == "end token")
        assert lazy.interventions == cursor.step.interventions
    assert lazy.catch_up().reply(1) == cursor.reply(1)


@pytest.mark.parametrize("block", [b"a", b"so it goes, and "])
def test_it_breaks_a_loop_at_the_same_token(block):
    setup = Setup(VOCABULARY, PERSON, FAMILIES["none"], Settings())
    cursor, lazy = Cursor(setup, ""), LazyCursor(Cursor(setup, ""), WORDS)
    for token in VOCABULARY.spell(b'{"name": "Well' + block * 100):
        mask = cursor.compute_mask().mask
        assert lazy.row == mask.bits(WORDS).tobytes()
        if token not in mask:
            break
        cursor.advance(token)
        assert lazy.advance(token)
    assert lazy.interventions == ("loop",)


def test_a_plain_answer_moves_the_cursor_only_over_its_first_token():
    cursor = Cursor(Setup(VOCABULARY, PERSON, FAMILIES["none"], Settings(max_tokens=4096)), "")
    lazy = LazyCursor(cursor, WORDS)
    for token in [*VOCABULARY.spell(b'{"name": "Ada", "tags": ["a"]}'), 0]:
        assert lazy.advance(token)
    assert (lazy.ended, cursor.step.count) == (True, 1)
    assert lazy.catch_up().reply(1).parsed == {"name": "Ada", "tags": ["a"]}


@pytest.mark.parametrize("indent", [None, 2])
def test_a_thought_leaves_few_masks_for_the_answer_to_make(monkeypatch, indent):
    text = json.dumps({"name": "Ada", "tags": ["a"], "home": {"city": "Oslo"}}, indent=indent)
    make, made = Masks.mask, []
    monkeypatch.setattr(Masks, "mask", lambda *given: made.append(1) or make(*given))
    monkeypatch.setattr("constrained.engine.lookahead._MOST_SECONDS", 60)
    counts = {}
    for prompt, closing in (("</think>", []), ("<think>", [1])):
        vocabulary = Vocabulary([*PIECES, *BYTES], eos_ids=[0], special_ids=[1])
        processor = Processor(vocabulary, PERSON, profile="think", prompt=prompt)
        wait_for_masks()
        processor.mask([])
        wait_for_masks()
        made.clear()
        ids = closing + vocabulary.spell(text.encode())
        assert all(ids[at] in processor.mask(ids[:at]) for at in range(len(ids)))
        counts[prompt] = len(made)
    assert counts["<think>"] < counts["</think>"] / 2


def wait_for_masks():
    for thread in threading.enumerate():
        if thread.name == "constrained-masks":
            thread.join()
