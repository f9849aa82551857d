"""Turning the keywords of a schema document into formulas."""

from __future__ import annotations

from functools import partial

from ...checkpoints import checkpoint
from ...errors import FormatError
from . import regions, rewrites, scalars, unevaluated
from .document import Document, tuple_form
from .formulas import (
    ANYTHING,
    NOTHING,
    TYPES,
    WHOLE_TYPES,
    ArrayDraft,
    Case,
    Conjunction,
    Disjunction,
    Formula,
    Gap,
    Location,
    Node,
    ObjectDraft,
    Plain,
    Quota,
    Reference,
    both,
    every,
    negate,
    uniform,
)
from .string_formats import QUOTE
from .strings import search
from .wellformed import REFERENCES

_NUMBER = frozenset({"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"})
_BY_TYPE = {
    "object": frozenset(
        {"properties", "required", "additionalProperties", "patternProperties", "propertyNames"}
        | {"minProperties", "maxProperties"}
    ),
    "array": frozenset({"items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"}),
    "string": frozenset({"minLength", "maxLength", "pattern", "format"}),
    "number": _NUMBER,
    "integer": _NUMBER,
    "boolean": frozenset[str](),
    "null": frozenset[str](),
}
_PLAIN = frozenset({"type"}).union(*_BY_TYPE.values())
_COMBINING = frozenset(
    {"allOf", "anyOf", "oneOf", "not", "if", "enum", "const", *REFERENCES}
    | {"dependencies", "dependentRequired", "dependentSchemas"}
    | {"unevaluatedProperties", "unevaluatedItems"}
)
_NAMING = frozenset({"properties", "additionalProperties"})
_TYPE_ALONE = frozenset({"type"})
ASSERTIONS = _PLAIN | _COMBINING


class Reader:
    """Reads the subschemas of one document into formulas, each only once."""

    def __init__(self, document: Document):
        self.document = document
        self.references: dict[int, Reference] = {}
        self.has_quotes = False
        self._unread: list[tuple[Reference, Node]] = []
        self._formulas: dict[int, Formula] = {}

    def read_all(self, node: Node | bool) -> Formula:
        """Return the formula of `node`, with the target of every reference filled in."""
        formula = self.read(node)
        while self._unread:
            reference, target = self._unread.pop()
            reference.target = self.read(target)
        return formula

    def read(self, node: Node | bool) -> Formula:
        """Return the formula of the subschema `node`, which is cached.

        The references in it stay placeholders until `read_all` fills in their targets.
        """
        if isinstance(node, bool):
            return ANYTHING if node else NOTHING
        keywords = ASSERTIONS.intersection(node)
        if keywords == _TYPE_ALONE and type(node["type"]) is str and "nullable" not in node:
            return TYPES[node["type"]]  # Most subschemas are no more than this.
        formula = self._formulas.get(id(node))
        if formula is None:
            keywords = keywords.intersection(self.document.in_force(node))
            formula = self._formulas[id(node)] = self._read(node, keywords)
        return formula

    def _read(self, node: Node, keywords: frozenset[str]) -> Formula:
        """Return a formula for the values that meet these `keywords` of the subschema `node`."""
        checkpoint()
        if _COMBINING.isdisjoint(keywords):
            return self._plain(node, keywords)
        # Parts keep the order of their keywords, which gives the order of their properties.
        parts = []
        anchor = next((key for key in node if key in _NAMING and key in keywords), None)
        plain = self._plain(node, keywords & _PLAIN)
        if anchor is None:
            parts.append((plain, Location(node, "type")))
        for keyword in node:
            if keyword == anchor:
                parts.append((plain, Location(node, keyword)))
            elif keyword in _COMBINING and keyword in keywords:
                location = Location(node, keyword)
                parts.append((self._combining(location), location))
        parts = [part for part in parts if part[0] is not ANYTHING]
        if not parts:
            return ANYTHING
        return parts[0][0] if len(parts) == 1 else Conjunction(parts)

    def _combining(self, location: Location) -> Formula:
        """Return the formula of a keyword that is not tied to one type, such as
        `anyOf`, `enum` or `$ref`.
        """
        node, value = location.node, location.node[location.keyword]
        match location.keyword:
            case "enum":
                return Plain(scalars.constant_cases(value, location), node)
            case "const":
                return Plain(scalars.constant_cases([value], location), node)
            case "$ref" | "$dynamicRef" | "$recursiveRef":
                return self._refer(location, self.document.target(node, location.keyword))
            case "anyOf":
                return Disjunction([self.read(part) for part in value], location)
            case "allOf":
                return every([self.read(part) for part in value], location)
            case "oneOf":
                return rewrites.one_of([self.read(part) for part in value], location)
            case "not":
                return negate(self.read(value), location)
            case "if":
                then, otherwise = (self.read(node.get(key, True)) for key in ("then", "else"))
                return rewrites.conditional(self.read(value), then, otherwise, location)
            case "unevaluatedProperties" | "unevaluatedItems":
                return unevaluated.rewrite(location, self.document, partial(self._refer, location))
        return rewrites.dependencies(value, self.read, location)

    def _refer(self, location: Location, target: Node | bool) -> Formula:
        """Return a formula that stands for the subschema `target`, and queue that to be read.

        It is read later, since in a recursive schema it may be what is being read now.
        """
        if isinstance(target, bool):
            return self.read(target)
        if id(target) not in self.references:
            self.references[id(target)] = reference = Reference(location, NOTHING)
            self._unread.append((reference, target))
        return self.references[id(target)]

    def _plain(self, node: Node, keywords: frozenset[str]) -> Formula:
        """Return the formula of `type` and of keywords for one type, such as `minimum` or `items`.

        It has cases for each JSON type that `node` allows.
        """
        if not keywords:
            return ANYTHING
        names = self.document.types(node) if "type" in keywords else list(WHOLE_TYPES)
        if len(keywords) == 1 == len(names):
            return TYPES[names[0]]
        cases = []
        for name in names:
            if _BY_TYPE[name].isdisjoint(keywords):
                cases += TYPES[name].cases
            elif name == "object":
                cases.append(self._object(node))
            elif name == "array":
                cases.append(self._array(node))
            elif name == "string":
                cases += scalars.string_cases(node)
                self.has_quotes |= node.get("format") == QUOTE
            else:
                cases += scalars.number_cases(node, name == "integer")
        return Plain(cases, node)

    def _array(self, node: Node) -> Case:
        """Read the array keywords of `node` into a case."""
        head, tail = tuple_form(node)
        draft = ArrayDraft(
            tuple([self.read(item) for item in head]),
            self.read(tail),
            int(node.get("minItems", 0)),
            scalars.maximum(node, "maxItems"),
            node.get("uniqueItems", False),
        )
        if "contains" in node:
            least, most = int(node.get("minContains", 1)), scalars.maximum(node, "maxContains")
            wanted = self.read(node["contains"])
            draft.quotas = (Quota(wanted, Location(node, "contains"), 0, least, most),)
        return Case(draft)

    def _object(self, node: Node) -> Case:
        """Read the object keywords of `node` into a case."""
        declared = node.get("properties", {})
        properties = {name: self.read(schema) for name, schema in declared.items()}
        rest = self.read(node.get("additionalProperties", True))
        required = node.get("required", ())
        draft = ObjectDraft(
            properties,
            frozenset(required),
            uniform(rest),
            declared,
            int(node.get("minProperties", 0)),
            scalars.maximum(node, "maxProperties"),
        )
        if "propertyNames" in node:
            draft.names = ((self.read(node["propertyNames"]), Location(node, "propertyNames")),)
        if node.get("patternProperties"):
            return self._with_patterns(node, draft, rest)
        for name in required:
            if name not in properties:
                properties[name] = rest
        return Case(draft)

    def _with_patterns(self, node: Node, draft: ObjectDraft, rest: Formula) -> Case:
        """Add `patternProperties` to an object's `draft`, where `rest` is the formula of all other
        keys' values.
        """
        location = Location(node, "patternProperties")
        patterns = {
            pattern: self.read(schema) for pattern, schema in node[location.keyword].items()
        }
        properties = dict(draft.properties)
        for name in dict.fromkeys((*properties, *node.get("required", ()))):
            matches = [formula for pattern, formula in patterns.items() if search(pattern, name)]
            formula = properties.get(name, ANYTHING if matches else rest)
            for match in matches:
                formula = both(formula, match)
            properties[name] = formula
        draft.properties = properties
        try:
            keyed = [(scalars.matching(pattern), formula) for pattern, formula in patterns.items()]
            draft.regions = regions.partition(keyed, rest)
        except FormatError as error:
            draft.regions = uniform(Disjunction([*patterns.values(), rest], location))
            return Case(draft, gaps=(Gap(location, str(error), scalars.PATTERN_REMEDY),))
        return Case(draft)
