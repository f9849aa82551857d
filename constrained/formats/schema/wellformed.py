"""Checking that the value of each keyword is well formed.

jsonschema's metaschema check takes milliseconds, longer than all the rest of a compile. So a table
of cheap tests checks each keyword, and the metaschema is asked only about one that fails. The table
takes the spellings of every draft from 4 on, and ignores annotations.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

TYPE_NAMES = frozenset({"object", "array", "string", "number", "integer", "boolean", "null"})

ONE_SCHEMA = (
    *("additionalProperties", "additionalItems", "contains", "propertyNames", "not"),
    *("if", "then", "else", "unevaluatedProperties", "unevaluatedItems"),
)
SCHEMA_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
SCHEMA_MAPS = ("properties", "patternProperties", "dependentSchemas")
DEFINITIONS = ("$defs", "definitions")
MAPS = frozenset((*SCHEMA_MAPS, *DEFINITIONS, "dependencies"))
HOLDERS = MAPS | {*ONE_SCHEMA, *SCHEMA_LISTS, "items"}
MINIMUMS = ("minLength", "minItems", "minProperties", "minContains")
MAXIMUMS = ("maxLength", "maxItems", "maxProperties", "maxContains")
BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")


def _schema(value: Any) -> bool:
    """Tell whether `value` can be a schema: an object or a boolean."""
    return type(value) is dict or type(value) is bool


def _schemas(value: Any) -> bool:
    """Tell whether `value` is a list of one or more schemas."""
    return type(value) is list and bool(value) and all(map(_schema, value))


def _string(value: Any) -> bool:
    """Tell whether `value` is a string."""
    return type(value) is str


def _names(value: Any) -> bool:
    """Tell whether `value` is a list of strings."""
    return type(value) is list and all(map(_string, value))


def _number(value: Any) -> bool:
    """Tell whether `value` is a finite number."""
    return type(value) is int or (type(value) is float and math.isfinite(value))


def _count(value: Any) -> bool:
    """Tell whether `value` is a whole number that is not negative."""
    return _number(value) and value >= 0 and value % 1 == 0


def _types(value: Any) -> bool:
    """Tell whether `value` is the name of a JSON type, or a list of such names."""
    if type(value) is str:
        return value in TYPE_NAMES
    return _names(value) and bool(value) and TYPE_NAMES.issuperset(value)


def _map_of(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    """Return a test for an object whose values all pass `test`."""
    return lambda value: type(value) is dict and all(map(test, value.values()))


TESTS: dict[str, Callable[[Any], bool]] = {
    **dict.fromkeys(ONE_SCHEMA, _schema),
    **dict.fromkeys(SCHEMA_LISTS, _schemas),
    **dict.fromkeys(SCHEMA_MAPS, _map_of(_schema)),
    **dict.fromkeys(MINIMUMS + MAXIMUMS, _count),
    **dict.fromkeys((*REFERENCES, "pattern", "format"), _string),
    **dict.fromkeys(("minimum", "maximum"), _number),
    **dict.fromkeys(
        ("exclusiveMinimum", "exclusiveMaximum"),
        lambda value: _number(value) or type(value) is bool,
    ),
    "type": _types,
    "enum": lambda value: type(value) is list,
    "items": lambda value: _schema(value) or _schemas(value),
    "required": _names,
    "multipleOf": lambda value: _number(value) and value > 0,
    "uniqueItems": lambda value: type(value) is bool,
    "dependentRequired": _map_of(_names),
    "dependencies": _map_of(lambda value: _schema(value) or _names(value)),
}


def fault(keyword: str, value: Any) -> str:
    """Return the metaschema's explanation of why `value` is malformed for `keyword`."""
    from jsonschema import Draft7Validator, Draft202012Validator
    from jsonschema.exceptions import best_match

    draft = Draft7Validator if keyword == "additionalItems" else Draft202012Validator
    metaschema = draft(draft.META_SCHEMA)
    error = best_match(metaschema.iter_errors({keyword: value}))
    if error is None:
        return "JSON has no infinity or NaN"
    return str((error.context[0] if error.context else error).message)[:300]


def remedy(keyword: str) -> str:
    """Return the advice for a malformed `keyword`."""
    if keyword == "type":
        return "Name one type, or list several."
    if keyword == "required":
        return "List the names of the required properties, beside `properties`."
    return f"Give `{keyword}` a value that JSON Schema allows."
