"""Rewriting `unevaluatedProperties` and `unevaluatedItems` as `additionalProperties` and `items`.

Which members count as evaluated depends on which subschemas a value passes. So each way through the
subschemas is listed with what it evaluates, and the value must fit one of the ways. Evaluating more
never hurts, so a way need not say which subschemas fail.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from ...errors import FormatError
from .document import Document, tuple_form
from .formulas import (
    ANYTHING,
    WHOLE_TYPES,
    ArrayDraft,
    Case,
    Disjunction,
    Formula,
    Gap,
    Location,
    Node,
    ObjectDraft,
    Plain,
    every,
    having,
    negate,
    only,
    where_typed,
)
from .limits import MAX_ALTERNATIVES, MAX_NESTING
from .regions import partition
from .scalars import matching
from .wellformed import REFERENCES


@dataclass(frozen=True)
class _Way:
    """One combination of subschemas that a value may pass, and the members that they evaluate.

    The value must fit all the `conditions`. A member is evaluated if a keyword such as `properties`
    or `prefixItems` applies to it, and the `unevaluated` keywords then leave it alone.
    """

    conditions: tuple[Formula, ...] = ()
    names: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    leading: int = 0
    contained: tuple[Formula, ...] = ()
    everything: bool = False

    def __add__(self, other: _Way) -> _Way:
        """Combine the conditions and evaluated members of both, for a value that passes both."""
        return _Way(
            self.conditions + other.conditions,
            self.names + other.names,
            self.patterns + other.patterns,
            max(self.leading, other.leading),
            self.contained + other.contained,
            self.everything or other.everything,
        )


def rewrite(
    location: Location, document: Document, read: Callable[[Node | bool], Formula]
) -> Formula:
    """Turn the `unevaluatedProperties` or `unevaluatedItems` at `location` into a formula.

    That keyword restricts the members which no other keyword covers, and those depend on which
    branches of `anyOf`, `oneOf` or `if` a value passes. So the formula has an alternative for each
    combination of branches, in which the keyword acts as `additionalProperties` or `items`. If
    there are too many, it becomes a gap. `read` gives the formula of a subschema.
    """
    rest = read(location.node[location.keyword])
    if rest is ANYTHING:
        return ANYTHING
    kind = "object" if location.keyword == "unevaluatedProperties" else "array"
    try:
        ways = _Ways(location, document, read).through(location.node, 0)
        parts = [
            every([*way.conditions, _closed(way, kind, rest, location)], location) for way in ways
        ]
    except FormatError as error:
        gap = Gap(location, str(error), "Use `additionalProperties` or `items` in each branch.")
        cases = {**WHOLE_TYPES, kind: Case(WHOLE_TYPES[kind].draft, gaps=(gap,))}
        return Plain(list(cases.values()))
    others = Plain([case for name, case in WHOLE_TYPES.items() if name != kind])
    return Disjunction([*parts, others], location)


def _closed(way: _Way, kind: str, rest: Formula, location: Location) -> Formula:
    """Return a formula under which every unevaluated member of an object or array must fit `rest`.

    `way` lists the keys or items that other keywords evaluate, which stay free. `kind` is "object"
    or "array".
    """
    if way.everything:
        return ANYTHING
    if kind == "array":
        items = Disjunction([*way.contained, rest], location) if way.contained else rest
        return where_typed(kind, ArrayDraft((ANYTHING,) * way.leading, items))
    keyed = [(matching(pattern), ANYTHING) for pattern in dict.fromkeys(way.patterns)]
    regions = partition(list(keyed), rest)
    return where_typed(kind, ObjectDraft(dict.fromkeys(way.names, ANYTHING), regions=regions))


class _Ways:
    """Lists the combinations of subschemas that can apply beside an `unevaluated` keyword."""

    def __init__(
        self, location: Location, document: Document, read: Callable[[Node | bool], Formula]
    ):
        self._place = location
        self._document = document
        self._read = read
        self._known: dict[int, list[_Way]] = {}

    def through(self, node: Node | bool, depth: int) -> list[_Way]:
        """List each combination of branches by which a value can pass the subschema `node`.

        Each holds the conditions of its branches, and the keys or items that they evaluate. Too
        many combinations, or too deep a nesting, raise `FormatError`.
        """
        if isinstance(node, bool):
            return [_Way()]
        if depth > MAX_NESTING:
            raise FormatError(f"its subschemas nest past {MAX_NESTING} levels")
        if id(node) not in self._known:
            ways = [self._own(node)]
            for choices in [] if ways[0].everything else self._choices(node, depth + 1):
                if len(ways) * len(choices) > MAX_ALTERNATIVES:
                    raise FormatError(f"it has more than {MAX_ALTERNATIVES} cases")
                ways = [way + choice for way in ways for choice in choices]
            self._known[id(node)] = ways
        return self._known[id(node)]

    def _own(self, node: Node) -> _Way:
        """Return the keys or items that the keywords of `node` itself, such as `properties`, cover.

        The `unevaluated` keyword leaves those alone. Subschemas such as those of `allOf` are not
        read.
        """
        nested = self._place.keyword in node and node is not self._place.node
        if self._place.keyword == "unevaluatedProperties":
            return _Way(
                names=tuple(node.get("properties", ())),
                patterns=tuple(node.get("patternProperties", ())),
                everything=nested or "additionalProperties" in node,
            )
        return _Way(
            leading=len(tuple_form(node)[0]),
            contained=(self._read(node["contains"]),) if "contains" in node else (),
            everything=nested or covers_all_items(node),
        )

    def _choices(self, node: Node, depth: int) -> list[list[_Way]]:
        """Return a list of alternatives for each part of `node`, such as a `$ref`, `oneOf` or `if`.

        A value takes one alternative from each list, which says what the value must fit and which
        members are then evaluated. A list that evaluates no member is left out.
        """

        def given(condition: Formula, *passed: Node | bool) -> list[_Way]:
            """List the branch combinations of a value that fits `condition` and all of `passed`.

            Each says which members of the value those subschemas evaluate.
            """
            ways = [_Way((condition,))]
            for schema in passed:
                ways = [way + more for way in ways for more in self.through(schema, depth)]
            return ways

        def optional(condition: Formula, schema: Node | bool) -> list[_Way]:
            """List the alternatives for a subschema that a value need not pass, as in `anyOf`.

            One evaluates no member. The others require `condition`, and evaluate what `schema`
            does.
            """
            return [_Way(), *filter(_evaluates, given(condition, schema))]

        read = self._read
        targets = [self._document.target(node, key) for key in REFERENCES if key in node]
        choices = [self.through(part, depth) for part in (*targets, *node.get("allOf", ()))]
        choices += [optional(read(part), part) for part in node.get("anyOf", ())]
        choices.append([way for part in node.get("oneOf", ()) for way in given(read(part), part)])
        for name, schema in node.get("dependentSchemas", {}).items():
            choices.append(optional(only(having(name)), schema))
        if "if" in node:
            met = given(read(node["if"]), node["if"], node.get("then", True))
            unmet = given(negate(read(node["if"]), self._place), node.get("else", True))
            choices.append(met + unmet)
        return [ways for ways in choices if any(map(_evaluates, ways))]


def covers_all_items(node: Node) -> bool:
    """Tell whether `items` or `additionalItems` in `node` covers all items after the prefix."""
    return "additionalItems" in node if isinstance(node.get("items"), list) else "items" in node


def _evaluates(way: _Way) -> bool:
    """Tell whether a combination of subschemas, `way`, has a keyword for any key or item."""
    return bool(way.names or way.patterns or way.leading or way.contained or way.everything)
