"""Tools as users declare them, brought to the one form that templates expect: OpenAI's."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from ..errors import OptionError
from ..reply import ToolCall
from .callables import Described

ToolChoice = Literal["auto", "required", "none"]

_SCHEMA_FIELDS = ("parameters", "input_schema", "inputSchema")  # OpenAI's, Anthropic's and MCP's.
_MOST_INLINED = 100  # References that nest could multiply past any context.


def read_tools(tools: object) -> tuple[Mapping[str, Any], ...]:
    """Definitions in any API's form stay as they are. Functions and classes are described."""
    if not isinstance(tools, tuple | list):
        raise OptionError("tools must be a list of tool definitions")
    read = tuple(Described(tool) if callable(tool) else tool for tool in tools)
    names = list(map(tool_name, read))
    if len(set(names)) < len(names):
        raise OptionError(f"two tools are named {max(names, key=names.count)!r}")
    return read


def tool_name(tool: Any) -> str:
    match tool:
        case {"function": {"name": str(name)}} | {"name": str(name)} if name:
            return name
    raise OptionError(
        "each tool needs a name, as in {'type': 'function', 'function': {'name': 'clock'}}"
    )


def in_full(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """`tool` for a template: in OpenAI's form, with no field left out or left to a `$ref`."""
    if (function := _function(tool)) is None:
        return tool
    function["parameters"] = _inlined(function["parameters"])
    outer = tool if isinstance(tool.get("function"), Mapping) else {}
    return {"type": "function", **outer, "function": function}


def schema_of(tool: Mapping[str, Any]) -> Any:
    return (_function(tool) or {}).get("parameters", {"type": "object"})


def validated(call: ToolCall, tools: Sequence[Mapping[str, Any]]) -> ToolCall:
    """`call`, with the error that the validators of its tool's Python types find."""
    for tool in tools if call.valid else ():
        if isinstance(tool, Described) and tool_name(tool) == call.name:
            try:
                tool.convert(json.dumps(call.arguments))
            except ValueError as error:
                return replace(call, error=str(error).replace("the answer", "the call", 1))
    return call


def read_choice(choice: object, names: Sequence[str]) -> tuple[ToolChoice, Sequence[str]]:
    """Whether a call may or must come, and of which tools."""
    match choice:
        case "auto" | None:
            return "auto", names
        case "none":
            return "none", names
        case "required" if names:
            return "required", names
        case "required":
            raise OptionError("tool_choice='required' needs tools")
        case str(name) | {"function": {"name": str(name)}} | {"name": str(name)}:
            if name not in names:
                known = ", ".join(names) or "none"
                raise OptionError(f"tool_choice names {name!r}, but the tools are: {known}")
            return "required", (name,)
    raise OptionError(
        f"tool_choice must be 'auto', 'required', 'none' or a tool's name, not {choice!r}"
    )


def _function(tool: Mapping[str, Any]) -> dict[str, Any] | None:
    """None for a tool that is built into a model, and so has a type of its own and no schema."""
    if tool.get("type", "function") != "function" and tool.keys().isdisjoint(_SCHEMA_FIELDS):
        return None
    if not isinstance(given := tool.get("function"), Mapping):
        given = {name: value for name, value in tool.items() if name != "type"}
    function = {name: value for name, value in given.items() if value is not None}
    function.setdefault("description", "")
    schema = function.pop("input_schema", None) or function.pop("inputSchema", None)
    function.setdefault("parameters", schema or {"type": "object", "properties": {}})
    return function


def _inlined(schema: Any) -> Any:
    """Templates that write a schema in their own notation follow no `$ref`. A cycle keeps its."""
    match schema:
        case {"$defs": dict(definitions), **root}:
            targets = {f"#/$defs/{name}": it for name, it in definitions.items()}
        case _:
            return schema
    turns, kept = count(), []

    def inline(node: Any, path: tuple[str, ...]) -> Any:
        match node:
            case {"$ref": str(to), **rest}:
                if type(targets.get(to)) is dict and to not in path and next(turns) < _MOST_INLINED:
                    return inline(targets[to] | rest, (*path, to))
                kept.append(to)
            case dict():
                return {key: inline(value, path) for key, value in node.items()}
            case list():
                return [inline(item, path) for item in node]
        return node

    inlined = inline(root, ())
    return inlined | {"$defs": definitions} if kept else inlined
