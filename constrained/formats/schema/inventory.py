"""Counting which keywords of a schema are enforced and which are ignored, for
`constrained check`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from .compiling import Schema
from .document import Document, children
from .formulas import Node
from .reading import ASSERTIONS
from .string_formats import FORMATS, QUOTE, UNENFORCEABLE
from .wellformed import DEFINITIONS, HOLDERS, REFERENCES

_ANNOTATIONS = frozenset(
    {"title", "description", "default", "examples", "deprecated", "readOnly", "writeOnly"}
    | {"$comment", "$id", "id", "$anchor", "$dynamicAnchor", "$recursiveAnchor", "$vocabulary"}
    | {"discriminator", *DEFINITIONS}
)
# Each of these means nothing without the other.
_PARTNERS = {
    "then": "if",
    "else": "if",
    "minContains": "contains",
    "maxContains": "contains",
}


class Inventory(NamedTuple):
    """How often a schema uses each keyword that is enforced, and each that is ignored."""

    enforced: Counter[str]
    ignored: Counter[str]
    """The keywords and formats that have no effect, among them any that are misspelled."""


def take_inventory(schema: Schema) -> Inventory:
    """Count how often `schema` uses each keyword that the mask enforces, and each ignored one.

    Annotations such as `title` are not counted, nor are keywords that are only validated.
    """
    document = schema.document
    unenforced = {(warning.pointer, warning.keyword) for warning in schema.unenforced}
    inventory = Inventory(Counter(), Counter())
    for node in _used(document):
        for keyword in node:
            if keyword in _ANNOTATIONS:
                continue
            if not _has_effect(document, node, keyword):
                inventory.ignored[
                    f"format {node[keyword]}" if keyword == "format" else keyword
                ] += 1
            elif (document.pointer(node), _PARTNERS.get(keyword, keyword)) not in unenforced:
                inventory.enforced[keyword] += 1
    return inventory


def _has_effect(document: Document, node: Node, keyword: str) -> bool:
    """Tell whether `keyword` restricts the values of `node`."""
    if keyword not in document.in_force(node):
        return False
    match keyword:
        case "format":
            return node[keyword] in (*FORMATS, *UNENFORCEABLE, QUOTE)
        case "nullable":
            return "type" in node and "null" in document.types(node)
        case "additionalItems":
            return isinstance(node.get("items"), list)
    return keyword in ASSERTIONS or _PARTNERS.get(keyword) in node


def _used(document: Document) -> Iterator[Node]:
    """Yield every subschema, except the definitions that nothing refers to."""
    pending, seen = [document.root], set()
    for node in pending:
        if isinstance(node, dict) and id(node) not in seen:
            seen.add(id(node))
            yield node
            for keyword, value in node.items():
                if keyword in REFERENCES:
                    pending.append(document.target(node, keyword))
                elif keyword in HOLDERS and _has_effect(document, node, keyword):
                    pending += children(keyword, value)
