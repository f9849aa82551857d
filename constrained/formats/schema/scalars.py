"""Reading the keywords for strings, numbers and constants into cases."""

from __future__ import annotations

import math
from fractions import Fraction
from functools import partial
from typing import Any

from ...caching import cached
from ...errors import FormatError
from .formulas import (
    ANY_STRING,
    NOTHING,
    ArrayDraft,
    Case,
    Gap,
    Location,
    Node,
    ObjectDraft,
    Plain,
    identity,
)
from .limits import UNBOUNDED
from .numbers import Number
from .shapes import Literals, Scalar
from .string_formats import QUOTE
from .strings import String, search
from .wellformed import BOUNDS

PATTERN_REMEDY = "Write a smaller pattern, with no backreference or lookaround."


def maximum(node: Node, keyword: str) -> int | None:
    """Return the value of a limit such as `maxItems`, or None if it is absent or 2**31 or more."""
    value = node.get(keyword, UNBOUNDED)
    return int(value) if value < UNBOUNDED else None


def string_cases(node: Node) -> list[Case]:
    """Read the string keywords of `node` into one case, or into none if no string fits."""
    string = ANY_STRING
    gaps = []
    if "minLength" in node or "maxLength" in node:
        string = String(int(node.get("minLength", 0)), maximum(node, "maxLength"))
    for keyword, language, test, remedy in _TEXT_KEYWORDS:
        try:
            if keyword in node and (known := language(node[keyword])) is not None:
                string = known if string is ANY_STRING else string.intersect(known)
        except FormatError as error:
            gaps.append(
                Gap(Location(node, keyword), str(error), remedy, partial(test, node[keyword]))
            )
    if node.get("format") == QUOTE:
        string = string.intersect(String(min_length=1))
        problem, remedy = "a quote needs a text to be copied from", "Pass that text as `source`."
        gaps.append(Gap(Location(node, "format"), problem, remedy, is_quote=True))
    if string is not ANY_STRING and is_empty(string):
        return []
    return [Case(string, (), tuple(gaps))]


@cached()
def matching(pattern: str) -> String:
    """Return the set of the strings in which `pattern` is found."""
    return String(patterns=(pattern,))


_of_format = cached(20_000)(String.of_format)
is_empty = cached()(String.is_empty)


def has_format(name: str, text: str) -> bool:
    """Tell whether `text` is valid in the string format `name`.

    An unknown format allows anything.
    """
    try:
        if name == "regex":
            search(text, "")
        elif name == "idn-hostname":
            return has_format("hostname", text.encode("idna").decode())
    except (FormatError, UnicodeError):
        return False
    return name == "regex" or (known := _of_format(name)) is None or known.accepts(text)


_TEXT_KEYWORDS = (
    ("format", _of_format, has_format, "Use a `pattern` for the forms that you need."),
    ("pattern", matching, search, PATTERN_REMEDY),
)


def number_cases(node: Node, integer: bool) -> list[Case]:
    """Read the number keywords of `node` into one case, or into none if no number fits."""
    number = None
    for keyword in (*BOUNDS, "multipleOf"):
        if keyword in node and not isinstance(node[keyword], bool):
            part = _number_of(node, keyword, integer)
            number = part if number is None else number.intersect(part)
    number = number or Number(integer)
    return [] if number.is_empty() else [Case(number)]


def _number_of(node: Node, keyword: str, integer: bool) -> Number:
    """Return the numbers that one bound or `multipleOf` allows."""
    if keyword == "multipleOf":
        return Number(integer, multiple_of=node[keyword])
    if keyword.endswith("inimum"):
        return Number(
            integer, minimum=node[keyword], exclusive_minimum=_is_exclusive(node, keyword)
        )
    return Number(integer, maximum=node[keyword], exclusive_maximum=_is_exclusive(node, keyword))


def _is_exclusive(node: Node, keyword: str) -> bool:
    """Tell whether a bound is exclusive. Draft 4 and OpenAPI 3.0 say so with a flag beside it."""
    return keyword.startswith("exclusive") or node.get(f"exclusive{keyword.title()}") is True


def meets(node: Node, keyword: str, value: float) -> bool:
    """Tell whether `value` passes one number keyword of `node`, such as `minimum` or `multipleOf`.

    `multipleOf` is judged in exact decimal arithmetic.
    """
    limit = node[keyword]
    if keyword == "multipleOf":
        if value == 0 or abs(value) == math.inf:  # Its exponent may be too large to work out.
            return value == 0
        return Fraction(repr(value)) % Fraction(repr(limit)) == 0
    if value == limit:
        return not _is_exclusive(node, keyword)
    return bool(value > limit if keyword.endswith("inimum") else value < limit)


def constant_cases(values: list[Any], location: Location) -> list[Case]:
    """Return the cases of an enum. An array or an object becomes a draft that only it fits."""
    scalars: dict[tuple[bool, Scalar], Scalar] = {}
    cases = []
    for value in values:
        if isinstance(value, list):
            prefix = tuple(Plain(constant_cases([item], location)) for item in value)
            cases.append(Case(ArrayDraft(prefix, NOTHING, len(value), len(value))))
        elif isinstance(value, dict):
            fields = {name: Plain(constant_cases([item], location)) for name, item in value.items()}
            cases.append(Case(ObjectDraft(fields, frozenset(fields), (), fields)))
        elif not isinstance(value, float) or math.isfinite(value):
            scalars[identity(value)] = value
    return [Case(Literals(tuple(scalars.values()))), *cases] if scalars else cases
