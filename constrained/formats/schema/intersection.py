"""Intersecting two drafts of shapes, and telling whether one plainly contains another."""

from __future__ import annotations

from .formulas import (
    ANYTHING,
    NOTHING,
    OPEN,
    WHOLE_TYPES,
    ArrayDraft,
    Case,
    Draft,
    Formula,
    ObjectDraft,
    both,
    identity,
    is_uniform,
    members,
)
from .numbers import Number
from .regions import common, overlay
from .shapes import Literals, Scalar
from .strings import String

_WHOLE = frozenset(id(WHOLE_TYPES[name].draft) for name in ("object", "array", "string", "number"))


def meet(first: Draft, second: Draft) -> Draft | None:
    """Intersect two drafts, or return None if they are known to share no value.

    Strings and numbers raise `FormatError` if their intersection is too complex.
    """
    if isinstance(second, Literals) and (
        not isinstance(first, Literals) or len(second.values) < len(first.values)
    ):
        first, second = second, first
    if isinstance(first, Literals):
        return keep(first, _held(first.values, second))
    if type(first) is not type(second):
        return None
    if first is second or id(second) in _WHOLE:
        return first
    if id(first) in _WHOLE:
        return second
    match first, second:
        case ObjectDraft() as a, ObjectDraft() as b:
            return _meet_objects(a, b)
        case ArrayDraft() as a, ArrayDraft() as b:
            return _meet_arrays(a, b)
        case String() as a, String() as b:
            return common(a, b)
    assert isinstance(first, Number)
    assert isinstance(second, Number)
    number = first.intersect(second)
    return None if number.is_empty() else number


def keep(literals: Literals, values: list[Scalar]) -> Literals | None:
    """Narrow `literals` to some of its `values`, or return None if there are none."""
    if len(values) == len(literals.values):
        return literals
    return Literals(tuple(values)) if values else None


def _held(values: tuple[Scalar, ...], draft: Draft) -> list[Scalar]:
    """Return those of `values` that `draft` allows."""
    if isinstance(draft, String):
        return [value for value in values if isinstance(value, str) and draft.accepts(value)]
    if isinstance(draft, Number):
        numbers = (v for v in values if isinstance(v, int | float) and not isinstance(v, bool))
        return [number for number in numbers if draft.contains(number)]
    if isinstance(draft, Literals):
        known = set(map(identity, draft.values))
        return [value for value in values if identity(value) in known]
    return []


def lower(first: int | None, second: int | None) -> int | None:
    """Return the lower of two upper limits, where None means no limit."""
    return second if first is None else first if second is None else min(first, second)


def _meet_arrays(a: ArrayDraft, b: ArrayDraft) -> ArrayDraft | None:
    """Intersect two array drafts item by item, or return None if lengths or uniqueness clash."""
    length = max(len(a.prefix), len(b.prefix))
    met = ArrayDraft(
        tuple(both(a.item(index), b.item(index)) for index in range(length)),
        both(a.items, b.items),
        max(a.least, b.least),
        lower(a.most, b.most),
        a.unique or b.unique,
        tuple(dict.fromkeys(a.quotas + b.quotas)),
        a.repeats or b.repeats,
    )
    if (met.unique and met.repeats) or (met.most is not None and met.least > met.most):
        return None
    return met


def _meet_objects(a: ObjectDraft, b: ObjectDraft) -> ObjectDraft | None:
    """Intersect two drafts of objects key by key, or return None if a required key
    has no value left.
    """
    required = a.required | b.required
    properties = dict(a.properties)
    for name in b.properties if b.regions is OPEN else {**a.properties, **b.properties}:
        formula = properties[name] = both(a.member(name), b.member(name))
        if formula is NOTHING and name in required:
            return None
    return ObjectDraft(
        properties,
        required,
        overlay(a.regions, b.regions),
        dict.fromkeys((*a.declared, *b.declared)) if b.declared else a.declared,
        max(a.least, b.least),
        lower(a.most, b.most),
        tuple(dict.fromkeys(a.names + b.names)),
        a.witnesses + tuple(witness for witness in b.witnesses if witness not in a.witnesses),
    )


def covers(wide: Case, narrow: Case) -> bool:
    """Tell whether every value of the case `narrow` is also in `wide`, ignoring their gaps.

    The cases are compared condition by condition and not solved, so False may mean unknown.
    """
    a, b = wide.draft, narrow.draft
    if type(a) is not type(b):
        return False
    if isinstance(a, ObjectDraft) and isinstance(b, ObjectDraft):
        held = a.required <= b.required and _covers_object(a, b)
    elif isinstance(a, ArrayDraft) and isinstance(b, ArrayDraft):
        held = _covers_array(a, b)
    else:
        held = a == b or id(a) in _WHOLE
    return held and all(negation in narrow.excluded for negation in wide.excluded)


def _covers_array(a: ArrayDraft, b: ArrayDraft) -> bool:
    """Tell whether every array that fits `b` also fits `a`. False may mean unknown."""
    indexes = range(max(len(a.prefix), len(b.prefix)) + 1)
    return (
        a.least <= b.least
        and lower(a.most, b.most) == b.most
        and a.unique <= b.unique
        and (a.repeats is None or b.repeats is not None)
        and all(quota in b.quotas for quota in a.quotas)
        and all(_includes(a.item(index), b.item(index)) for index in indexes)
    )


def _covers_object(a: ObjectDraft, b: ObjectDraft) -> bool:
    """Tell whether every object that fits `b` also fits `a`. False may mean unknown.

    The caller compares their required keys.
    """
    if b.regions and a.regions != b.regions:
        rest = a.regions[0][1] if is_uniform(a.regions) else NOTHING
        if not all(_includes(rest, formula) for _, formula in b.regions):
            return False
    for name, formula in a.properties.items():
        if formula is not b.properties.get(name) and not _includes(formula, b.member(name)):
            return False
    return (
        a.least <= b.least
        and lower(a.most, b.most) == b.most
        and all(rule in b.names for rule in a.names)
        and all(witness in b.witnesses for witness in a.witnesses)
        and all(
            name in a.properties or _includes(a.member(name), formula)
            for name, formula in b.properties.items()
        )
    )


def _includes(wide: Formula, narrow: Formula) -> bool:
    """Tell whether every value of `narrow` fits `wide`, since it has all the same conditions.

    False may mean unknown.
    """
    if wide is narrow or wide is ANYTHING or narrow is NOTHING:
        return True
    known = members(narrow)
    return all(formula in known for formula in members(wide))
