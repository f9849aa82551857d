"""Every valid answer is allowed, however it is spelled, ordered and cut into tokens."""

import json
import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from benchmarks import data
from benchmarks.conformance import shuffled
from constrained import OptionError, Processor, Vocabulary
from tests.formats.schema.support import anything, some_values

from .test_masks import vocabulary_for

pytestmark = pytest.mark.filterwarnings("ignore::constrained.SchemaWarning")

NUMBER, TEXT = {"type": "number"}, {"type": "string"}
MIXED = {
    "type": "object",
    "properties": {"a": NUMBER, "x": NUMBER, "b": NUMBER, "y": NUMBER},
    "required": ["a", "b"],
}
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**30), 10**30)
    | st.text(max_size=5)
    | st.floats(allow_nan=False, allow_infinity=False),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=6,
)


def passes(format, text, vocabulary=None, seed=0, **options):
    """Whether `text`, cut into tokens at random, is never masked and comes back untouched."""
    vocabulary, chance = vocabulary or vocabulary_for("spanning"), random.Random(seed)
    processor = Processor(vocabulary, format, max_tokens=100_000, **options)
    ids, rest = [0], text.encode()

    def wanting(token):
        return (np.arange(len(vocabulary)) == token).astype(np.float32)

    while rest:
        token = chance.choice(
            [i for i in vocabulary.prefixes_of(rest) if i not in vocabulary.special_ids]
        )
        if token not in processor.mask(ids, wanting(token)):
            return False
        ids, rest = [*ids, token], rest[len(vocabulary.tokens[token]) :]
    if (end := min(vocabulary.eos_ids)) not in processor.mask(ids, wanting(end)):
        return False
    reply = processor.reply([*ids, end])
    return (reply.valid, reply.content, reply.interventions) == (True, text, [])


def spelled(value, chance):
    ascii_only, indent = chance.random() < 0.5, chance.choice([None, 0, 2, "\t"])
    text = json.dumps(shuffled(value, chance), ensure_ascii=ascii_only, indent=indent)
    return text.replace("/", "\\/") if chance.random() < 0.3 else text


@pytest.mark.slow
@given(values, st.randoms(use_true_random=False))
def test_any_value_passes_where_anything_may(value, chance):
    text = spelled(value, chance)
    assert passes({}, text), text


@given(anything, st.integers(0, 99))
def test_any_valid_instance_passes(schema, seed):
    chance, reference = random.Random(seed), Draft202012Validator(schema)
    for value in list(filter(reference.is_valid, some_values(chance, 20)))[-6:]:
        text = spelled(value, chance)
        assert passes(schema, text, seed=seed, key_order="any"), text


def test_real_instances_pass_on_a_real_vocabulary(corpora):
    source, chance = data.vocabulary("llama3"), random.Random(0)
    vocabulary = Vocabulary(source.tokens, source.eos_ids, source.special_ids)
    rows = [row for row in data.maskbench(60, seed=3) if len(json.dumps(row)) < 5000]
    cases = [(row, test["data"]) for row in rows for test in row["tests"][:2] if test["valid"]]
    assert len(cases) > 20
    for row, value in cases:
        assert passes(row["schema"], spelled(value, chance), vocabulary, key_order="any"), row[
            "name"
        ]


@pytest.mark.parametrize(
    ("keys", "orders"),
    [
        ("ab", {"schema", "required", "any"}),
        ("axbyz", {"schema", "required", "any"}),
        ("yaxb", {"required", "any"}),
        ("abzx", {"required", "any"}),
        ("ba", {"any"}),
        ("zab", {"any"}),
        ("ax", set()),
        ("axbx", set()),
        ("aba", set()),
    ],
)
def test_key_order(keys, orders):
    text = "{" + ",".join(f'"{key}":1' for key in keys) + "}"
    assert {
        it for it in ("schema", "required", "any") if passes(MIXED, text, key_order=it)
    } == orders
    assert passes(MIXED, text) == ("required" in orders)


def test_an_unknown_key_order_is_refused():
    with pytest.raises(OptionError, match="key_order must be"):
        passes(MIXED, "{}", key_order="sorted")


def test_required_keys_are_still_forced():
    schema = {"properties": {"first": NUMBER, "second": NUMBER}, "required": ["first", "second"]}
    processor = Processor(
        vocabulary_for("usual"), schema | {"type": "object"}, separators=(",", ":")
    )
    processor.observe([0])
    assert processor.forced() == b'{"first":'


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"properties": {"note": TEXT, "order_id": NUMBER}}, '{"order_id": 1, "note": ""}'),
        ({"properties": {"order_id": NUMBER, "note": TEXT}}, '{"note": "", "order_id": 1}'),
        ({"properties": {"u": TEXT}}, r'{"u": "a\/b \u0061 \uD83D\ude00"}'),
        ({"type": "string", "format": "uri"}, r'"http:\/\/a.b\/?c\u003dd"'),
        ({"enum": ["é/", "<"]}, r'"\u00E9\/"'),
        ({"properties": {"é": NUMBER}, "additionalProperties": False}, r'{"\u00e9": 1}'),
        ({"type": "number", "minimum": 0}, "3e-05"),
        ({"type": "number", "maximum": 1e22, "multipleOf": 0.5}, "1e+21"),
        ({"enum": [2.0, 1e-7]}, "2"),
        ({"enum": [2.0, 1e-7]}, "2.0"),
        ({"const": 1e30}, "1e+30"),
        ({"const": 2**53 + 1}, str(2**53 + 1)),
        ({"enum": [2.0, 1e-7]}, "1e-7"),
    ],
)
def test_a_legal_spelling_passes(schema, text):
    assert all(passes(schema, text, seed=seed) for seed in range(4))


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        ({"properties": {"a": NUMBER}}, r'{"\u0061": "disguised"}'),
        ({}, r'{"/": 1, "\/": 2}'),
        ({"uniqueItems": True}, "[1, 1.0e0]"),
        (TEXT, r'"\ud800"'),
        (NUMBER, "1e999"),
        ({"const": 2**53 + 1}, str(2**53)),
    ],
)
def test_a_spelling_dodges_no_rule(schema, text):
    assert not any(passes(schema, text, seed=seed) for seed in range(4))
