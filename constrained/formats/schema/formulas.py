"""A schema as a formula, between its keywords and its shapes.

A `Term` stands for a set of JSON values. The solver turns it into `Case`s, each a draft of one
shape. The members of a draft are terms again, so only as much is worked out as is needed, and
recursion needs no special care.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .limits import MAX_ALTERNATIVES
from .numbers import Number
from .shapes import Literals, Scalar
from .strings import String

Node: TypeAlias = dict[str, Any]


@dataclass(eq=False, slots=True)
class Location:
    """A keyword of the user's schema."""

    node: Node
    keyword: str


class Gap(NamedTuple):
    """A condition that no shape can hold. `test` still decides it for a known scalar."""

    location: Location
    problem: str
    remedy: str
    test: Callable[[Any], bool] | None = None
    is_quote: bool = False
    """Whether the condition is to be a quote. Binding a source text closes such a gap."""


class RewriteLimitError(Exception):
    """A rewrite is past a limit, so its keyword becomes a gap."""

    def gap(self, location: Location) -> Gap:
        problem = str(self) or f"it makes more than the limit of {MAX_ALTERNATIVES} alternatives"
        return Gap(location, problem, "Combine fewer conditions on one value.")


class Case(NamedTuple):
    """The values of `draft` that pass every one of `excluded` and `gaps`."""

    draft: Draft
    excluded: tuple[Negation, ...] = ()
    gaps: tuple[Gap, ...] = ()


@dataclass(eq=False, slots=True)
class Plain:
    """The values of any of `cases`."""

    cases: list[Case]
    node: Node | None = None


@dataclass(eq=False, slots=True)
class Reference:
    """The values of `target`, which is filled in later so that it may lead back here."""

    location: Location
    target: Formula


@dataclass(eq=False, slots=True)
class Disjunction:
    parts: list[Formula]
    location: Location


@dataclass(eq=False, slots=True)
class Conjunction:
    """Each part comes with the keyword to name if it makes too many alternatives."""

    parts: list[tuple[Formula, Location]]


@dataclass(frozen=True, slots=True)
class Meet:
    """A conjunction that the solver made. Equal ones are solved once, which ends recursion."""

    members: frozenset[Formula]
    order: tuple[Formula, ...] = field(compare=False)


@dataclass(eq=False, slots=True)
class OneOfBranches:
    """Those of a oneOf."""

    parts: list[Formula]


@dataclass(frozen=True, slots=True)
class Negation:
    """The values outside `inner`, or outside all of its branches but the one at `spared`."""

    inner: Formula | OneOfBranches
    location: Location
    spared: int = -1


Formula: TypeAlias = Plain | Reference | Disjunction | Conjunction | Meet | Negation

ANYTHING = Plain([])
NOTHING = Plain([])
ANY_STRING = String()

Regions: TypeAlias = tuple[tuple[String, Formula], ...]
OPEN: Regions = ((ANY_STRING, ANYTHING),)


class Quota(NamedTuple):
    """From index `start` on, between `least` and `most` items are in `term`."""

    formula: Formula
    location: Location
    start: int = 0
    least: int = 1
    most: int | None = None


@dataclass(eq=False, slots=True)
class ArrayDraft:
    prefix: tuple[Formula, ...] = ()
    items: Formula = ANYTHING
    least: int = 0
    most: int | None = None
    unique: bool = False
    quotas: tuple[Quota, ...] = ()
    repeats: Location | None = None
    """The keyword that asks for two equal items."""

    def item(self, index: int) -> Formula:
        return self.prefix[index] if index < len(self.prefix) else self.items


class Witness(NamedTuple):
    """Some key in `keys`, but not in `besides`, has a value in `value`."""

    keys: Formula
    value: Formula
    besides: Collection[str]
    location: Location


@dataclass(eq=False, slots=True)
class ObjectDraft:
    """`properties` has all that is asked of its names; any other key is in one of `regions`.

    `required` and `declared` name only `properties`. Declared names are written first.
    """

    properties: Mapping[str, Formula] = field(default_factory=dict)
    required: frozenset[str] = frozenset()
    regions: Regions = OPEN
    declared: Collection[str] = ()
    least: int = 0
    most: int | None = None
    names: tuple[tuple[Formula, Location], ...] = ()
    witnesses: tuple[Witness, ...] = ()

    def member(self, name: str) -> Formula:
        if name in self.properties:
            return self.properties[name]
        if is_uniform(self.regions):
            return self.regions[0][1]
        return next((formula for keys, formula in self.regions if keys.accepts(name)), NOTHING)


Draft: TypeAlias = Literals | String | Number | ArrayDraft | ObjectDraft

WHOLE_TYPES = {
    "object": Case(ObjectDraft()),
    "array": Case(ArrayDraft()),
    "string": Case(ANY_STRING),
    "number": Case(Number()),
    "boolean": Case(Literals((True, False))),
    "null": Case(Literals((None,))),
}
ANYTHING.cases.extend(WHOLE_TYPES.values())
TYPES = {name: Plain([case]) for name, case in WHOLE_TYPES.items()}
TYPES["integer"] = Plain([Case(Number(integer=True))])


def uniform(formula: Formula) -> Regions:
    """Any key, with a value of `term`."""
    return OPEN if formula is ANYTHING else () if formula is NOTHING else ((ANY_STRING, formula),)


def is_uniform(regions: Regions) -> bool:
    return len(regions) == 1 and regions[0][0] is ANY_STRING


def only(draft: Draft) -> Plain:
    """The values of `draft`, and none of another type."""
    return Plain([Case(draft)])


def where_typed(name: str, draft: Draft) -> Plain:
    """What a keyword for one type means: `draft`, or any value of another type."""
    return Plain([Case(draft) if kind == name else case for kind, case in WHOLE_TYPES.items()])


def having(*names: str) -> ObjectDraft:
    return ObjectDraft(dict.fromkeys(names, ANYTHING), frozenset(names))


def every(parts: Iterable[Formula], location: Location) -> Formula:
    kept = [(part, location) for part in parts if part is not ANYTHING]
    return Conjunction(kept) if kept else ANYTHING


def members(formula: Formula) -> tuple[Formula, ...]:
    return formula.order if isinstance(formula, Meet) else (formula,)


def both(first: Formula, second: Formula) -> Formula:
    if first is second or second is ANYTHING or first is NOTHING:
        return first
    if first is ANYTHING or second is NOTHING:
        return second
    order = tuple(dict.fromkeys(members(first) + members(second)))
    known = frozenset(order)
    for formula in order:
        if not isinstance(formula, Negation) or isinstance(formula.inner, OneOfBranches):
            continue
        if known.issuperset(members(formula.inner)):
            return NOTHING
    return Meet(known, order) if len(order) > 1 else first


def negate(formula: Formula, location: Location) -> Formula:
    if formula is ANYTHING:
        return NOTHING
    if formula is NOTHING:
        return ANYTHING
    if isinstance(formula, Negation) and not isinstance(formula.inner, OneOfBranches):
        return formula.inner
    return Negation(formula, location)


def identity(value: Scalar) -> tuple[bool, Scalar]:
    """A key under which 1 and 1.0 are equal, but 1 and True are not."""
    return isinstance(value, bool), value
