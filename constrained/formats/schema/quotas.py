"""Rewriting conditions on some or all members, for which no shape has a field.

These are `contains`, `propertyNames`, and the negations of `items` and `additionalProperties`. Each
is rewritten as plain drafts where its candidates are finite or all alike. Otherwise it becomes a
gap.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations
from typing import Protocol

from ...errors import FormatError
from . import regions
from .difference import remedy
from .formulas import (
    ANYTHING,
    NOTHING,
    TYPES,
    ArrayDraft,
    Case,
    Draft,
    Formula,
    Gap,
    ObjectDraft,
    Quota,
    RewriteLimitError,
    Witness,
    both,
    negate,
    only,
)
from .intersection import lower
from .limits import MAX_ALTERNATIVES
from .shapes import Literals
from .strings import String

_MAX_UNROLLED = 32
_MAX_OPTIONAL = 6


class Resolver(Protocol):
    """The part of the solver that these rewrites call back into."""

    def try_resolve(self, formula: Formula) -> list[Case] | None:
        """Return the solved cases of `formula`, or None if it is being solved right now."""

    def is_empty(self, formula: Formula) -> bool:
        """Tell whether `formula` is known to have no value. False may mean unknown."""

    def is_empty_draft(self, draft: Draft) -> bool:
        """Tell whether `draft` is known to have no value. False may mean unknown."""


def is_pending(draft: Draft) -> bool:
    """Tell whether an array or object draft has a condition that no shape has a field for.

    Those come from `contains` and `propertyNames`, and from negating keywords such as `items`,
    `uniqueItems` and `additionalProperties`.
    """
    if isinstance(draft, ObjectDraft):
        return bool(draft.names or draft.witnesses)
    return isinstance(draft, ArrayDraft) and bool(draft.quotas or draft.repeats)


def settle(case: Case, resolver: Resolver) -> list[Case]:
    """Rewrite conditions such as `contains` and `propertyNames` as cases that shapes can enforce.

    A condition that cannot be rewritten becomes a gap. A case with no such condition is returned
    alone in the list.
    """
    if not is_pending(case.draft):
        return [case]
    if isinstance(case.draft, ArrayDraft):
        return _settle_array(case.draft, case.gaps, resolver)
    assert isinstance(case.draft, ObjectDraft)
    return _settle_object(case.draft, case.gaps, resolver)


def _settle_array(draft: ArrayDraft, gaps: tuple[Gap, ...], resolver: Resolver) -> list[Case]:
    """Rewrite an array's conditions on how many items fit a formula, as `contains` sets them.

    The resulting cases restrict only the length and the item at each position. A condition that
    makes too many cases becomes a gap, and so does a demand for two equal items.
    """
    if draft.repeats:
        problem = "an array cannot be made to repeat an item"
        gaps = (*gaps, Gap(draft.repeats, problem, remedy(draft.repeats)))
    settled = [(replace(draft, quotas=(), repeats=None), gaps)]
    for quota in draft.quotas:
        try:
            split = []
            for array, known in settled:
                split += [(piece, known + more) for piece, more in _fill(array, quota, resolver)]
                if len(split) > MAX_ALTERNATIVES:
                    raise RewriteLimitError
            settled = split
        except RewriteLimitError as reason:
            settled = [(array, (*known, reason.gap(quota.location))) for array, known in settled]
    return [Case(array, (), known) for array, known in settled]


def _fill(
    draft: ArrayDraft, quota: Quota, resolver: Resolver
) -> Iterator[tuple[ArrayDraft, tuple[Gap, ...]]]:
    """Yield array drafts, each with its gaps, that together enforce one `contains` condition.

    `quota` says how many items must fit its formula. The array is split, position by position, on
    whether that item fits. A long tail of items that may or may not fit gives a gap, and too many
    splits raise `RewriteLimitError`.
    """
    formula, location = quota.formula, quota.location
    outside = negate(formula, location)
    pending = [(draft, quota.start, quota.least, quota.most)]
    for _ in range(8 * MAX_ALTERNATIVES):
        if not pending:
            return
        array, start, least, most = pending.pop()
        if least > 0:
            array = replace(array, least=max(array.least, start + least))
        if (array.most is not None and array.least > array.most) or resolver.is_empty_draft(array):
            continue
        if most is not None and least > most:
            continue
        in_tail = start >= len(array.prefix)
        room = None if array.most is None else array.most - start
        if least <= 0 and (most is None or (room is not None and room <= most)):
            yield array, ()
        elif most == 0:
            yield _narrow_from(array, start, outside), ()
        elif in_tail and resolver.is_empty(both(array.items, formula)):
            if least <= 0:
                yield array, ()
        elif in_tail and resolver.is_empty(both(array.items, outside)):
            longest = lower(array.most, None if most is None else start + most)
            if longest is None or array.least <= longest:
                yield replace(array, most=longest), ()
        elif in_tail and (room is None or room > _MAX_UNROLLED):
            problem = "items of one kind cannot be counted in an array with no small maxItems"
            advice = "Use `prefixItems`." if location.keyword == "contains" else remedy(location)
            yield array, (Gap(location, problem, advice),)
        else:
            if array.least <= start:
                yield replace(array, most=lower(array.most, start)), ()
            fewer = None if most is None else most - 1
            skipped = ANYTHING if most is None else outside
            pending.append((_narrow_at(array, start, skipped), start + 1, least, most))
            pending.append((_narrow_at(array, start, formula), start + 1, least - 1, fewer))
    raise RewriteLimitError


def _narrow_at(array: ArrayDraft, index: int, formula: Formula) -> ArrayDraft:
    """Return `array` with an item at `index` that must exist and must also fit `formula`."""
    prefix = [array.item(i) for i in range(max(index + 1, len(array.prefix)))]
    prefix[index] = both(prefix[index], formula)
    return replace(array, prefix=tuple(prefix), least=max(array.least, index + 1))


def _narrow_from(array: ArrayDraft, start: int, formula: Formula) -> ArrayDraft:
    """Return `array` with every item from index `start` on also held to `formula`."""
    items = [array.item(i) for i in range(max(start, len(array.prefix)))]
    prefix = (*items[:start], *(both(item, formula) for item in items[start:]))
    return replace(array, prefix=prefix, items=both(array.items, formula))


def _settle_object(draft: ObjectDraft, gaps: tuple[Gap, ...], resolver: Resolver) -> list[Case]:
    """Rewrite an object's conditions on all of its keys, or on some key, as ordinary cases.

    The first kind is `propertyNames`. The second asks that some member has a certain key and value,
    as a negated `additionalProperties` does. What cannot be rewritten becomes a gap.
    """
    rules, witnesses = draft.names, draft.witnesses
    mentioned = {name: draft.member(name) for witness in witnesses for name in witness.besides}
    draft = replace(draft, properties={**draft.properties, **mentioned}, names=(), witnesses=())
    for names, location in rules:
        try:
            draft, more = _restrict_names(draft, names, resolver)
            gaps += more
        except FormatError as error:
            gaps += (Gap(location, str(error), "Give `propertyNames` one simple pattern."),)
    settled = [(draft, gaps)]
    for witness in witnesses:
        split = []
        for piece, known in settled:
            split += [(found, known + more) for found, more in _find(piece, witness, resolver)]
        if len(split) > MAX_ALTERNATIVES:
            split = [
                (piece, (*known, RewriteLimitError().gap(witness.location)))
                for piece, known in settled
            ]
        settled = split
    return [
        Case(piece, (), known) for piece, known in settled if not resolver.is_empty_draft(piece)
    ]


def _keys(formula: Formula, resolver: Resolver) -> tuple[list[str], list[String], tuple[Gap, ...]]:
    """Return the object keys that `formula` allows: fixed strings, `String` shapes, and any gaps.

    It raises `FormatError` if the formula depends on itself.
    """
    cases = resolver.try_resolve(both(TYPES["string"], formula))
    if cases is None:
        raise FormatError("the schema of the names depends on itself")
    drafts = [case.draft for case in cases]
    listed = [str(name) for draft in drafts if isinstance(draft, Literals) for name in draft.values]
    described = [draft for draft in drafts if isinstance(draft, String)]
    return listed, described, tuple(gap for case in cases for gap in case.gaps)


def _restrict_names(
    draft: ObjectDraft, names: Formula, resolver: Resolver
) -> tuple[ObjectDraft, tuple[Gap, ...]]:
    """Apply `propertyNames` to an object draft, so that every key must fit the formula `names`.

    The result is the narrowed draft, with the gaps of that formula.
    """
    listed, described, gaps = _keys(names, resolver)
    if not draft.regions:
        listed = []
    properties = {}
    for name in (*draft.properties, *listed):
        refused = resolver.is_empty(both(only(Literals((name,))), names))
        properties[name] = NOTHING if refused else draft.member(name)
    allowed = regions.disjoint(described)
    narrowed = tuple(
        (shared, formula)
        for keys, formula in draft.regions
        for piece in allowed
        if (shared := regions.common(keys, piece)) is not None
    )
    return replace(draft, properties=properties, regions=narrowed), gaps


def _find(
    draft: ObjectDraft, witness: Witness, resolver: Resolver
) -> Iterator[tuple[ObjectDraft, tuple[Gap, ...]]]:
    """Yield object drafts, each with its gaps, in which some member meets `witness`.

    `witness` asks for at least one member with a certain key and value. Each named property that
    could be that member gives a draft that requires it. An undeclared key is required too where any
    such key would do, and otherwise gives a gap.
    """
    location = witness.location
    try:
        listed, described, gaps = _keys(witness.keys, resolver)
        extras = [
            (keys, formula) for keys, formula in draft.regions if not resolver.is_empty(formula)
        ]
        possible = [
            (keys, formula)
            for keys, formula in extras
            if any(regions.common(keys, wanted) for wanted in described)
            and not resolver.is_empty(both(formula, witness.value))
        ]
        certain = possible == extras and all(
            resolver.is_empty(both(formula, negate(witness.value, location)))
            and (keys in described or not regions.minus(keys, described))
            for keys, formula in extras
        )
    except FormatError as error:
        yield draft, (Gap(location, str(error), remedy(location)),)
        return
    for name in dict.fromkeys((*draft.properties, *listed)):
        if name in witness.besides or not (
            name in listed or any(s.accepts(name) for s in described)
        ):
            continue
        value = both(draft.member(name), witness.value)
        if not resolver.is_empty(value):
            properties = {**draft.properties, name: value}
            yield replace(draft, properties=properties, required=draft.required | {name}), gaps
    optional = [
        name
        for name, formula in draft.properties.items()
        if name not in draft.required and not resolver.is_empty(formula)
    ]
    if certain and possible and len(optional) <= _MAX_OPTIONAL:
        yield from ((piece, gaps) for piece in _with_an_extra(draft, optional))
    elif possible:
        problem = "an object cannot be made to have an extra key of a certain kind"
        yield draft, (Gap(location, problem, remedy(location)),)


def _with_an_extra(draft: ObjectDraft, optional: list[str]) -> Iterator[ObjectDraft]:
    """Yield drafts for the objects of `draft` that have at least one undeclared key.

    Each fixes which of the `optional` properties are present, and sets the least number of keys to
    one more than it requires by name.
    """
    for size in range(len(optional) + 1):
        for present in combinations(optional, size):
            absent = {name: NOTHING for name in optional if name not in present}
            required = draft.required.union(present)
            least = max(draft.least, len(required) + 1)
            properties = {**draft.properties, **absent}
            yield replace(draft, properties=properties, required=required, least=least)
