"""Intersecting cases, and keeping lists of them short."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain

from ...errors import FormatError
from .formulas import Case, Gap, Location, Negation, RewriteLimitError, identity
from .intersection import covers, keep, meet
from .limits import MAX_ALTERNATIVES
from .shapes import Literals


def join(case: Case, other: Case, location: Location) -> Case | None:
    """Intersect two cases, or return None if they are known to share no value.

    If the intersection is too complex, the result keeps the draft of `case`, with a gap that names
    the keyword at `location`.
    """
    gaps = case.gaps + other.gaps
    try:
        draft = meet(case.draft, other.draft)
    except FormatError as error:
        draft, gaps = case.draft, (*gaps, Gap(location, str(error), "Simplify it."))
    if draft is None:
        return None
    excluded = tuple(dict.fromkeys(case.excluded + other.excluded))
    return tested(Case(draft, excluded, tuple(dict.fromkeys(gaps))))


def tested(case: Case) -> Case | None:
    """Enforce the gaps of a case of literals, by dropping each value that fails a gap's test.

    The result keeps only the gaps that have no test, and is None if no value is left. A case of any
    other shape is returned as it is.
    """
    if not case.gaps or not isinstance(case.draft, Literals):
        return case
    tests = [gap.test for gap in case.gaps if gap.test]
    left = keep(case.draft, [v for v in case.draft.values if all(test(v) for test in tests)])
    untested = tuple(gap for gap in case.gaps if not gap.test)
    return None if left is None else Case(left, case.excluded, untested)


def opposite(gap: Gap) -> Gap:
    """Return the gap for the negation of the condition of `gap`."""
    test = gap.test
    if gap.is_quote:
        return Gap(gap.location, "a string cannot be kept from being a quote", "Use `anyOf`.")
    return gap if test is None else gap._replace(test=lambda value: not test(value))


def leave_out(cases: list[Case], location: Location, reason: RewriteLimitError) -> list[Case]:
    """Return `cases`, each with a gap that says that the keyword at `location` is not enforced.

    `reason` is the limit that enforcing the keyword would have passed.
    """
    gap = reason.gap(location)
    return [Case(case.draft, case.excluded, (*case.gaps, gap)) for case in cases]


def tidy(cases: list[Case], known: Sequence[Case] = ()) -> list[Case]:
    """Return a shorter list of cases for the same values as `cases` and `known` together.

    Literals are merged, and a case that another one contains is dropped. `known` was shortened
    before, so its cases are not compared with one another again.
    """
    if len(cases) + len(known) < 2:
        return [*known, *cases]
    literals: dict[tuple[Negation, ...], list[Literals]] = {}
    kinds: dict[type, list[Case]] = {}
    compared = set(known)
    for case in dict.fromkeys((*known, *cases)):
        if isinstance(case.draft, Literals) and not case.gaps:
            literals.setdefault(case.excluded, []).append(case.draft)
            continue
        alike = kinds.setdefault(type(case.draft), [])
        if case in compared or not alike or len(cases) > 2 * MAX_ALTERNATIVES:
            alike.append(case)
        elif not any(_holds(other, case) for other in alike):
            alike[:] = [*(other for other in alike if not _holds(case, other)), case]
    gathered = [Case(_gather(drafts), excluded) for excluded, drafts in literals.items()]
    return [*gathered, *chain.from_iterable(kinds.values())]


def _holds(wide: Case, narrow: Case) -> bool:
    """Tell whether the case `wide` is known to contain every value of the case `narrow`.

    Each gap of `wide` must be a gap of `narrow` too.
    """
    return covers(wide, narrow) and all(gap in narrow.gaps for gap in wide.gaps)


def _gather(drafts: list[Literals]) -> Literals:
    """Merge several sets of literals into one."""
    if len(drafts) == 1:
        return drafts[0]
    values = {identity(value): value for draft in drafts for value in draft.values}
    return Literals(tuple(values.values()))
