"""Splitting an object's undeclared keys into regions: disjoint sets of keys that
share one schema.
"""

from __future__ import annotations

from itertools import combinations

from ...errors import FormatError
from .formulas import ANY_STRING, ANYTHING, NOTHING, Formula, Regions, both, is_uniform, uniform
from .limits import MAX_KEY_PATTERNS
from .scalars import is_empty
from .strings import String


def partition(patterns: list[tuple[String, Formula]], rest: Formula) -> Regions:
    """Split an object's undeclared keys into disjoint sets, each with the formula of its values.

    `patterns` holds the entries of `patternProperties`. A key that matches several must fit all
    their formulas, and one that matches none gets `rest`. Too many sets raise `FormatError`.
    """
    if all(formula is rest for _, formula in patterns):
        return uniform(rest)
    _check_size(len(patterns))
    matched = [(keys, formula) for keys, formula in patterns if not is_empty(keys)]
    if any(common(a, b) for (a, _), (b, _) in combinations(matched, 2)):
        overlapping, matched = matched, []
        for index, (keys, formula) in enumerate(overlapping):
            earlier = [other for other, _ in overlapping[:index]]
            matched = [
                *_refine(matched, keys, formula),
                *((s, formula) for s in minus(keys, earlier)),
            ]
            _check_size(len(matched))
    if rest is not NOTHING:
        unmatched = String(not_patterns=tuple(p for keys, _ in patterns for p in keys.patterns))
        matched += [] if is_empty(unmatched) else [(unmatched, rest)]
    return tuple(matched)


def overlay(first: Regions, second: Regions) -> Regions:
    """Combine two objects' rules for undeclared keys into those of an object that fits both.

    Each argument, like the result, lists disjoint sets of keys with the formula of their values.
    """
    if is_uniform(first):
        first, second = second, first
    if is_uniform(second):
        formula = second[0][1]
        return first if formula is ANYTHING else tuple((k, both(own, formula)) for k, own in first)
    _check_size(len(first) * len(second) // 4)  # Most pairs share no key.
    return tuple(
        (keys, both(one, two))
        for a, one in first
        for b, two in second
        if (keys := common(a, b)) is not None
    )


def common(first: String, second: String) -> String | None:
    """Return the strings that are in both sets, or None if there are none."""
    if first is ANY_STRING or first == second:
        return second
    if second is ANY_STRING:
        return first
    shared = first.intersect(second)
    return None if is_empty(shared) else shared


def minus(keys: String, others: list[String]) -> list[String]:
    """Return the strings of `keys` that are in none of `others`, as disjoint sets."""
    pieces = [keys]
    for other in others:
        outside = disjoint([piece for piece in other.complement() if not is_empty(piece)])
        pieces = [shared for a in pieces for b in outside if (shared := common(a, b))]
        _check_size(len(pieces))
    return pieces


def disjoint(strings: list[String]) -> list[String]:
    """Return the same strings as the union of `strings`, in sets that do not overlap."""
    pieces = strings[:1]
    for string in strings[1:]:
        pieces += minus(string, [piece for piece in pieces if common(piece, string)])
    return pieces


def _refine(
    regions: list[tuple[String, Formula]], keys: String, formula: Formula
) -> list[tuple[String, Formula]]:
    """Add one `patternProperties` entry to `regions`, pairs of a key set and its values' formula.

    Each set is split in two. The values of the keys that are also in `keys` must fit `formula` as
    well, and the others keep their formula.
    """
    refined = []
    for own_keys, own in regions:
        if (shared := common(own_keys, keys)) is None:
            refined.append((own_keys, own))
        else:
            refined.append((shared, both(own, formula)))
            refined += [(piece, own) for piece in minus(own_keys, [keys])]
    return refined


def _check_size(count: int) -> None:
    """Raise `FormatError` if `count`, an object's key patterns or key sets, is past the limit."""
    if count > MAX_KEY_PATTERNS:
        raise FormatError(
            f"its patterns make more than the limit of {MAX_KEY_PATTERNS} kinds of key"
        )
