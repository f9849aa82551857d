"""Solving a formula into cases, each of which fits one shape.

`expand` multiplies out the conjunctions of one value, and leaves negations pending. `resolve` then
subtracts those. Neither looks into a value's members, except to see whether they are empty.
"""

from __future__ import annotations

from collections.abc import Sequence

from ...checkpoints import checkpoint
from ...errors import FormatError
from . import quotas
from .branches import Rivals
from .cases import join, leave_out, opposite, tested, tidy
from .difference import difference, remedy
from .document import Document
from .formulas import (
    ANYTHING,
    NOTHING,
    ArrayDraft,
    Case,
    Conjunction,
    Disjunction,
    Draft,
    Formula,
    Gap,
    Location,
    Meet,
    Negation,
    ObjectDraft,
    OneOfBranches,
    Plain,
    Reference,
    RewriteLimitError,
)
from .intersection import covers, meet
from .limits import MAX_ALTERNATIVES, MAX_CHAIN, MAX_STEPS

_COSTLY = ("patternProperties", "pattern", "format", "multipleOf", "enum")
_MAX_LOOKAHEAD = 24
_MAX_UNTIDY = MAX_ALTERNATIVES * 3 // 2


class Solver:
    """Solves the formulas of one document, within the limits on rewriting.

    It caches each result.
    """

    def __init__(self, document: Document):
        self._document = document
        self._expanded: dict[Formula, list[Case]] = {}
        self._expanding: list[Formula] = []
        self._resolved: dict[Formula, list[Case]] = {}
        self._resolving: set[Formula] = set()
        self._empty: dict[Formula, bool] = {NOTHING: True, ANYTHING: False}
        self._lookahead = 0
        self._rivals = Rivals()
        self._steps = 0

    def expand(self, formula: Formula) -> list[Case]:
        """Return the cases of `formula`, with its references, unions and intersections worked out.

        Negations are not applied yet: each case only lists them in `excluded`. The result is
        cached.
        """
        if isinstance(formula, Plain):
            return formula.cases
        cases = self._expanded.get(formula)
        if cases is None:
            self._check_progress(formula)
            self._expanding.append(formula)
            cases = self._expanded[formula] = self._expand(formula)
            self._expanding.pop()
        return cases

    def resolve(self, formula: Formula) -> list[Case]:
        """Solve `formula` fully, into cases that can each be built into one shape.

        Negations are subtracted, and conditions such as `contains` and `propertyNames` are
        rewritten. What cannot be enforced stays on a case as a gap.
        """
        cases = self.expand(formula)
        for case in cases:
            if case.excluded or quotas.is_pending(case.draft):
                break
        else:
            return cases
        if formula not in self._resolved:
            self._resolving.add(formula)
            left = self._tidy([piece for case in cases for piece in self._exclude(case)])
            settled = [piece for case in left for piece in quotas.settle(case, self)]
            self._resolved[formula] = self._tidy(settled)
            self._resolving.discard(formula)
        return self._resolved[formula]

    def try_resolve(self, formula: Formula) -> list[Case] | None:
        """Return the fully solved cases of `formula`, or None if it is being solved right now."""
        return None if formula in self._resolving else self.resolve(formula)

    def is_empty(self, formula: Formula) -> bool:
        """Tell whether `formula` is known to have no value. False may mean unknown."""
        if formula not in self._empty:
            if formula in self._resolving or self._lookahead > _MAX_LOOKAHEAD:
                return False
            self._empty[formula] = False
            self._lookahead += 1
            self._empty[formula] = all(
                self.is_empty_draft(case.draft) for case in self.resolve(formula)
            )
            self._lookahead -= 1
        return self._empty[formula]

    def is_empty_draft(self, draft: Draft) -> bool:
        """Tell whether an array or object draft is known to have no value.

        That is so if a required member has none, or if an object needs more keys than it may have.
        """
        if isinstance(draft, ArrayDraft):
            needed = (*draft.prefix, draft.items)[: draft.least]
            return any(map(self.is_empty, needed))
        if not isinstance(draft, ObjectDraft):
            return False
        if draft.most is not None and draft.most < max(draft.least, len(draft.required)):
            return True
        required = draft.required
        return any(
            self.is_empty(formula) for k, formula in draft.properties.items() if k in required
        )

    def _expand(self, formula: Formula) -> list[Case]:
        """Turn a reference, union, intersection or negation into cases, without using the cache.

        A negation gives a case for each JSON type, which lists it to be subtracted later.
        """
        match formula:
            case Reference():
                return self.expand(formula.target)
            case Disjunction():
                return self._tidy([case for part in formula.parts for case in self.expand(part)])
            case Conjunction():
                return self._multiply(formula.parts)
            case Meet():
                # Most are one that was solved before, with one more member.
                stem = Meet(formula.members - {formula.order[-1]}, formula.order[:-1])
                parts = (stem, formula.order[-1]) if stem in self._expanded else formula.order
                return self._multiply([(part, self.location_of(part)) for part in parts])
        assert isinstance(formula, Negation)
        if not isinstance(formula.inner, OneOfBranches):
            self.expand(formula.inner)  # A cycle through `not` shows here.
        return [Case(case.draft, (formula,)) for case in ANYTHING.cases]

    def _multiply(self, parts: list[tuple[Formula, Location]]) -> list[Case]:
        """Return the cases of the values that fit every formula of `parts`.

        A part that would make too many cases is not enforced, and becomes a gap at its location.
        """
        cases = self.expand(parts[0][0])
        for part, location in parts[1:]:
            others = self.expand(part)
            try:
                cases = self._product(cases, others, location)
            except RewriteLimitError as reason:
                cases = leave_out(cases, location, reason)
        return cases

    def _product(self, cases: list[Case], others: list[Case], location: Location) -> list[Case]:
        """Intersect each of `cases` with each of `others`, or raise `RewriteLimitError` if that
        makes too many.
        """
        limit = max(MAX_ALTERNATIVES, len(cases), len(others))
        product = []
        for case in cases:
            self._spend(len(others), location)
            for other in others:
                if (joined := join(case, other, location)) is not None:
                    product.append(joined)
            if len(product) > 2 * limit:
                raise RewriteLimitError
        if len(product := self._tidy(product)) > limit:
            raise RewriteLimitError
        return product

    def _exclude(self, case: Case) -> list[Case]:
        """Subtract from `case` each negation in its `excluded`, and return the cases that are left.

        A negation that would make too many cases is not enforced, and becomes a gap.
        """
        cases = [Case(case.draft, (), case.gaps)]
        for negation in case.excluded:
            left = cases
            try:
                for formula in self._rivals.of(negation, self.expand):
                    for other in self.expand(formula):
                        left = self._subtract_from_all(left, other, negation.location)
                cases = left
            except RewriteLimitError as reason:
                cases = leave_out(cases, negation.location, reason)
        return cases

    def _subtract_from_all(self, cases: list[Case], other: Case, location: Location) -> list[Case]:
        """Remove the values of `other` from each of `cases`."""
        self._spend(len(cases), location)
        untouched, changed = [], []
        for case in cases:
            pieces = self._subtract(case, other, location)
            if pieces == [case]:
                untouched.append(case)
            else:
                changed += pieces
            if len(untouched) + len(changed) > _MAX_UNTIDY:
                raise RewriteLimitError
        left = self._tidy(changed, untouched) if changed else untouched
        if len(left) > MAX_ALTERNATIVES:
            raise RewriteLimitError
        return left

    def _subtract(self, case: Case, other: Case, location: Location) -> list[Case]:
        """Return the cases of the values that are in `case` but not in `other`."""
        try:
            shared = meet(case.draft, other.draft)
            if shared is None or self.is_empty_draft(shared):
                return [case]
            outside = difference(case.draft, other.draft, shared, location)
        except FormatError as error:
            return [Case(case.draft, (), (*case.gaps, Gap(location, str(error), remedy(location))))]
        self._spend(len(outside), location)
        pieces = [Case(piece.draft, (), case.gaps + piece.gaps) for piece in outside]
        # A value of both drafts still escapes `other` by failing what is pending there.
        for gap in other.gaps:
            if piece := tested(Case(shared, (), (*case.gaps, opposite(gap)))):
                pieces.append(piece)
        for negation in other.excluded:
            for formula in self._rivals.of(negation, self.expand):
                escapes = self.expand(formula)
                if any(not escape.gaps and covers(escape, case) for escape in escapes):
                    return [case]
                for escape in self._product([Case(shared, (), case.gaps)], escapes, location):
                    if not self.is_empty_draft(escape.draft):
                        pieces += self._exclude(escape)
        return [piece for piece in pieces if not self.is_empty_draft(piece.draft)]

    def _tidy(self, cases: list[Case], known: Sequence[Case] = ()) -> list[Case]:
        """Merge `cases` into `known`, joining literals and dropping any case that another contains.

        The work counts against the solver's limit on steps.
        """
        self._steps += len(cases) * min(len(cases) + len(known), _MAX_UNTIDY) // 16
        return tidy(cases, known)

    def _spend(self, steps: int, location: Location) -> None:
        """Count `steps` of the solver's work on the keyword at `location`, and enforce the limit.

        Past the limit, any costly step raises `RewriteLimitError`, so its keyword is only
        validated. Past twice the limit, a `SchemaError` refuses the schema.
        """
        checkpoint()
        self._steps += steps
        if self._steps > 2 * MAX_STEPS:
            problem = f"rewriting this schema takes more than the limit of {2 * MAX_STEPS:,} steps"
            raise self._document.error(location, problem, "Combine fewer subschemas on one value.")
        if self._steps > MAX_STEPS and steps > len(ANYTHING.cases):
            raise RewriteLimitError(f"rewriting it would pass the limit of {MAX_STEPS:,} steps")

    def _check_progress(self, formula: Formula) -> None:
        """Raise `SchemaError` if solving `formula` would follow references without end.

        That is a `$ref` cycle that enters no property or item, or too long a chain of references.
        """
        if formula in self._expanding:
            cycle = self._expanding[self._expanding.index(formula) :]
            location = next(step.location for step in cycle if isinstance(step, Reference))
            problem = "this cyclic reference comes back to itself without entering the value"
            raise self._document.error(location, problem, "Recur only under properties or items.")
        if isinstance(formula, Reference) and self._chain() >= MAX_CHAIN:
            problem = f"references lead on to one another past the limit of {MAX_CHAIN}"
            raise self._document.error(formula.location, problem, "Flatten the schema.")

    def _chain(self) -> int:
        """Count the references that are being expanded right now."""
        return sum(isinstance(formula, Reference) for formula in self._expanding)

    def location_of(self, formula: Formula) -> Location:
        """Return the keyword of the user's schema to name in a message about `formula`."""
        match formula:
            case Meet():
                return self.location_of(formula.order[0])
            case Conjunction():
                return formula.parts[0][1]
            case Plain():
                node = formula.node or self._document.root
                assert isinstance(node, dict)
                return Location(node, next((key for key in _COSTLY if key in node), "allOf"))
        return formula.location
