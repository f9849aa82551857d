"""From terms to the graph of shapes."""

from __future__ import annotations

from ...errors import SchemaError
from .document import Document
from .emitting import TYPE_UNIONS
from .limits import MAX_PROPERTIES, MAX_UNIONS
from .numbers import Number
from .pruning import prune
from .shapes import ANY, EMPTY, Array, Literals, Object, Shape, Union
from .solver import Solver
from .terms import ANY_STRING, ANYTHING, NOTHING, TYPES, ArrayDraft, Gap, ObjectDraft, Place, Term

SHARED: dict[Term, Union] = {ANYTHING: ANY, NOTHING: EMPTY}
SHARED.update({TYPES[name]: union for name, union in TYPE_UNIONS.items()})


class Builder:
    def __init__(self, document: Document, solver: Solver):
        self.gaps: list[tuple[Union, Shape, tuple[Gap, ...]]] = []
        """Where a shape of a union allows more than the schema does."""
        self._document = document
        self._solver = solver
        self._unions = dict(SHARED)
        self._terms: dict[Union, Term] = {}
        self._made: list[Union] = []
        self._needs_pruning = False  # Most schemas have no cycle, count or empty part.

    def build(self, term: Term) -> Union:
        """The finished union of `term`, which is empty if no value fits."""
        first = len(self._made)
        root = self._union(term)
        index = first
        while index < len(self._made):
            self._fill(self._made[index])
            index += 1
        if self._needs_pruning:
            prune(self._made[first:])
        return root

    def place(self, union: Union, keyword: str) -> Place:
        """Where `union` comes from: at `keyword` if that is there."""
        place = self._solver.place_of(self._terms[union])
        return Place(place.node, keyword) if keyword in place.node else place

    def _union(self, term: Term) -> Union:
        union = self._unions.get(term)
        if union is None:
            union = self._unions[term] = Union([])
            self._terms[union] = term
            self._made.append(union)
        elif term not in SHARED:
            self._needs_pruning = True  # This may close a cycle.
        return union

    def _fill(self, union: Union) -> None:
        term = self._terms[union]
        if len(self._made) > MAX_UNIONS:
            problem = f"the schema has more than the limit of {MAX_UNIONS:,} different parts"
            raise SchemaError(problem, remedy="Leave out the parts that are not needed.")
        for draft, _, gaps in self._solver.resolve(term):
            shapes: list[Shape]
            if isinstance(draft, ObjectDraft):
                shapes = [self._object(draft, term)]
            elif isinstance(draft, ArrayDraft):
                shapes = [self._array(draft)]
            elif isinstance(draft, Literals) and float in map(type, draft.values):
                shapes = _spell_floats(draft)
            else:
                shapes = [draft]
            union.shapes += shapes
            if gaps:
                self.gaps.append((union, shapes[0], gaps))
        if not union.shapes:
            self._needs_pruning = True

    def _array(self, draft: ArrayDraft) -> Array:
        most = draft.most
        if draft.prefix or draft.items is NOTHING or most is not None or draft.unique:
            self._needs_pruning = True
        prefix = tuple([self._union(term) for term in draft.prefix[:most]])
        items = EMPTY if most is not None and most <= len(prefix) else self._union(draft.items)
        return Array(prefix, items, draft.least, most, draft.unique)

    def _object(self, draft: ObjectDraft, term: Term) -> Object:
        terms = draft.properties
        if len(terms) > MAX_PROPERTIES:
            problem = f"an object has more than the limit of {MAX_PROPERTIES:,} properties"
            place = Place(self._solver.place_of(term).node, "properties")
            raise self._document.error(place, problem, "Use `additionalProperties`.")
        properties = {name: self._union(terms[name]) for name in draft.declared}
        if len(properties) < len(terms):
            properties.update({name: self._union(member) for name, member in terms.items()})
        extras = tuple([(k, self._union(term)) for k, term in draft.regions if term is not NOTHING])
        if (
            draft.least
            or draft.most is not None
            or EMPTY in properties.values()
            or (extras and not (len(extras) == 1 and extras[0][0] is ANY_STRING))
        ):
            self._needs_pruning = True
        return Object(properties, draft.required, extras, draft.least, draft.most)


def _spell_floats(literals: Literals) -> list[Shape]:
    """llguidance writes no exponent in a constant, so such a value cannot be a literal."""
    tiny = [value for value in literals.values if isinstance(value, float) and "e" in repr(value)]
    plain = tuple(value for value in literals.values if value not in tiny)
    points = [Number(minimum=value, maximum=value) for value in tiny]
    return [Literals(plain), *points] if plain else [*points]
