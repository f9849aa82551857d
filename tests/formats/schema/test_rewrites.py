"""Each rewrite allows exactly what its source does under jsonschema."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jsonschema import Draft3Validator, Draft4Validator, Draft7Validator

from tests.formats.schema import support
from tests.formats.schema.support import (
    PATTERNS,
    anything,
    arrays,
    assert_equivalent,
    compiled,
    counts,
    holds,
    is_valid,
    leaves,
    name_lists,
    names,
    objects,
    plain,
)

pytestmark = pytest.mark.slow

randoms = st.randoms(use_true_random=True)


def having(**required):
    return st.fixed_dictionaries({key.rstrip("_"): value for key, value in required.items()})


def beside(rewritten, siblings):
    return st.builds(lambda first, second: {**first, **second}, siblings | st.just({}), rewritten)


def several(branches):
    return st.lists(branches, min_size=2, max_size=4)


def maps(keys, values):
    return st.dictionaries(keys, values, min_size=1, max_size=3)


tagged = st.builds(
    lambda tag, rest: {"type": "object", "properties": {"a": tag, "b": rest}, "required": ["a"]},
    having(enum=st.lists(support.scalars, min_size=1, max_size=2)),
    leaves,
)
in_place = st.one_of(
    having(anyOf=several(objects | arrays)),
    having(oneOf=several(objects | arrays)),
    having(allOf=several(objects | arrays)),
    having(if_=plain, then=plain, else_=plain),
    having(dependentSchemas=maps(names, objects)),
    having(contains=leaves),
)
itself = st.sampled_from([{"$ref": "#"}, {"not": {"$ref": "#"}}])

REWRITES = {
    "allOf": having(allOf=several(plain)),
    "anyOf": beside(having(anyOf=several(plain)), objects),
    "oneOf": having(oneOf=several(plain)),
    "oneOf with a discriminator": having(oneOf=several(tagged | objects)),
    "oneOf of required sets": beside(having(oneOf=several(having(required=name_lists))), objects),
    "not of scalars": having(not_=leaves),
    "not of objects": beside(having(not_=objects), objects),
    "not of arrays": beside(having(not_=arrays), arrays),
    "if then else": beside(having(if_=plain, then=plain, else_=plain), objects),
    "if then": having(allOf=several(having(if_=tagged, then=objects))),
    "dependentRequired": beside(having(dependentRequired=maps(names, name_lists)), objects),
    "dependentSchemas": beside(having(dependentSchemas=maps(names, objects)), objects),
    "propertyNames": beside(having(propertyNames=leaves | having(anyOf=several(leaves))), objects),
    "patternProperties": beside(
        having(patternProperties=maps(st.sampled_from(PATTERNS), leaves)), objects
    ),
    "property counts": beside(having(minProperties=counts, maxProperties=counts), objects),
    "unique items": beside(having(uniqueItems=st.just(True), minItems=counts), arrays),
    "contains": beside(
        having(contains=leaves, minContains=counts, maxContains=counts, maxItems=counts), arrays
    ),
    "unevaluatedProperties": beside(having(unevaluatedProperties=leaves), in_place),
    "unevaluatedItems": beside(having(unevaluatedItems=leaves), in_place),
    "recursion": beside(having(properties=maps(names, itself), items=itself), in_place),
    "all together": anything,
}


@pytest.mark.parametrize("name", REWRITES)
@given(data=st.data(), random=randoms)
def test_a_rewrite_is_equivalent_to_its_source(name, data, random):
    assert_equivalent(data.draw(REWRITES[name]), random)


typed = having(type=st.sampled_from(support.TYPES))
draft3_field = having(type=st.sampled_from([*support.TYPES, "any"]), required=st.booleans())
OLDER = {
    Draft7Validator: st.one_of(
        having(dependencies=maps(names, name_lists | objects)),
        having(items=several(leaves), additionalItems=leaves),
        having(
            **{"$ref": st.just("#/definitions/a")},
            # We enforce this later keyword under any draft, where the oracle ignores it.
            definitions=having(a=plain.filter(lambda schema: "prefixItems" not in str(schema))),
            type=st.just("null"),
        ),
    ),
    Draft4Validator: having(
        minimum=counts,
        exclusiveMinimum=st.booleans(),
        maximum=counts,
        exclusiveMaximum=st.booleans(),
    ),
    Draft3Validator: st.one_of(
        having(properties=maps(names, draft3_field), dependencies=maps(names, names)),
        having(divisibleBy=st.integers(1, 3), extends=typed | several(typed)),
        having(type=several(typed | st.just("null")), disallow=st.sampled_from(support.TYPES)),
    ),
}


@pytest.mark.parametrize("draft", OLDER)
@given(data=st.data(), random=randoms)
def test_older_drafts_mean_what_they_meant(draft, data, random):
    source = {"$schema": draft.META_SCHEMA["$schema"], **data.draw(OLDER[draft])}
    assert_equivalent(source, random, draft)


def closed(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


DRAFT7 = Draft7Validator.META_SCHEMA["$schema"]
ENFORCED = [
    ({"type": "string", "nullable": True}, [None, "a"], [1]),
    ({"type": "string", "enum": ["a"], "nullable": True}, ["a"], [None]),
    ({"$schema": DRAFT7, "type": "string", "nullable": True}, ["a"], [None]),
    ({"minimum": 1, "exclusiveMinimum": True}, [1.5], [1]),
    ({"items": [{"type": "null"}], "additionalItems": False}, [[None]], [[None, None], [1]]),
    ({"type": "string", "format": "colour"}, ["anything"], [1]),
    ({"oneOf": [{"format": "date"}, {"format": "uuid"}]}, ["2024-02-29"], ["2023-02-29", 1]),
    ({"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}, [{"a": 1}], [{}, {"a": 1, "b": 1}]),
    ({"oneOf": [closed(a=True), {"type": "object"}]}, [{"b": 1}, {"a": 1, "b": 1}], [{}, {"a": 1}]),
    (
        {"oneOf": [{"items": {"type": "null"}}, {"items": {"type": "string"}}], "maxItems": 4},
        [["a"]],
        [[]],
    ),
    ({"type": "integer", "not": {"enum": [1, 3]}}, [0, 2, 4], [1, 3]),
    ({"enum": [1, 2, 3, 4.5], "not": {"multipleOf": 2}}, [1, 3, 4.5], [2]),
    ({"enum": ["aa", "ab"], "pattern": r"^(.)\1$"}, ["aa"], ["ab"]),
    ({"enum": [1.0, True, 1e-7]}, [1, True, 1e-7], [False, 0]),
    ({"not": {"contains": {"const": 1}}}, [[], [2]], [[2, 1], "a"]),
    ({"propertyNames": {"enum": ["a", "b"]}}, [{"a": 1, "b": 2}], [{"c": 1}]),
    (
        {"$ref": "#/$defs/a", "$defs": {"a": closed(a=True)}, "unevaluatedProperties": False},
        [{"a": 1}],
        [{"b": 1}],
    ),
]


@pytest.mark.parametrize(("source", "valid", "invalid"), ENFORCED)
def test_usual_forms_are_wholly_enforced(source, valid, invalid):
    schema = compiled(source, strict=True)
    for value in (*valid, *invalid):
        expected = any(value is other for other in valid)
        assert holds(schema.root, value) == is_valid(schema, value) == expected, value


def test_conditions_on_one_discriminator_do_not_multiply():
    rules = [
        {"if": {"properties": {"kind": {"const": kind}}}, "then": {"required": [f"field{kind}"]}}
        for kind in range(60)
    ]
    base = {"type": "object", "properties": {"kind": {"enum": list(range(60))}}}
    schema = compiled({**base, "required": ["kind"], "allOf": rules}, strict=True)
    assert len(schema.root.shapes) == 60


def test_a_wide_one_of_is_within_the_limits():
    branches = [{"const": f"code{index}"} for index in range(3000)]
    branches += [closed(kind={"const": kind}) | {"required": ["kind"]} for kind in range(1000)]
    assert len(compiled({"oneOf": branches}, strict=True).root.shapes) == 1001
