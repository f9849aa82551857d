"""Small random schemas and values, and a second opinion on what a graph of shapes allows."""

import json

from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from constrained.errors import SchemaError
from constrained.formats.schema import compile_schema, read_format
from constrained.formats.schema.numbers import Number
from constrained.formats.schema.shapes import Array, Literals
from constrained.formats.schema.strings import String

NAMES = ["a", "b", "ab", "c"]
SCALARS = [None, True, False, 0, 1, 2, 3, -1, 1.5, "", "a", "b", "ab", "abc"]
PATTERNS = ["^a", "b$", "a", "^[ab]+$", "^.$"]
TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]

scalars = st.sampled_from(SCALARS)
names = st.sampled_from(NAMES)
name_lists = st.lists(names, min_size=1, max_size=2, unique=True)
counts = st.integers(0, 3)


def compiled(format, *, strict=False):
    return compile_schema(read_format(format), strict=strict)


def some_values(random, count):
    """Values over so few names and scalars that they often hit a schema's corners."""

    def value(depth):
        kind = random.random()
        if depth == 0 or kind < (0.1 if depth == 3 else 0.7):
            return random.choice(SCALARS)
        size = random.randint(0, 3)
        if random.random() < 0.4:
            return [value(depth - 1) for _ in range(size)]
        return {name: value(depth - 1) for name in random.sample([*NAMES, "d"], size)}

    return [*SCALARS, [], {}, *(value(3) for _ in range(count))]


def keywords(inner):
    """A strategy for the value of each keyword, given one for subschemas."""
    several = st.lists(inner, min_size=1, max_size=3)
    return {
        "type": st.sampled_from(TYPES) | st.lists(st.sampled_from(TYPES), min_size=1, unique=True),
        "const": scalars | st.lists(scalars, max_size=2) | st.dictionaries(names, scalars),
        "enum": st.lists(scalars, min_size=1, max_size=4),
        "pattern": st.sampled_from(PATTERNS),
        "multipleOf": st.sampled_from([0.5, 2, 3]),
        "uniqueItems": st.just(True),
        "required": name_lists,
        "dependentRequired": st.dictionaries(names, name_lists, min_size=1, max_size=3),
        "patternProperties": st.dictionaries(st.sampled_from(PATTERNS), inner, max_size=2),
        **dict.fromkeys(["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"], counts),
        **dict.fromkeys(["minLength", "maxLength", "minItems", "maxItems"], counts),
        **dict.fromkeys(["minProperties", "maxProperties", "minContains", "maxContains"], counts),
        **dict.fromkeys(["allOf", "anyOf", "oneOf", "prefixItems"], several),
        **dict.fromkeys(["items", "contains", "additionalProperties", "propertyNames"], inner),
        **dict.fromkeys(["not", "if", "then", "else"], inner),
        **dict.fromkeys(["unevaluatedProperties", "unevaluatedItems"], inner),
        **dict.fromkeys(
            ["properties", "dependentSchemas"], st.dictionaries(names, inner, max_size=3)
        ),
    }


def schemas_of(chosen, inner, most=3):
    values = keywords(inner)
    picks = st.lists(st.sampled_from(chosen), min_size=1, max_size=most, unique=True)
    return picks.flatmap(lambda keys: st.fixed_dictionaries({key: values[key] for key in keys}))


_SCALAR_KEYWORDS = ["type", "const", "enum", "pattern", "minimum", "exclusiveMaximum", "maxLength"]
_OBJECT_KEYWORDS = ["properties", "required", "additionalProperties", "patternProperties"]
leaves = st.booleans() | schemas_of(_SCALAR_KEYWORDS, st.nothing(), 2)
objects = schemas_of([*_OBJECT_KEYWORDS, "minProperties", "maxProperties"], leaves)
arrays = schemas_of(["items", "prefixItems", "minItems", "maxItems", "uniqueItems"], leaves)
plain = leaves | objects | arrays
_EVERY_KEYWORD = list(keywords(st.nothing()))
anything = schemas_of(_EVERY_KEYWORD, plain | schemas_of(_EVERY_KEYWORD, plain), 4)


def holds(union, value):
    """Whether the shapes allow `value`, with its keys in any order."""
    return any(_fits(shape, value) for shape in union.shapes)


def _fits(shape, value):
    if isinstance(shape, Literals):
        return any(
            value == it and (type(value) is bool) == (type(it) is bool) for it in shape.values
        )
    if isinstance(shape, String):
        return isinstance(value, str) and shape.accepts(value)
    if isinstance(shape, Number):
        return type(value) in (int, float) and shape.contains(value)
    if isinstance(shape, Array):
        if not isinstance(value, list) or not _between(value, shape.min_items, shape.max_items):
            return False
        if shape.unique and len({json.dumps(v, sort_keys=True) for v in value}) < len(value):
            return False
        return all(map(holds, [*shape.prefix, *[shape.items] * len(value)], value))
    return (
        isinstance(value, dict)
        and _between(value, shape.min_properties, shape.max_properties)
        and shape.required <= value.keys()
        and all(_has_member(shape, key, member) for key, member in value.items())
    )


def _between(members, least, most):
    return len(members) >= least and (most is None or len(members) <= most)


def _has_member(shape, key, value):
    if key in shape.properties:
        return holds(shape.properties[key], value)
    matches = [union for keys, union in shape.extras if keys.accepts(key)]
    assert len(matches) <= 1
    return any(holds(union, value) for union in matches)


def is_valid(schema, value):
    try:
        schema.parse(json.dumps(value))
    except ValueError:
        return False
    return True


def assert_equivalent(source, random, draft=Draft202012Validator):
    """The shapes and `parse` agree with jsonschema. After a warning, shapes may allow more."""
    reference = draft(source)
    values = some_values(random, 60)
    try:
        schema = compiled(source)
    except SchemaError as error:
        if "unsatisfiable" not in error.problem:
            raise
        assert not any(map(reference.is_valid, values))
        return
    for value in values:
        valid = reference.is_valid(value)
        assert is_valid(schema, value) == valid, value
        if valid or not schema.unenforced:
            assert holds(schema.root, value) == valid, value
