"""No shape is left that has no value."""

import json

import pytest
from hypothesis import assume, given

from constrained.errors import SchemaError
from constrained.formats.json import endings, shortest
from constrained.formats.schema.shapes import Array, Object, Union
from tests.formats.schema.support import anything, compiled, holds


def unique(items, count, **more):
    return {"type": "array", "items": items, "minItems": count, "uniqueItems": True, **more}


def record(**properties):
    return {"type": "object", "properties": properties, "additionalProperties": False}


BOOLEAN = {"type": "boolean"}
DOMAINS = [
    (BOOLEAN, 2),
    ({"enum": [1, 1.0, True, "1"]}, 3),
    ({"type": "integer", "minimum": 1, "maximum": 50}, 50),
    ({"type": "number", "minimum": 0, "maximum": 1, "multipleOf": 0.25}, 5),
    ({"type": "string", "pattern": "^[ab]{1,2}$"}, 6),
    ({"anyOf": [{"enum": [1, 2]}, {"type": "integer", "minimum": 2, "maximum": 3}]}, 3),
    (record(a=BOOLEAN, b=BOOLEAN), 9),
    (record(a=BOOLEAN, b=BOOLEAN) | {"maxProperties": 1}, 5),
    ({"type": "array", "items": BOOLEAN, "maxItems": 2}, 7),
    (unique(BOOLEAN, 0), 5),
]


@pytest.mark.parametrize(("items", "size"), DOMAINS)
def test_unique_items_need_enough_values(items, size):
    assert compiled(unique(items, size)).root.shapes
    with pytest.raises(SchemaError, match="unsatisfiable"):
        compiled(unique(items, size + 1))


def test_unique_items_in_a_tuple_need_a_value_each():
    one, either = {"const": 1}, {"enum": [1, 2]}
    assert compiled(unique(False, 2, prefixItems=[either, one])).root.shapes
    with pytest.raises(SchemaError, match="unsatisfiable"):
        compiled(unique(either, 3, prefixItems=[either, one]))


def test_a_position_with_few_values_does_not_starve_the_others():
    source = unique({"type": "integer"}, 3, prefixItems=[{"const": 0}, BOOLEAN])
    assert holds(compiled(source).root, [0, True, 1])
    source = unique({"type": "integer"}, 3, maxItems=3, contains={"const": 0})
    assert holds(compiled(source).root, [0, 1, 2])


def test_the_shortest_item_is_left_for_the_position_that_needs_it():
    nulls = {"type": "object", "additionalProperties": {"type": "null"}}
    root = compiled(unique(False, 3, prefixItems=[nulls, nulls, {"const": {}}])).root
    assert holds(root, json.loads(shortest(root)))


def test_the_search_for_unique_items_is_bounded(monkeypatch):
    monkeypatch.setattr(endings, "_MOST_MOVES", 100)
    with pytest.raises(SchemaError, match="no valid answer"):
        shortest(compiled(unique({"type": "integer"}, 50, prefixItems=[{"const": 0}])).root)


def test_recursion_can_supply_unique_items():
    nested = {"type": "array", "items": {"$ref": "#/$defs/nested"}, "maxItems": 1}
    source = unique({"$ref": "#/$defs/nested"}, 5) | {"$defs": {"nested": nested}}
    assert compiled(source).root.shapes


def test_a_count_of_properties_needs_enough_keys():
    source = record(a=True) | {"patternProperties": {"^[abc]$": True}}
    assert compiled(source | {"minProperties": 3}).root.shapes
    with pytest.raises(SchemaError, match="unsatisfiable"):
        compiled(source | {"minProperties": 4})


def test_an_endless_recursion_is_never_entered():
    endless = record(next={"$ref": "#/$defs/endless"}) | {"required": ["next"]}
    source = record(a={"$ref": "#/$defs/endless"}, b={"items": {"$ref": "#/$defs/endless"}})
    (shape,) = compiled(source | {"$defs": {"endless": endless}}).root.shapes
    assert list(shape.properties) == ["b"]
    assert [s.max_items for s in shape.properties["b"].shapes if isinstance(s, Array)] == [0]


@given(anything)
def test_every_shape_has_a_value(source):
    try:
        unions = [compiled(source).root]
    except SchemaError:
        assume(False)
    for union in unions:
        for shape in union.shapes:
            assert holds(Union([shape]), json.loads(shortest(Union([shape]))))
            inner = [*shape.prefix, shape.items] if isinstance(shape, Array) else []
            if isinstance(shape, Object):
                inner = [*shape.properties.values(), *(value for _, value in shape.extras)]
            unions += [member for member in dict.fromkeys(inner) if member not in unions]
