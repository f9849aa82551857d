"""Which branches of a oneOf can share a value, without trying every pair."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from .numbers import Number
from .shapes import Literals
from .strings import String
from .terms import Branches, Case, Negation, ObjectDraft, Term, identity


class Rivals:
    """Tags each branch by its constants, or by those of a discriminating property.

    Branches with no tag in common are disjoint. One that cannot be tagged may meet any other.
    """

    def __init__(self, expand: Callable[[Term], list[Case]]):
        self._expand = expand
        self._known: dict[Branches, list[list[Term]]] = {}

    def of(self, negation: Negation) -> list[Term]:
        """The terms that `negation` has to subtract."""
        if not isinstance(negation.inner, Branches):
            return [negation.inner]
        if negation.inner not in self._known:
            self._known[negation.inner] = self._pair(negation.inner.parts)
        assert negation.spared is not None
        return self._known[negation.inner][negation.spared]

    def _pair(self, parts: list[Term]) -> list[list[Term]]:
        branches = [self._expand(part) for part in parts]
        names = Counter(
            name
            for cases in branches
            for draft, _, _ in cases
            if isinstance(draft, ObjectDraft)
            for name, term in draft.properties.items()
            if name in draft.required and self._constants(term) is not None
        )
        discriminator = names.most_common(1)[0][0] if names else None
        tags = [
            {tag for case in cases for tag in self._tags(case, discriminator)} for cases in branches
        ]
        holders: dict[Hashable, set[int]] = defaultdict(set)
        for index, own in enumerate(tags):
            for kind, value in own:
                holders[kind].add(index)
                holders[kind, value].add(index)
        rivals = []
        for index, own in enumerate(tags):
            met: set[int] = set()
            for kind, value in own:
                met |= (
                    holders[kind] if value is None else holders[kind, value] | holders[kind, None]
                )
            rivals.append([parts[other] for other in sorted(met - {index})])
        return rivals

    def _tags(self, case: Case, discriminator: str | None) -> list[tuple[type, Hashable]]:
        """Pairs of a kind and a constant, which is None for any value of that kind."""
        draft = case.draft
        if isinstance(draft, Literals):
            return [(String if isinstance(v, str) else Number, identity(v)) for v in draft.values]
        if isinstance(draft, ObjectDraft) and discriminator in draft.required:
            constants = self._constants(draft.properties[discriminator])
            if constants is not None:
                return [(ObjectDraft, constant) for constant in constants]
        return [(type(draft), None)]

    def _constants(self, term: Term) -> list[Hashable] | None:
        constants: list[Hashable] = []
        for draft, _, _ in self._expand(term):
            if not isinstance(draft, Literals):
                return None
            constants += map(identity, draft.values)
        return constants
