"""Compiling a schema into what to enforce while generating, and how to check the answer."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NoReturn

from ...caching import cached_property, charge
from ...errors import SchemaError, SchemaWarning
from .building import Builder, Loose, reachable
from .document import Document, tuple_form
from .formulas import Gap, Location, Node
from .reading import Reader
from .shapes import Array, Union
from .solver import Solver
from .sources import SchemaSource, too_deep

if TYPE_CHECKING:
    from .validation import Validator


class _WrittenFloat(float):
    """A float that remembers its digits, so that multipleOf is not judged on a rounded value."""

    def __init__(self, text: str):
        self._text = text

    def __repr__(self) -> str:
        return self._text


@dataclass(eq=False)
class Schema:
    """A compiled schema: the shapes that the mask enforces, and the means to validate an answer."""

    root: Union
    has_unique_items: bool
    has_quotes: bool
    loose: list[Loose] = field(repr=False)
    """The shapes that allow more than the schema does."""
    document: Document = field(repr=False)
    _convert: Callable[[str], Any] | None = field(repr=False)
    _validator: Callable[[], Validator] = field(repr=False)
    holds_quote: Callable[[str], object] | None = field(default=None, repr=False)
    """Tells whether a string is a span of the source. It is None until a source is bound."""

    @cached_property
    def unenforced(self) -> list[SchemaWarning]:
        """A warning for each keyword that only `parse` checks."""
        return _warnings([gap for shape in self.loose for gap in shape.gaps], self.document)

    def refuse_unenforced(self) -> None:
        """Raise a `SchemaError` for the first keyword that the mask cannot enforce, if any."""
        if self.unenforced:
            raise SchemaError(*self.unenforced[0].args)

    def parse(self, text: str) -> Any:
        """Validate an answer and return its value.

        A `ValueError` says where and why it is invalid.
        """
        try:
            value = json.loads(text, parse_constant=_refuse_constant)
            exact = json.loads(text, parse_float=_WrittenFloat)
            fault = self._validator().fault(exact, self.holds_quote)
        except json.JSONDecodeError as error:
            raise ValueError(f"the answer is not JSON: {error}") from error
        except RecursionError:
            raise ValueError("the answer nests too deeply to be checked") from None
        if fault is not None:
            raise ValueError(f"the answer breaks the schema {fault}")
        return value if self._convert is None else self._convert(text)


def _validator_of(document: Document) -> Validator:
    """Build the validator of `document`."""
    # Importing jsonschema takes far longer than a compile, and the first mask can do without.
    from .validation import Validator

    return Validator(document)


def compile_schema(source: SchemaSource, *, strict: bool) -> Schema:
    """Compile a schema, or raise `SchemaError`.

    With `strict`, a keyword that cannot be enforced is an error.
    """
    try:
        schema = _compile(source)
    except RecursionError:
        raise too_deep() from None
    charge(source.compiled_size())
    if strict:
        schema.refuse_unenforced()
    return schema


def _compile(source: SchemaSource) -> Schema:
    """Run the steps of a compile: check the document, read it, solve it and build its shapes."""
    contents, convert = source.load()
    document = Document(contents)
    reader, solver = Reader(document), Solver(document)
    builder = Builder(document, solver)
    formula = reader.read_all(contents)
    for reference in reader.references.values():
        solver.expand(reference)  # Validation would meet a cycle even where no shape does.
    root = builder.build(formula)
    if not root.shapes:
        raise _unsatisfiable(document, lambda node: not builder.build(reader.read_all(node)).shapes)
    used = reachable(root)
    loose = [it for it in builder.loose if it.union in used and it.shape in it.union.shapes]
    unique = any(type(shape) is Array and shape.unique for union in used for shape in union.shapes)
    validator = cache(partial(_validator_of, document))
    return Schema(root, unique, reader.has_quotes, loose, document, convert, validator)


def _warnings(gaps: list[Gap], document: Document) -> list[SchemaWarning]:
    """Return one warning for each keyword that has left a gap."""
    warnings: dict[tuple[int, str], SchemaWarning] = {}
    for location, reason, remedy, *_ in gaps:
        if (key := (id(location.node), location.keyword)) not in warnings:
            cause = "its branches overlap, and " if location.keyword == "oneOf" else ""
            problem = f"cannot be enforced during generation: {cause}{reason}"
            warnings[key] = SchemaWarning(*document.error(location, problem, remedy).args)
    return list(warnings.values())


def _unsatisfiable(document: Document, is_empty: Callable[[Node | bool], bool]) -> SchemaError:
    """Return the `SchemaError` for a schema that no JSON value fits.

    It names the innermost required subschema that has no value, and if possible a keyword there
    whose removal would allow one.
    """
    problem = "unsatisfiable: no JSON value fits"
    node = document.root
    if isinstance(node, bool):
        return SchemaError(f"{problem} the schema false", remedy="Use one that allows a value.")
    trail = [node]
    while inner := next((n for n in _needed(document, node) if n not in trail and is_empty(n)), {}):
        trail.append(node := inner)
    lesser = ((key, document.without(node, key)) for key in reversed(list(node)))
    keyword = next((key for key, rest in lesser if not is_empty(rest)), next(iter(node)))
    return document.error(Location(node, keyword), problem, "Loosen it, or what it conflicts with.")


def _needed(document: Document, node: Node) -> Iterator[Node]:
    """Yield the direct subschemas of `node` that must be satisfiable for `node` to be.

    These are its required properties, `allOf` parts, `$ref` target and first `minItems` items.
    """
    properties = node.get("properties", {})
    parts = [properties.get(name) for name in node.get("required", ())] + node.get("allOf", [])
    if "$ref" in node:
        parts.append(document.target(node, "$ref"))
    head, tail = tuple_form(node)
    parts += [*head, tail][: int(node.get("minItems", 0))]
    return (part for part in parts if isinstance(part, dict))


def _refuse_constant(name: str) -> NoReturn:
    """Raise for NaN or Infinity, which Python's `json` would accept."""
    raise ValueError(f"the answer is not JSON: it holds {name}")
