"""Reading a request's tools, of which only functions can be offered to a local model."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import OptionError
from ..tools import tool_name

_MOST_NAMED_IN_A_WARNING = 8


class ToolFields(NamedTuple):
    """The options `tools` and `tool_choice`, with the `Ask` fields of the same names."""

    options: dict[str, Any]
    warnings: list[str]
    namespaces: dict[str, tuple[str, str]]


def read_tool_fields(fields: dict[str, Any]) -> ToolFields:
    """Take the fields about tools out of `fields`, and keep the tools that are functions."""
    options = {name: fields.pop(name) for name in fields.keys() & {"tools", "tool_choice"}}
    skipped = ["web_search"] if fields.pop("web_search_options", None) is not None else []
    skipped += ["mcp"] if fields.pop("mcp_servers", None) else []
    functions, namespaces = [], {}
    for namespace, tool in _flattened(options.get("tools", [])):
        if not _is_function(tool):
            skipped.append(tool["type"])
        elif namespace is None:
            functions.append(tool)
        else:
            name = qualified(namespace, tool_name(tool))
            namespaces[name] = namespace, tool_name(tool)
            functions.append({**tool, "name": name})
    match options.get("tool_choice"):
        # Chat completions nest the mode and the list, where the Responses protocol does not.
        case {"allowed_tools": {**allowed}} | {"type": "allowed_tools", **allowed}:
            functions = _allowed(functions, allowed.get("tools"))
            options["tool_choice"] = allowed.get("mode", "auto")
        case {"namespace": str(namespace), "name": str(name)}:
            options["tool_choice"] = {"name": qualified(namespace, name)}
    if "tools" in options:
        options["tools"] = functions
    warnings = [
        f"a tool of the type {kind!r:.60} was skipped: the model can call only functions"
        for kind in list(dict.fromkeys(skipped))[:_MOST_NAMED_IN_A_WARNING]
    ]
    return ToolFields(options, warnings, namespaces)


def qualified(namespace: object, name: Any) -> Any:
    """Return the name by which the model knows a function, whose `namespace` may be None."""
    return f"{namespace}__{name}" if namespace else name


def _flattened(tools: object) -> Iterator[tuple[str | None, dict[str, Any]]]:
    """Yield each tool with the name of its namespace, or None."""
    for tool in _objects(tools):
        match tool:
            case {"type": "namespace", "name": str(namespace), "tools": members}:
                yield from ((namespace, member) for member in _objects(members))
            case _:
                yield None, tool


def _is_function(tool: dict[str, Any]) -> bool:
    kind = tool.get("type") or "function"
    if not isinstance(kind, str):
        raise OptionError("the type of a tool must be a string")
    return kind.lower() == "function" or "function" in tool or "input_schema" in tool


def _allowed(functions: list[dict[str, Any]], listed: object) -> list[dict[str, Any]]:
    names = {
        qualified(namespace or tool.get("namespace"), tool_name(tool))
        for namespace, tool in _flattened(listed)
        if _is_function(tool)
    }
    if unknown := names.difference(map(tool_name, functions)):
        raise OptionError(f"allowed_tools names {min(unknown)!r}, which is not among the tools")
    return [tool for tool in functions if tool_name(tool) in names]


def _objects(tools: object) -> list[dict[str, Any]]:
    if not (isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools)):
        raise OptionError("tools must be a JSON array of objects")
    return tools
