"""Rewriting draft 3's keywords, which clash with later ones, before anything else reads them."""

from __future__ import annotations

from typing import Any

from .formulas import Node


def respell(node: Node) -> None:
    """Rewrite the keywords of JSON Schema's draft 3 in `node` as their modern forms, in place.

    For example, `divisibleBy` becomes `multipleOf`. Malformed keywords are left to be reported.
    """
    if isinstance(node.get("required"), bool):
        del node["required"]
    if isinstance(properties := node.get("properties"), dict):
        fields = {name: field for name, field in properties.items() if isinstance(field, dict)}
        if names := [name for name, field in fields.items() if field.get("required") is True]:
            node["required"] = names
    if "divisibleBy" in node:
        node["multipleOf"] = node.pop("divisibleBy")
    if bases := node.pop("extends", None):
        node["allOf"] = _listed(bases)
    if "disallow" in node:
        node["not"] = {"type": node.pop("disallow")}
    kinds = _listed(node.get("type", []))
    if "any" in kinds:
        del node["type"]
    elif any(isinstance(kind, dict) for kind in kinds):
        del node["type"]
        node["anyOf"] = [kind if isinstance(kind, dict) else {"type": kind} for kind in kinds]
    if isinstance(rules := node.get("dependencies"), dict):
        rules.update({name: [rule] for name, rule in rules.items() if isinstance(rule, str)})


def _listed(value: Any) -> list[Any]:
    """Return `value` if it is a list, or else a list of it alone."""
    return value if isinstance(value, list) else [value]
