"""Finding which branches of a oneOf can share a value, without trying every pair."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from .formulas import Case, Formula, Negation, ObjectDraft, OneOfBranches, identity
from .numbers import Number
from .shapes import Literals
from .strings import String

_Tag = tuple[type, Hashable]
"""A kind of value and a constant, which is None for any value of that kind."""
_Index = tuple[list[set[_Tag]], dict[Hashable, set[int]]]
_Expand = Callable[[Formula], list[Case]]


class Rivals:
    """Finds the branches of a oneOf that overlap.

    Each branch is tagged by its constants, or by those of a discriminating property. Branches with
    no tag in common are disjoint. One that cannot be tagged may overlap any other of its type.
    """

    def __init__(self) -> None:
        self._known: dict[OneOfBranches, _Index] = {}

    def of(self, negation: Negation, expand: _Expand) -> list[Formula]:
        """Return the formulas whose values `negation` rules out.

        An ordinary negation has just one. The negation that keeps a `oneOf` branch apart from the
        others has only those branches that may share a value with it.
        """
        branches, spared = negation.inner, negation.spared
        if not isinstance(branches, OneOfBranches):
            return [branches]
        if branches not in self._known:
            self._known[branches] = _index(branches.parts, expand)
        tags, holders = self._known[branches]
        met: set[int] = set()
        for kind, value in tags[spared]:
            met |= holders[kind] if value is None else holders[kind, value] | holders[kind, None]
        return [branches.parts[index] for index in sorted(met - {spared})]


def _index(parts: list[Formula], expand: _Expand) -> _Index:
    """Index the branches of a `oneOf` by their types and constants, to find those that overlap.

    The result holds each branch's set of (type, constant) pairs, and a map from each pair and each
    type to the numbers of the branches that have it. An object's constant is that of the required
    property which most often has one.
    """
    branches = [expand(part) for part in parts]
    names = Counter(
        name
        for cases in branches
        for draft, _, _ in cases
        if isinstance(draft, ObjectDraft)
        for name, formula in draft.properties.items()
        if name in draft.required and _constants(expand(formula)) is not None
    )
    key = names.most_common(1)[0][0] if names else None
    tags = [{tag for case in cases for tag in _tags(case, key, expand)} for cases in branches]
    holders: dict[Hashable, set[int]] = defaultdict(set)
    for index, own in enumerate(tags):
        for kind, value in own:
            holders[kind].add(index)
            holders[kind, value].add(index)
    return tags, holders


def _tags(case: Case, discriminator: str | None, expand: _Expand) -> list[_Tag]:
    """Return (type, constant) pairs that sum up which values one case of a `oneOf` allows.

    Literals give a pair for each value, and an object one for each constant of its `discriminator`
    property. Anything else gives its type with None, which stands for any value.
    """
    draft = case.draft
    if isinstance(draft, Literals):
        return [(String if isinstance(v, str) else Number, identity(v)) for v in draft.values]
    if isinstance(draft, ObjectDraft) and discriminator in draft.required:
        constants = _constants(expand(draft.properties[discriminator]))
        if constants is not None:
            return [(ObjectDraft, constant) for constant in constants]
    return [(type(draft), None)]


def _constants(cases: list[Case]) -> list[Hashable] | None:
    """Return a hashable key for each value of `cases`, or None unless all are `Literals`."""
    constants: list[Hashable] = []
    for draft, _, _ in cases:
        if not isinstance(draft, Literals):
            return None
        constants += map(identity, draft.values)
    return constants
