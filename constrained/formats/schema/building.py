"""Building the graph of shapes from formulas."""

from __future__ import annotations

from copy import copy
from typing import NamedTuple

from ...checkpoints import checkpoint
from ...errors import SchemaError
from .document import Document
from .formulas import (
    ANY_STRING,
    ANYTHING,
    NOTHING,
    TYPES,
    ArrayDraft,
    Formula,
    Gap,
    Location,
    ObjectDraft,
)
from .limits import MAX_DEPTH, MAX_PROPERTIES, MAX_UNIONS, MAX_UNIQUE_ITEMS
from .numbers import Number
from .pruning import prune
from .shapes import ANY, EMPTY, Array, Literals, Object, Shape, Union, members
from .solver import Solver
from .strings import String

_TYPE_UNIONS = {
    "object": Union([ANY.shapes[0]]),
    "array": Union([ANY.shapes[1]]),
    "string": Union([ANY_STRING]),
    "number": Union([Number()]),
    "integer": Union([Number(integer=True)]),
    "boolean": Union([Literals((True, False))]),
    "null": Union([Literals((None,))]),
}
SHARED: dict[Formula, Union] = {ANYTHING: ANY, NOTHING: EMPTY}
"""The finished unions that every graph may point to, and that none may change."""
SHARED.update({TYPES[name]: union for name, union in _TYPE_UNIONS.items()})


class Loose(NamedTuple):
    """A shape of a union that allows more than the schema does, and the conditions it lacks."""

    union: Union
    shape: Shape
    gaps: tuple[Gap, ...]


class Builder:
    """Builds one union of shapes for each formula that a value of the schema may have to fit."""

    def __init__(self, document: Document, solver: Solver):
        self.loose: list[Loose] = []
        self._document = document
        self._solver = solver
        self._unions = dict(SHARED)
        self._formulas: dict[Union, Formula] = {}
        self._made: list[Union] = []
        self._needs_pruning = False  # Most schemas have no cycle, count or empty part.

    def build(self, formula: Formula) -> Union:
        """Solve `formula` and all that is nested in it, and return its `Union` of shapes.

        Shapes that no value fits are removed, so the union is empty if the formula has no value.
        """
        first = len(self._made)
        root = self._union(formula)
        index = first
        while index < len(self._made):
            self._fill(self._made[index])
            index += 1
        if self._needs_pruning:
            prune(self._made[first:])
        return root

    def _location(self, formula: Formula, keyword: str) -> Location:
        """Return the place in the user's schema that a message about `formula` should name.

        That is `keyword` if the formula's subschema has it, or else the keyword that the solver
        picks.
        """
        location = self._solver.location_of(formula)
        return Location(location.node, keyword) if keyword in location.node else location

    def _union(self, formula: Formula) -> Union:
        """Return the union of `formula`. A new one starts empty, and is queued to be filled."""
        union = self._unions.get(formula)
        if union is None:
            union = self._unions[formula] = Union([])
            self._formulas[union] = formula
            self._made.append(union)
        elif formula not in SHARED:
            self._needs_pruning = True  # This may close a cycle.
        return union

    def _fill(self, union: Union) -> None:
        """Solve the formula of `union`, and give the union one shape for each case."""
        checkpoint()
        formula = self._formulas[union]
        if len(self._made) > MAX_UNIONS:
            problem = f"the schema has more than the limit of {MAX_UNIONS:,} different parts"
            raise SchemaError(problem, remedy="Leave out the parts that are not needed.")
        for draft, _, gaps in self._solver.resolve(formula):
            shape: Shape
            if isinstance(draft, ObjectDraft):
                shape = self._object(draft, formula)
            elif isinstance(draft, ArrayDraft):
                shape = self._array(draft, formula)
            elif isinstance(draft, String) and draft.patterns and draft.start.ending is None:
                problem = "its patterns are too complex together"
                gaps = (*gaps, Gap(self._location(formula, "pattern"), problem, "Simplify them."))
                shape = String(draft.min_length, draft.max_length)
            elif any(gap.is_quote for gap in gaps):
                shape = copy(draft)  # Binding a source finds a quote by its shape's identity.
            else:
                shape = draft
            union.shapes.append(shape)
            if gaps:
                self.loose.append(Loose(union, shape, gaps))
        if not union.shapes:
            self._needs_pruning = True

    def _array(self, draft: ArrayDraft, formula: Formula) -> Array:
        """Turn the draft of an array into its shape, queueing the unions of its items."""
        if draft.unique and draft.least > MAX_UNIQUE_ITEMS:
            problem = f"it asks for more than the limit of {MAX_UNIQUE_ITEMS} unique items"
            raise self._document.error(self._location(formula, "minItems"), problem, "Lower it.")
        most = draft.most
        if draft.prefix or draft.items is NOTHING or most is not None or draft.unique:
            self._needs_pruning = True
        prefix = tuple([self._union(formula) for formula in draft.prefix[:most]])
        items = EMPTY if most is not None and most <= len(prefix) else self._union(draft.items)
        return Array(prefix, items, draft.least, most, draft.unique)

    def _object(self, draft: ObjectDraft, formula: Formula) -> Object:
        """Turn the draft of an object into its shape, queueing the unions of its members."""
        formulas = draft.properties
        if len(formulas) > MAX_PROPERTIES:
            problem = f"an object has more than the limit of {MAX_PROPERTIES:,} properties"
            location = Location(self._solver.location_of(formula).node, "properties")
            raise self._document.error(location, problem, "Use `additionalProperties`.")
        properties = {name: self._union(formulas[name]) for name in draft.declared}
        if len(properties) < len(formulas):
            properties.update({name: self._union(member) for name, member in formulas.items()})
        extras = tuple(
            [(k, self._union(formula)) for k, formula in draft.regions if formula is not NOTHING]
        )
        if (
            draft.least
            or draft.most is not None
            or EMPTY in properties.values()
            or (extras and not (len(extras) == 1 and extras[0][0] is ANY_STRING))
        ):
            self._needs_pruning = True
        return Object(properties, draft.required, extras, draft.least, draft.most)


def shapes_in(root: Union) -> list[Shape]:
    """Return the shapes of `root` and of every union nested in it, at any depth."""
    return [shape for union in reachable(root) for shape in union.shapes]


def reachable(root: Union) -> set[Union]:
    """Return `root` and every union nested in it, as an array's item or an object's value.

    It raises `SchemaError` if they nest too deeply.
    """
    found, level = {root}, {root}
    for _ in range(MAX_DEPTH):
        level = {each for union in level for shape in union.shapes for each in members(shape)}
        level -= found
        if not level:
            return found
        found |= level
    problem = f"an answer can pass through more than the limit of {MAX_DEPTH} subschemas"
    raise SchemaError(problem, "", "$ref", "Make the chain of references shorter.")
