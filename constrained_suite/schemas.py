"""Each answer's shape, stated once as a JSON Schema from which the prompt's outline is made.

A schema gives no answer away: it fixes no count, label or range, and leaves the model free to
declare any coordinate convention, so that a false declaration can still be seen.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

Schema = dict[str, Any]

WORDS: Schema = {"type": "string", "maxLength": 60}
SENTENCE: Schema = {"type": "string", "maxLength": 240}
NUMBER: Schema = {"type": "number"}
INTEGER: Schema = {"type": "integer"}
BOOLEAN: Schema = {"type": "boolean"}

_OPTIONAL = {"ref_size"}
_LIMITS = {"additionalProperties", "maxLength"}


def choice(options: Sequence[str], asked: str | None = None) -> Schema:
    """One of `options`. The outline shows only `asked`, where the prompt dictates one."""
    return {"type": "string", "enum": list(options)} | ({"default": asked} if asked else {})


def numbers(*names: str) -> Schema:
    return {
        "type": "array",
        "description": ", ".join(names),
        "items": NUMBER,
        "minItems": len(names),
        "maxItems": len(names),
    }


def several(item: Schema, most: int = 10) -> Schema:
    return {"type": "array", "items": item, "maxItems": most}


def record(**properties: Schema) -> Schema:
    return {
        "type": "object",
        "properties": properties,
        "required": [name for name in properties if name not in _OPTIONAL],
        "additionalProperties": False,
    }


def outline(schema: Schema) -> str:
    """The shape as a prompt shows it. Types are bare, since small models copy quoted examples."""
    match schema:
        case {"anyOf": [first, *_]}:
            return outline(first)
        case {"properties": properties}:
            members = (f'"{name}": {outline(member)}' for name, member in properties.items())
            return f"{{{', '.join(members)}}}"
        case {"default": asked}:
            return json.dumps(asked)
        case {"enum": options}:
            return " | ".join(map(json.dumps, options))
        case {"type": "array", "description": names}:
            return f"[{names}]"
        case {"type": "array", "items": item}:
            return f"[{outline(item)}, ...]"
    return str(schema["type"])


def without_limits(schema: Any) -> Any:
    """What judges a reply's shape: an extra key, or a longer text or list, is no fault."""
    if isinstance(schema, list):
        return list(map(without_limits, schema))
    if not isinstance(schema, dict):
        return schema
    dropped = _LIMITS if "minItems" in schema else _LIMITS | {"maxItems"}
    return {key: without_limits(member) for key, member in schema.items() if key not in dropped}
