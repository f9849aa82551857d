"""From a term to cases that each fit one shape.

`expand` multiplies out the conjunctions of one value and leaves negations pending. `resolve`
then subtracts those. Neither goes into a value's members, except to see if they are empty.
"""

from __future__ import annotations

from ...errors import FormatError
from . import settling
from .branches import Rivals
from .difference import difference, remedy
from .document import Document
from .intersection import covers, keep, meet
from .limits import MAX_ALTERNATIVES, MAX_NESTING, MAX_STEPS
from .shapes import Literals
from .terms import (
    ANYTHING,
    NOTHING,
    ArrayDraft,
    Branches,
    Case,
    Conjunction,
    Disjunction,
    Draft,
    Gap,
    Meet,
    Negation,
    ObjectDraft,
    Overgrown,
    Place,
    Plain,
    Reference,
    Term,
    identity,
)

_MAX_LOOKAHEAD = 24


class Solver:
    def __init__(self, document: Document):
        self._document = document
        self._expanded: dict[Term, list[Case]] = {}
        self._expanding: list[Term] = []
        self._resolved: dict[Term, list[Case]] = {}
        self._resolving: set[Term] = set()
        self._void: dict[Term, bool] = {NOTHING: True, ANYTHING: False}
        self._lookahead = 0
        self._rivals = Rivals(self.expand)
        self._steps = 0

    def expand(self, term: Term) -> list[Case]:
        if isinstance(term, Plain):
            return term.cases
        cases = self._expanded.get(term)
        if cases is None:
            self._check_progress(term)
            self._expanding.append(term)
            cases = self._expanded[term] = self._expand(term)
            self._expanding.pop()
        return cases

    def resolve(self, term: Term) -> list[Case]:
        """Cases with nothing pending but gaps."""
        cases = self.expand(term)
        for case in cases:
            if case.excluded or settling.is_pending(case.draft):
                break
        else:
            return cases
        if term not in self._resolved:
            self._resolving.add(term)
            left = self._tidy([piece for case in cases for piece in self._exclude(case)])
            settled = [piece for case in left for piece in settling.settle(case, self)]
            self._resolved[term] = self._tidy(settled)
            self._resolving.discard(term)
        return self._resolved[term]

    def glimpse(self, term: Term) -> list[Case] | None:
        """`resolve`, or None where that would go in circles."""
        return None if term in self._resolving else self.resolve(term)

    def is_void(self, term: Term) -> bool:
        """Whether `term` plainly has no value. False may mean unknown."""
        if term not in self._void:
            if term in self._resolving or self._lookahead > _MAX_LOOKAHEAD:
                return False
            self._void[term] = False
            self._lookahead += 1
            self._void[term] = all(self.is_hollow(case.draft) for case in self.resolve(term))
            self._lookahead -= 1
        return self._void[term]

    def is_hollow(self, draft: Draft) -> bool:
        """`is_void` for a draft."""
        if isinstance(draft, ArrayDraft):
            needed = (*draft.prefix, draft.items)[: draft.least]
            return any(map(self.is_void, needed))
        if not isinstance(draft, ObjectDraft):
            return False
        if draft.most is not None and draft.most < max(draft.least, len(draft.required)):
            return True
        required = draft.required
        return any(self.is_void(term) for k, term in draft.properties.items() if k in required)

    def _expand(self, term: Term) -> list[Case]:
        match term:
            case Reference():
                return self.expand(term.target)
            case Disjunction():
                return self._tidy([case for part in term.parts for case in self.expand(part)])
            case Conjunction():
                return self._multiply(term.parts)
            case Meet():
                return self._multiply([(part, self.place_of(part)) for part in term.order])
        assert isinstance(term, Negation)
        if not isinstance(term.inner, Branches):
            self.expand(term.inner)  # A cycle through `not` shows here.
        return [Case(case.draft, (term,)) for case in ANYTHING.cases]

    def _multiply(self, parts: list[tuple[Term, Place]]) -> list[Case]:
        cases = self.expand(parts[0][0])
        for part, place in parts[1:]:
            others = self.expand(part)
            try:
                cases = self._product(cases, others, place)
            except Overgrown as reason:
                cases = _leave(cases, place, reason)
        return cases

    def _product(self, cases: list[Case], others: list[Case], place: Place) -> list[Case]:
        limit = max(MAX_ALTERNATIVES, len(cases), len(others))
        product = []
        for case in cases:
            self._spend(len(others), place)
            for other in others:
                if (joined := _join(case, other, place)) is not None:
                    product.append(joined)
            if len(product) > 4 * limit:
                raise Overgrown
        if len(product := self._tidy(product)) > limit:
            raise Overgrown
        return product

    def _exclude(self, case: Case) -> list[Case]:
        cases = [Case(case.draft, (), case.gaps)]
        for negation in case.excluded:
            left = cases
            try:
                for term in self._rivals.of(negation):
                    for other in self.expand(term):
                        left = self._subtract_from_all(left, other, negation.place)
                cases = left
            except Overgrown as reason:
                cases = _leave(cases, negation.place, reason)
        return cases

    def _subtract_from_all(self, cases: list[Case], other: Case, place: Place) -> list[Case]:
        self._spend(len(cases), place)
        left: list[Case] = []
        for case in cases:
            left += self._subtract(case, other, place)
            if len(left) > 4 * MAX_ALTERNATIVES:
                raise Overgrown
        if left != cases and len(left := self._tidy(left)) > MAX_ALTERNATIVES:
            raise Overgrown
        return left

    def _subtract(self, case: Case, other: Case, place: Place) -> list[Case]:
        try:
            shared = meet(case.draft, other.draft)
            if shared is None or self.is_hollow(shared):
                return [case]
            outside = difference(case.draft, other.draft, shared, place)
        except FormatError as error:
            return [Case(case.draft, (), (*case.gaps, Gap(place, str(error), remedy(place))))]
        self._spend(len(outside), place)
        pieces = [Case(piece.draft, (), case.gaps + piece.gaps) for piece in outside]
        # A value of both drafts still escapes `other` by failing what is pending there.
        for gap in other.gaps:
            if piece := _tested(Case(shared, (), (*case.gaps, _opposite(gap)))):
                pieces.append(piece)
        for negation in other.excluded:
            for term in self._rivals.of(negation):
                escapes = self.expand(term)
                if any(not escape.gaps and covers(escape, case) for escape in escapes):
                    return [case]
                for escape in self._product([Case(shared, (), case.gaps)], escapes, place):
                    if not self.is_hollow(escape.draft):
                        pieces += self._exclude(escape)
        return [piece for piece in pieces if not self.is_hollow(piece.draft)]

    def _tidy(self, cases: list[Case]) -> list[Case]:
        """The same values, with literals gathered and without cases that another one holds."""
        if len(cases) < 2:
            return cases
        literals: dict[tuple[Negation, ...], list[Literals]] = {}
        kinds: dict[type, list[Case]] = {}
        for case in dict.fromkeys(cases):
            if isinstance(case.draft, Literals) and not case.gaps:
                literals.setdefault(case.excluded, []).append(case.draft)
            else:
                kinds.setdefault(type(case.draft), []).append(case)
        tidy = [Case(_gather(drafts), excluded) for excluded, drafts in literals.items()]
        for alike in kinds.values():
            tidy += self._widest(alike) if 1 < len(alike) <= 2 * MAX_ALTERNATIVES else alike
        return tidy

    def _widest(self, cases: list[Case]) -> list[Case]:
        self._steps += len(cases) ** 2 // 16
        kept: list[Case] = []
        for case in cases:
            if not any(_holds(other, case) for other in kept):
                kept = [other for other in kept if not _holds(case, other)]
                kept.append(case)
        return kept

    def _spend(self, steps: int, place: Place) -> None:
        """Past the limit, rewrites are left out. Far past it, so is the schema."""
        self._steps += steps
        if self._steps > 2 * MAX_STEPS:
            problem = f"rewriting this schema takes more than the limit of {MAX_STEPS:,} steps"
            raise self._document.error(place, problem, "Combine fewer subschemas on one value.")
        if self._steps > MAX_STEPS and steps > len(ANYTHING.cases):
            raise Overgrown(f"rewriting it would pass the limit of {MAX_STEPS:,} steps")

    def _check_progress(self, term: Term) -> None:
        if term in self._expanding:
            cycle = self._expanding[self._expanding.index(term) :]
            place = next(step.place for step in cycle if isinstance(step, Reference))
            problem = "this cyclic reference comes back to itself without entering the value"
            raise self._document.error(place, problem, "Recur only under properties or items.")
        if len(self._expanding) > 2 * MAX_NESTING:
            problem = f"references to one value nest past the limit of {MAX_NESTING} levels"
            raise self._document.error(self.place_of(term), problem, "Flatten the schema.")

    def place_of(self, term: Term) -> Place:
        match term:
            case Meet():
                return self.place_of(term.order[0])
            case Conjunction():
                return term.parts[0][1]
            case Plain():
                node = term.node or self._document.root
                assert isinstance(node, dict)
                return Place(node, next((key for key in _COSTLY if key in node), "allOf"))
        return term.place


_COSTLY = ("patternProperties", "pattern", "format", "multipleOf", "enum")


def _join(case: Case, other: Case, place: Place) -> Case | None:
    gaps = case.gaps + tuple(gap for gap in other.gaps if gap not in case.gaps)
    excluded = case.excluded + tuple(one for one in other.excluded if one not in case.excluded)
    try:
        draft = meet(case.draft, other.draft)
    except FormatError as error:
        return Case(case.draft, excluded, (*gaps, Gap(place, str(error), "Simplify it.")))
    return None if draft is None else _tested(Case(draft, excluded, gaps))


def _tested(case: Case) -> Case | None:
    """Literals can simply be tried against a gap, which closes it."""
    if not case.gaps or not isinstance(case.draft, Literals):
        return case
    tests = [gap.test for gap in case.gaps if gap.test]
    left = keep(case.draft, [v for v in case.draft.values if all(test(v) for test in tests)])
    untested = tuple(gap for gap in case.gaps if not gap.test)
    return None if left is None else Case(left, case.excluded, untested)


def _opposite(gap: Gap) -> Gap:
    test = gap.test
    return gap if test is None else gap._replace(test=lambda value: not test(value))


def _leave(cases: list[Case], place: Place, reason: Overgrown) -> list[Case]:
    gap = reason.gap(place)
    return [Case(case.draft, case.excluded, (*case.gaps, gap)) for case in cases]


def _holds(wide: Case, narrow: Case) -> bool:
    return covers(wide, narrow) and all(gap in narrow.gaps for gap in wide.gaps)


def _gather(drafts: list[Literals]) -> Literals:
    if len(drafts) == 1:
        return drafts[0]
    values = {identity(value): value for draft in drafts for value in draft.values}
    return Literals(tuple(values.values()))
