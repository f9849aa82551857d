"""Rewritten schemas under the real processor."""

import json

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from benchmarks.conformance_engines import Verdict, ours
from constrained import Processor, SchemaError, SchemaWarning
from constrained.formats.json import shortest
from constrained.formats.schema import limits
from tests.formats.schema.support import anything, compiled
from tests.formats.schema.test_refusals import chain, nested
from tests.formats.schema.walks import BYTES, random_reply

STRICT = ours(BYTES, strict=True)


def spell(text):
    return list(text.encode())


def allows(schema, text):
    return STRICT(schema)(spell(text)) is not Verdict.MASKED


@given(anything, st.integers(0, 40), st.integers(0, 99))
def test_a_rewritten_schema_ends_validly_in_time(source, spare, seed):
    try:
        cap = len(shortest(compiled(source, strict=True).root).encode()) + 1 + spare
    except SchemaError:
        assume(False)
    reply = random_reply(source, seed, max_tokens=cap, strict=True, max_digits=6)
    assert reply.valid
    assert Draft202012Validator(source).is_valid(json.loads(reply.content))


COUNTS = {"patternProperties": {"^n_": {"type": "integer"}}, "properties": {"n_0": {"minimum": 1}}}
WORDS = "arm-v15|multi|x86(_64)?|Fire"


@pytest.mark.parametrize(
    ("schema", "valid", "invalid"),
    [
        (COUNTS, '{"n_0": 1, "n_a": 0, "b": "x"}', '{"n_a": "x"}'),
        (COUNTS, '{"b": "x", "n_a": 0}', r'{"\u006e_a": "x"}'),
        (
            COUNTS | {"additionalProperties": {"type": "null"}, "properties": {"a": {}}},
            '{"a": 1}',
            '{"b": 1}',
        ),
        (
            {"patternProperties": {WORDS: {"type": "null"}}},
            '{"a": 1, "Fire": null}',
            '{"aFire": 1}',
        ),
        ({"patternProperties": {WORDS: {"type": "null"}}}, '{"a": 1}', r'{"\u0046ire": 1}'),
        (
            {"patternProperties": {"a": {"minimum": 1}, "b": {"maximum": 2}}},
            '{"ab": 2, "a": 3}',
            '{"ab": 3}',
        ),
        (
            {
                "patternProperties": {"a": {"$ref": "#"}},
                "properties": {"a": {"$ref": "#"}},
                "type": "object",
            },
            '{"a": {}}',
            '{"a": 1}',
        ),
        ({"enum": [1e-7, 2.0]}, "0.0000001", "0.1"),
    ],
)
def test_the_grammar_holds_what_the_shapes_do(schema, valid, invalid):
    assert allows(schema, valid)
    assert not allows(schema, invalid)


@pytest.mark.parametrize(
    "schema",
    [
        nested(limits.MAX_NESTING),
        chain(limits.MAX_DEPTH - 1, lambda ref: {"type": ["array", "null"], "items": ref}),
        chain(limits.MAX_CHAIN - 1, lambda ref: {"allOf": [ref], "maxLength": 1}),
        {"type": "array", "items": {"type": "string", "maxLength": 10**12}, "maxItems": 10**9},
    ],
    ids=["nesting", "depth", "references", "huge bounds"],
)
def test_a_schema_at_a_limit_works(schema):
    assert allows(schema, shortest(compiled(schema).root))


def test_the_default_mode_warns_and_then_reports():
    schema = {"contains": {"const": 1}}
    with pytest.warns(SchemaWarning, match="contains"):
        Processor(BYTES, schema)
    with pytest.warns(SchemaWarning):
        feed = ours(BYTES, strict=False)(schema)
    assert (feed(spell("[2, 1]")), feed(spell("[2]"))) == (Verdict.ALLOWED, Verdict.REPORTED)
