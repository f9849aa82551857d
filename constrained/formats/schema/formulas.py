"""Formulas: the form that a schema has between its keywords and its shapes.

A `Formula` stands for a set of JSON values. The solver turns it into `Case`s, each with the draft
of one shape. The members of a draft are formulas again. So only as much is solved as is needed, and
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
    """One keyword in one subschema of the user's schema."""

    node: Node
    keyword: str


class Gap(NamedTuple):
    """A condition that no shape can enforce, and that becomes a warning.

    If it has a `test`, that still decides the condition for a known scalar.
    """

    location: Location
    problem: str
    remedy: str
    test: Callable[[Any], bool] | None = None
    is_quote: bool = False
    """Whether the condition is to be a quote. Binding a source text closes such a gap."""


class RewriteLimitError(Exception):
    """Raised when a rewrite passes a limit. The keyword that caused it then becomes a gap."""

    def gap(self, location: Location) -> Gap:
        """Return the gap that leaves the keyword at `location` to the final validation."""
        problem = str(self) or f"it makes more than the limit of {MAX_ALTERNATIVES} alternatives"
        return Gap(location, problem, "Combine fewer conditions on one value.")


class Case(NamedTuple):
    """One alternative of a formula: the values of `draft` that also meet two kinds of condition.

    `excluded` holds the negations that the solver has yet to subtract, and `gaps` the conditions
    that are only validated.
    """

    draft: Draft
    excluded: tuple[Negation, ...] = ()
    gaps: tuple[Gap, ...] = ()


@dataclass(eq=False, slots=True)
class Plain:
    """A formula for the values of any of `cases`."""

    cases: list[Case]
    node: Node | None = None


@dataclass(eq=False, slots=True)
class Reference:
    """A formula for the values of `target`, which is filled in later so that it may
    lead back here.
    """

    location: Location
    target: Formula


@dataclass(eq=False, slots=True)
class Disjunction:
    """A formula for the values of any of `parts`."""

    parts: list[Formula]
    location: Location


@dataclass(eq=False, slots=True)
class Conjunction:
    """A formula for the values of all `parts`.

    Each part has the keyword to blame if it grows too large.
    """

    parts: list[tuple[Formula, Location]]


@dataclass(frozen=True, slots=True)
class Meet:
    """A conjunction that the solver made. Equal ones are solved only once, which ends recursion."""

    members: frozenset[Formula]
    order: tuple[Formula, ...] = field(compare=False)


@dataclass(eq=False, slots=True)
class OneOfBranches:
    """The branches of one oneOf, which the negations of all its branches share."""

    parts: list[Formula]


@dataclass(frozen=True, slots=True)
class Negation:
    """A formula for the values outside `inner`.

    For a oneOf, that is outside all branches but the `spared` one.
    """

    inner: Formula | OneOfBranches
    location: Location
    spared: int = -1


Formula: TypeAlias = Plain | Reference | Disjunction | Conjunction | Meet | Negation

ANYTHING = Plain([])
NOTHING = Plain([])
ANY_STRING = String()

Regions: TypeAlias = tuple[tuple[String, Formula], ...]
"""An object's undeclared keys, as disjoint sets of strings, each with the formula of its values."""
OPEN: Regions = ((ANY_STRING, ANYTHING),)


class Quota(NamedTuple):
    """A condition on an array, as `contains` makes: from index `start` on, `least` to `most` items
    fit `formula`.
    """

    formula: Formula
    location: Location
    start: int = 0
    least: int = 1
    most: int | None = None


@dataclass(eq=False, slots=True)
class ArrayDraft:
    """The shape of an array while it is being solved. Its items are still formulas."""

    prefix: tuple[Formula, ...] = ()
    items: Formula = ANYTHING
    least: int = 0
    most: int | None = None
    unique: bool = False
    quotas: tuple[Quota, ...] = ()
    repeats: Location | None = None
    """The keyword that asks for two equal items, by negating `uniqueItems`."""

    def item(self, index: int) -> Formula:
        """Return the formula of the item at `index`."""
        return self.prefix[index] if index < len(self.prefix) else self.items


class Witness(NamedTuple):
    """A condition on an object: some key that fits `keys`, and is not in `besides`,
    has a value in `value`.
    """

    keys: Formula
    value: Formula
    besides: Collection[str]
    location: Location


@dataclass(eq=False, slots=True)
class ObjectDraft:
    """The shape of an object while it is being solved. Its members are still formulas.

    `properties` holds every condition on its names, and any other key falls in one of `regions`.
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
        """Return the formula of the value under the key `name`."""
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
    """Return the rule for an object's undeclared keys that lets any key have a value of `formula`.

    This is `additionalProperties`, as pairs of a set of keys and the formula of their values.
    """
    return OPEN if formula is ANYTHING else () if formula is NOTHING else ((ANY_STRING, formula),)


def is_uniform(regions: Regions) -> bool:
    """Tell whether an object's undeclared keys, `regions`, are one set that holds every string.

    All such keys then share one formula for their values.
    """
    return len(regions) == 1 and regions[0][0] is ANY_STRING


def only(draft: Draft) -> Plain:
    """Return a formula for the values of `draft`, and none of another type."""
    return Plain([Case(draft)])


def where_typed(name: str, draft: Draft) -> Plain:
    """Return a formula under which a value of the JSON type `name` must fit `draft`.

    A value of any other type is allowed.
    """
    return Plain([Case(draft) if kind == name else case for kind, case in WHOLE_TYPES.items()])


def having(*names: str) -> ObjectDraft:
    """Return the draft of any object that has all the keys in `names`."""
    return ObjectDraft(dict.fromkeys(names, ANYTHING), frozenset(names))


def every(parts: Iterable[Formula], location: Location) -> Formula:
    """Return the conjunction of `parts`, which the keyword at `location` asked for."""
    kept = [(part, location) for part in parts if part is not ANYTHING]
    return Conjunction(kept) if kept else ANYTHING


def members(formula: Formula) -> tuple[Formula, ...]:
    """Return the formulas that `formula` is the intersection of, if the solver made it as one.

    Any other formula gives a tuple of itself alone.
    """
    return formula.order if isinstance(formula, Meet) else (formula,)


def both(first: Formula, second: Formula) -> Formula:
    """Return a formula for the values that fit both formulas, simplified where that is obvious."""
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
    """Return a formula for the values that do not fit `formula`."""
    if formula is ANYTHING:
        return NOTHING
    if formula is NOTHING:
        return ANYTHING
    if isinstance(formula, Negation) and not isinstance(formula.inner, OneOfBranches):
        return formula.inner
    return Negation(formula, location)


def identity(value: Scalar) -> tuple[bool, Scalar]:
    """Return a key for `value` under which 1 and 1.0 are equal, but 1 and True are not."""
    return isinstance(value, bool), value
