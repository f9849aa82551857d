"""Subtracting one draft of a shape from another, for `not`, `oneOf` and `if`."""

from __future__ import annotations

from collections.abc import Iterator

from ...errors import FormatError
from .formulas import (
    ANYTHING,
    NOTHING,
    ArrayDraft,
    Case,
    Disjunction,
    Draft,
    Formula,
    Gap,
    Location,
    ObjectDraft,
    Quota,
    Witness,
    identity,
    is_uniform,
    negate,
    only,
)
from .intersection import keep, meet
from .numbers import Number
from .shapes import Literals
from .strings import String


def remedy(location: Location) -> str:
    """Return the advice to give when the negation at `location` cannot be enforced."""
    if location.keyword == "oneOf":
        return "Use `anyOf`, or tell the branches apart by a required constant."
    return "List the allowed cases under `anyOf` instead."


def difference(draft: Draft, other: Draft, shared: Draft, location: Location) -> list[Case]:
    """Return the cases of the values in `draft` but not in `other`, where `shared` is
    their intersection.

    The cases may overlap, and there may be none.
    """
    if isinstance(draft, Literals):
        assert isinstance(shared, Literals)
        gone = set(map(identity, shared.values))
        left = keep(draft, [value for value in draft.values if identity(value) not in gone])
        return [Case(left)] if left else []
    if isinstance(other, ObjectDraft):
        return _within(draft, _object_failures(other, location))
    if isinstance(other, ArrayDraft):
        return _within(draft, _array_failures(other, location))
    assert isinstance(draft, String | Number)
    if draft == shared:
        return []
    try:
        if isinstance(shared, Literals):
            left_over = draft.without(shared.values)  # type: ignore[arg-type]
            pieces = left_over if isinstance(left_over, list) else [left_over]
            return [Case(piece) for piece in pieces if not piece.is_empty()]
        if isinstance(draft, Number) and isinstance(other, Number):
            return [Case(piece) for piece in draft.minus(other)]
        assert isinstance(other, String)
        return _within(draft, iter(other.complement()))
    except FormatError as error:
        gap = Gap(location, str(error), remedy(location), lambda v: not meet(Literals((v,)), other))
        return [Case(draft, gaps=(gap,))]


def _within(draft: Draft, failures: Iterator[Draft]) -> list[Case]:
    """Return a case for each non-empty intersection of `draft` with a draft of `failures`."""
    return [Case(met) for failure in failures if (met := meet(draft, failure)) is not None]


def _object_failures(draft: ObjectDraft, location: Location) -> Iterator[ObjectDraft]:
    """Yield drafts that together hold every object that does not fit `draft`.

    Each breaks one condition: it lacks a required key, has a wrong key or value, or has too few or
    too many members.
    """
    for name, formula in draft.properties.items():
        if name in draft.required:
            yield ObjectDraft({name: NOTHING})
        if formula is not ANYTHING:
            yield ObjectDraft({name: negate(formula, location)}, frozenset((name,)))
    for keys, formula in draft.regions:
        if formula is not ANYTHING:
            witness = Witness(
                only(keys), negate(formula, location), tuple(draft.properties), location
            )
            yield ObjectDraft(witnesses=(witness,))
    if not is_uniform(draft.regions):
        covered: list[Formula] = [only(keys) for keys, _ in draft.regions]
        others = negate(Disjunction(covered, location), location) if covered else ANYTHING
        yield ObjectDraft(witnesses=(Witness(others, ANYTHING, tuple(draft.properties), location),))
    for names, _ in draft.names:
        yield ObjectDraft(witnesses=(Witness(negate(names, location), ANYTHING, (), location),))
    if draft.least:
        yield ObjectDraft(most=draft.least - 1)
    if draft.most is not None:
        yield ObjectDraft(least=draft.most + 1)


def _array_failures(draft: ArrayDraft, location: Location) -> Iterator[ArrayDraft]:
    """Yield drafts that together hold every array that does not fit `draft`.

    Each breaks one condition: it has a wrong item, a wrong length, a wrong count for `contains`, or
    a repeated item.
    """
    for index, formula in enumerate(draft.prefix):
        if formula is not ANYTHING:
            yield ArrayDraft((*[ANYTHING] * index, negate(formula, location)), least=index + 1)
    if draft.items is not ANYTHING:
        quota = Quota(negate(draft.items, location), location, len(draft.prefix))
        yield ArrayDraft(least=len(draft.prefix) + 1, quotas=(quota,))
    for quota in draft.quotas:
        if quota.least:
            yield ArrayDraft(
                quotas=(Quota(quota.formula, location, quota.start, 0, quota.least - 1),)
            )
        if quota.most is not None:
            yield ArrayDraft(quotas=(Quota(quota.formula, location, quota.start, quota.most + 1),))
    if draft.least:
        yield ArrayDraft(most=draft.least - 1)
    if draft.most is not None:
        yield ArrayDraft(least=draft.most + 1)
    if draft.unique:
        yield ArrayDraft(least=2, repeats=location)
