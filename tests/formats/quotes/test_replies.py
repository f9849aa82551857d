"""Quotes as users meet them: in types, at the cap, with offsets, and with no source."""

import gc
import json
import random
import weakref
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pydantic import BaseModel, Field

from constrained import BudgetError, OptionError, Processor, Quote, SchemaError, SchemaWarning
from constrained.formats import compile as compiling
from constrained.formats.quotes.source import source_of
from tests.engine.support import after, record, toy, write
from tests.formats.quotes.support import QUOTE, legal_spans, texts

WORDS = toy("Ada", " Love", "lace", '":"', '","', '"}', '"]', " said")
TEXT = 'Adam met Ada Lovelace.\nShe said "hi 👋" to Ada.'


class AsModel(BaseModel):
    who: Quote


@dataclass
class AsDataclass:
    who: Quote


class AsDict(TypedDict):
    who: Quote


@pytest.mark.parametrize("format", [AsModel, AsDataclass, AsDict, record(who=QUOTE)])
def test_a_quote_is_a_field_of_any_kind_of_type(format):
    reply = write(WORDS, format, '{"who":"Ada Lovelace"}', source=TEXT)
    parsed = reply.parsed if isinstance(reply.parsed, dict) else vars(reply.parsed)
    assert parsed == {"who": "Ada Lovelace"}
    assert reply.sources == {"/who": (9, 21)}
    assert b"B" not in after(WORDS, format, '{"who":"Ada ', source=TEXT)


def test_a_quote_is_a_whole_format_and_exact_through_escapes():
    span = 'Lovelace.\nShe said "hi 👋"'
    reply = write(WORDS, Quote, json.dumps(span), source=TEXT)
    assert reply.parsed == TEXT[slice(*reply.sources[""])] == span


def test_offsets_skip_the_inside_of_words_and_follow_repeats():
    reply = write(WORDS, list[Quote], '["Ada","Ada","Ada"]', source=TEXT)
    assert list(reply.sources.values()) == [(9, 12), (42, 45), (9, 12)]


def test_only_strings_and_numbers_outside_enums_have_sources():
    class Person(BaseModel):
        nickname: Quote | None
        kind: Literal["Ada", "other"]
        known: bool
        town: str

    answer = '{"nickname":null,"kind":"Ada","known":true,"town":"Paris"}'
    assert write(WORDS, Person, answer, source=TEXT).sources == {"/town": None}


def test_a_quote_ends_inside_a_word_only_if_asked():
    assert b'"' not in after(WORDS, Quote, '"Ada Love', source=TEXT)
    assert b'"' in after(WORDS, Quote, '"Ada Love', source=TEXT, whole_words=False)
    assert b'"' in after(WORDS, Quote, '"京', source="東京に行く")


def test_lengths_limit_a_quote():
    short = Annotated[Quote, Field(min_length=4, max_length=8)]
    assert after(WORDS, short, '"Ada', source=TEXT) == {b"m", b"."}


@given(texts, st.integers(0, 12), st.integers(0, 99))
def test_a_random_model_quotes_the_source_at_any_cap(text, spare, seed):
    legal, scores = legal_spans(text), np.random.default_rng(seed)
    schema = record(a=QUOTE, b={"type": "array", "items": QUOTE, "minItems": 1})
    assume(legal)
    try:
        processor = Processor(WORDS, schema, source=text, max_tokens=22 + spare)
    except BudgetError:
        assume(False)
    ids = []
    while len(ids) < 22 + spare and not WORDS.eos_ids.intersection(ids[-1:]):
        ids.append(int(processor(ids, scores.random(len(WORDS), dtype=np.float32)).argmax()))
    reply = processor.reply(ids)
    quotes = [reply.parsed["a"], *reply.parsed["b"]]
    assert [text[start:end] for start, end in reply.sources.values()] == quotes
    assert legal.issuperset(quotes)


def test_without_a_source_a_quote_is_a_warning():
    with pytest.warns(SchemaWarning, match="source"):
        reply = write(WORDS, AsModel, '{"who":"Bob"}')
    assert (reply.parsed.who, reply.sources, len(reply.warnings)) == ("Bob", {}, 1)
    with pytest.raises(SchemaError, match="source"):
        Processor(WORDS, AsModel, strict=True)
    Processor(WORDS, AsModel, strict=True, source=TEXT)


def test_a_source_with_no_span_leaves_only_the_other_values():
    assert write(WORDS, Quote | None, '"Ada"', source=" \n").parsed is None
    assert write(WORDS, list[Quote], '["Ada"]', source="").parsed == []
    with pytest.raises(SchemaError, match="no span") as raised:
        Processor(WORDS, AsModel, source="")
    assert raised.value.pointer == "/properties/who"


def test_an_enum_of_quotes_keeps_the_values_in_the_source():
    assert after(WORDS, QUOTE | {"enum": ["She", "Bob"]}, '"', source=TEXT) == {b"S"}


@pytest.mark.parametrize(
    ("schema", "answer", "keyword"),
    [
        (QUOTE | {"pattern": "^S"}, '"Ada"', "pattern"),
        ({"type": "string", "not": QUOTE}, '"Ada"', "format"),
        ({"type": "object", "propertyNames": QUOTE}, '{"Bob":1}', "format"),
    ],
)
def test_what_the_mask_cannot_hold_is_a_warning_and_is_validated(schema, answer, keyword):
    with pytest.warns(SchemaWarning) as warned:
        reply = write(WORDS, schema, answer, source=TEXT)
    assert [warning.message.keyword for warning in warned] == [keyword]
    assert "breaks the schema" in reply.error


@pytest.mark.parametrize("source", [b"bytes", ["a list"], "\ud800", "a" * 4_000_001], ids=range(4))
def test_a_source_that_cannot_work_is_refused(source):
    with pytest.raises(OptionError, match="source"):
        Processor(WORDS, Quote, source=source)


@pytest.mark.slow
def test_a_schema_is_compiled_once_and_no_cache_keeps_a_source(monkeypatch):
    class Text(str):
        """Unlike a plain string, it can be referred to weakly."""

    compiles, compile_schema = [], compiling.compile_schema
    monkeypatch.setattr(
        compiling, "compile_schema", lambda *a, **k: compiles.append(a) or compile_schema(*a, **k)
    )
    items = {"anyOf": [QUOTE, {"type": "string", "pattern": "^x$"}]}
    schema = record(once=QUOTE, set={"type": "array", "items": items, "uniqueItems": True})
    for number in random.Random(0).sample(range(1000), 3):
        text = Text(f"{TEXT} {number}")
        references = weakref.ref(text), weakref.ref(source_of(text, whole_words=True))
        answer = f'{{"once":"{number}","set":["Ada","Ada Lovelace"]}}'
        assert write(WORDS, schema, answer, source=text, max_tokens=50).content == answer
        del text
        gc.collect()
        gc.collect()  # The first pass frees the source, and only then its key.
        assert [reference() for reference in references] == [None, None]
    assert len(compiles) == 1
