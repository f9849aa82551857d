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
        """Return the formulas that `negation` has to subtract: for a oneOf, only the
        overlapping branches.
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
    """Return the tags of each branch, and a map from each tag and each type to the branches that
    have it.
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
    """Return the tags of one case: its constants, those of its `discriminator`, or
    only its type.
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
    """Return the values of `cases` if all are literals, or else None."""
    constants: list[Hashable] = []
    for draft, _, _ in cases:
        if not isinstance(draft, Literals):
            return None
        constants += map(identity, draft.values)
    return constants
