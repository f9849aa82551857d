"""One JSON Schema document, checked to be well formed and with its references resolved."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin

from ...caching import cached_property
from ...checkpoints import checkpoint
from ...errors import FormatError, SchemaError
from . import draft3, wellformed
from .formulas import Location, Node
from .limits import MAX_MINIMUM, MAX_NESTING
from .strings import search
from .wellformed import HOLDERS, MAPS, MINIMUMS, TESTS

_PATTERNS = ("pattern", "patternProperties")
_LOOKED_INTO = HOLDERS | {*_PATTERNS, *MINIMUMS}
_ANCHORS = ("$anchor", "$dynamicAnchor")
_NAMING = frozenset({"$schema", "$id", "id", "$recursiveAnchor", *_ANCHORS})
# urljoin resolves nothing against an empty base, or one of an unknown scheme.
_UNNAMED = "file:///unnamed/schema"


class Document:
    """A schema as a tree of plain JSON values, which it keeps.

    A malformed `root` raises `SchemaError`.
    """

    def __init__(self, root: Node | bool):
        self.root = root
        dialect = root.get("$schema") if isinstance(root, dict) else None
        self.dialect = dialect if isinstance(dialect, str) else ""
        self._refs_stand_alone = "json-schema.org/draft-0" in self.dialect
        self._is_draft3 = "json-schema.org/draft-03" in self.dialect
        self._bases: dict[int, str] = {}
        self._named: dict[str, Node] = {}
        self._dynamic: dict[str, list[Node]] = {}
        self._targets: dict[tuple[str, str, str], Node | bool] = {}
        self._variants: list[Node] = []  # Nodes are known by id, so none may be freed.
        if isinstance(root, dict):
            self._named[_UNNAMED] = root
            self._walk(root, _UNNAMED, 1)

    def error(self, location: Location, problem: str, remedy: str) -> SchemaError:
        """Return a `SchemaError` that points at the keyword at `location`."""
        return SchemaError(problem, self.pointer(location.node), location.keyword, remedy)

    def pointer(self, node: Node) -> str:
        """Return the JSON pointer of the subschema `node`."""
        steps = []
        current: Any = node
        while id(current) in self._parents:
            current, step = self._parents[id(current)]
            steps.append(escape(step))
        return "".join(f"/{step}" for step in reversed(steps))

    def target(self, node: Node, keyword: str) -> Node | bool:
        """Return the subschema that the reference under `keyword` names.

        Nothing is ever fetched.
        """
        key = self._bases[id(node)], keyword, node[keyword]
        if key not in self._targets:
            location = Location(node, keyword)
            found = self._find(location, key[0])
            self._targets[key] = found if keyword == "$ref" else self._outermost(location, found)
        return self._targets[key]

    def in_force(self, node: Node) -> Node:
        """Return the keywords of `node` that apply.

        Up to draft 7 of JSON Schema, a `$ref` hides all the keywords beside it.
        """
        return {"$ref": node["$ref"]} if self._refs_stand_alone and "$ref" in node else node

    def types(self, node: Node) -> list[str]:
        """Return the JSON types that the `type` keyword of `node` allows, as a list.

        OpenAPI's `nullable` adds null, unless `$schema` names a version of JSON Schema.
        """
        names = [node["type"]] if isinstance(node["type"], str) else node["type"]
        if node.get("nullable") is True and "json-schema.org" not in self.dialect:
            return [*names, "null"]
        return names

    def without(self, node: Node, keyword: str) -> Node:
        """Return a copy of `node` without `keyword`, whose references resolve as
        those of `node` do.
        """
        variant = {key: value for key, value in node.items() if key != keyword}
        self._variants.append(variant)
        self._bases[id(variant)] = self._bases[id(node)]
        return variant

    def _walk(self, node: Node, base: str, depth: int) -> None:
        """Check that `node` and all its subschemas are well formed, or raise `SchemaError`.

        This also records their ids, their anchors, and the base URI that each one's references
        resolve against.
        """
        checkpoint()
        if not _NAMING.isdisjoint(node):
            base = self._register(node, base)
        if self._is_draft3:
            draft3.respell(node)
        self._bases[id(node)] = base
        for keyword, value in node.items():
            test = TESTS.get(keyword)
            if test is not None and not test(value):
                problem = f"malformed: {wellformed.fault(keyword, value)}"
                raise self.error(Location(node, keyword), problem, wellformed.remedy(keyword))
            if keyword in _LOOKED_INTO:
                self._look_into(node, keyword, base, depth)

    def _look_into(self, node: Node, keyword: str, base: str, depth: int) -> None:
        """Check what one keyword of `node` holds, and raise `SchemaError` if it is bad.

        Patterns must parse, subschemas must be well formed and not nest too deeply, and a minimum
        such as `minItems` must be within our limit.
        """
        value = node[keyword]
        if keyword in _PATTERNS:
            try:
                for pattern in [value] if keyword == "pattern" else value:
                    search(pattern, "")
            except FormatError as error:
                remedy = "Write it in the syntax of ECMA-262."
                raise self.error(Location(node, keyword), str(error), remedy) from error
        if keyword in HOLDERS:
            if depth > MAX_NESTING:
                problem = f"subschemas nest past the limit of {MAX_NESTING} levels"
                raise self.error(Location(node, keyword), problem, "Flatten the schema.")
            for child in children(keyword, value):
                if type(child) is dict:
                    self._walk(child, base, depth + 1)
        elif keyword in MINIMUMS and value > MAX_MINIMUM:
            problem = f"{value} is past the limit of {MAX_MINIMUM:,}"
            raise self.error(Location(node, keyword), problem, "Lower it.")

    def _register(self, node: Node, base: str) -> str:
        """Record the ids and anchors that `node` declares, so that references can find it.

        The result is the base URI for the references inside `node`. This also removes its
        `$schema`.
        """
        node.pop("$schema", None)  # jsonschema would switch to its stock validator at it.
        name = node.get("$id", node.get("id"))
        if isinstance(name, str):
            address, fragment = _join(base, name)
            if fragment:
                self._named.setdefault(f"{address}#{fragment}", node)
            if not fragment or node is self.root:
                self._named.setdefault(address, node)
                base = address
        for keyword in _ANCHORS:
            if keyword in node:
                self._named.setdefault(f"{base}#{node[keyword]}", node)
        if anchor := _dynamic_anchor(node):
            self._dynamic.setdefault(anchor, []).append(node)
        return base

    def _find(self, location: Location, base: str) -> Node | bool:
        """Resolve the reference at `location` against `base`, or raise `SchemaError`."""
        reference = location.node[location.keyword]
        address, fragment = _join(base, reference)
        if address not in self._named:
            raise self.error(
                location,
                f"{reference!r} is a remote reference, and those are never fetched",
                "Copy that schema into `$defs` and refer to it there.",
            )
        found: object = self._follow(address, fragment)
        if found is None and reference.startswith("#"):
            # Generators give every subschema an id, yet mean the whole document by "#".
            address = self._bases[id(self.root)]
            found = self._follow(address, fragment)
        if not isinstance(found, dict | bool):
            problem = f"{reference!r} names no schema in this document"
            raise self.error(location, problem, "Correct the reference, or add the definition.")
        if isinstance(found, dict) and id(found) not in self._bases:
            self._walk(found, address, 1)
        return found

    def _follow(self, address: str, fragment: str) -> Any:
        """Return what `fragment`, a JSON pointer or an anchor, names under the URI `address`.

        The result is None if there is no such place.
        """
        if fragment and not fragment.startswith("/"):
            return self._named.get(f"{address}#{fragment}")
        value: Any = self._named[address]
        for step in unquote(fragment).split("/")[1:]:
            if isinstance(value, list):
                value = {str(index): item for index, item in enumerate(value)}
            if not isinstance(value, dict):
                return None
            value = value.get(step.replace("~1", "/").replace("~0", "~"))
        return value

    def _outermost(self, location: Location, found: Node | bool) -> Node | bool:
        """Return the subschema that the `$dynamicRef` or `$recursiveRef` at `location` means.

        `found` is what it would name as an ordinary `$ref`. A matching dynamic anchor in the root
        schema overrides that. If the target depends on the path that leads to the reference, this
        raises `SchemaError`.
        """
        anchor = "#" + location.node[location.keyword].partition("#")[2]
        if isinstance(found, bool) or _dynamic_anchor(found) != anchor:
            return found
        rivals = self._dynamic[anchor]
        for rival in rivals:
            if len(rivals) == 1 or self._bases[id(rival)] == self._bases[id(self.root)]:
                return rival
        problem = "the target of this reference depends on the path that leads to it"
        raise self.error(location, problem, "Use `$ref`.")

    @cached_property
    def _parents(self) -> dict[int, tuple[Any, str | int]]:
        """The parent of each object and array of the document, with its key there, by its id."""
        parents: dict[int, tuple[Any, str | int]] = {}
        pending: list[Any] = [self.root]
        while pending:
            parent = pending.pop()
            for step, child in parent.items() if isinstance(parent, dict) else enumerate(parent):
                if isinstance(child, dict | list):
                    parents[id(child)] = parent, step
                    pending.append(child)
        return parents


def tuple_form(node: Node) -> tuple[list[Node | bool], Node | bool]:
    """Return the schemas of an array's first items, and the schema of all later items.

    It reads `prefixItems` with `items`, or the older list of `items` with `additionalItems`.
    """
    items = node.get("items", True)
    if isinstance(items, list):
        return items, node.get("additionalItems", True)
    return node.get("prefixItems", []), items


def escape(step: str | int) -> str:
    """Escape a key or an index for use as one step of a JSON pointer."""
    return str(step).replace("~", "~0").replace("/", "~1")


def children(keyword: str, value: Any) -> Iterable[Any]:
    """Return the subschemas in `value`, the value of a keyword such as `properties` or `anyOf`.

    For `dependencies`, the result may also hold lists of property names.
    """
    if keyword in MAPS:
        return value.values() if type(value) is dict else ()
    return value if type(value) is list else (value,)


def _dynamic_anchor(node: Node) -> str | None:
    """Return the fragment by which a dynamic reference may name `node`, or None."""
    if "$dynamicAnchor" in node:
        return f"#{node['$dynamicAnchor']}"
    return "#" if node.get("$recursiveAnchor") is True else None


def _join(base: str, reference: str) -> tuple[str, str]:
    """Resolve `reference` against `base`, and return its address and its fragment."""
    if not reference or reference.startswith("#"):
        return base, reference[1:]
    try:
        address, fragment = urldefrag(urljoin(base, reference))
    except ValueError:
        address, _, fragment = reference.partition("#")
    return address, fragment
