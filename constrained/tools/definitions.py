"""Checks tool definitions, and finds the name and the schema in each API's form of them."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, Literal

from ..checkpoints import checkpoint
from ..errors import OptionError
from ..reply import ToolCall
from .callables import PythonTool

ToolChoice = Literal["auto", "required", "none"]

MAX_NESTING = 250
"""How deep the lists and dicts of a tool or a message may nest. Python's stack holds no more."""

# The first three are OpenAI's, Anthropic's and MCP's.
_SCHEMA_KEYS = ("parameters", "input_schema", "inputSchema", "schema")
_ABOUT_ARGUMENTS = re.compile("schema|param|^arg|^properties|^inputs?$", re.IGNORECASE)
_ABOUT_RESULTS = re.compile("output|response|return|result", re.IGNORECASE)
_MOST_INLINED = 100  # References that nest could multiply past any context.


def read_tools(tools: object) -> tuple[Mapping[str, Any], ...]:
    """Check `tools`, and return a definition for each. Those given as dicts stay as they are."""
    if not isinstance(tools, tuple | list):
        raise OptionError("tools must be a list of tool definitions")
    definitions = tuple(PythonTool(tool) if callable(tool) else tool for tool in tools)
    for name, uses in Counter(map(tool_name, definitions)).items():
        if uses > 1:
            raise OptionError(f"two tools are named {name!r}")
        if re.search("[\ud800-\udfff]", name):
            raise OptionError(f"the tool name {name!r} has a lone surrogate, so it is not text")
    for tool in definitions:
        check_nesting(tool, f"the tool {tool_name(tool)!r}")
        schema_of(tool)
    return definitions


def check_nesting(value: object, what: str) -> None:
    """Raise `OptionError` if `value` nests past `MAX_NESTING`, as one that holds itself does."""
    checkpoint()
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = {id(it): it for it in level if isinstance(it, Mapping | list | tuple)}
        if not containers:
            return
        contents = (it.values() if isinstance(it, Mapping) else it for it in containers.values())
        level = [item for items in contents for item in items]
    raise OptionError(f"{what} nests past the limit of {MAX_NESTING} levels; flatten it")


def tool_name(tool: Any) -> str:
    """Return the name in a tool's definition, or raise `OptionError` if it has none."""
    match tool:
        case {"function": {"name": str(name)}} | {"name": str(name)} if name:
            return name
    raise OptionError(
        "each tool needs a name, as in {'type': 'function', 'function': {'name': 'clock'}}"
    )


def in_openai_form(tool: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return `tool` as templates read it: in OpenAI's form, with every field and with no `$ref`."""
    if (function := _function(tool)) is None:
        return tool
    try:
        function["parameters"] = _inlined(function["parameters"])
        check_nesting(function["parameters"], "it")
    except (RecursionError, OptionError):  # Only its references kept it shallow enough.
        function["parameters"] = schema_of(tool)
    outer = tool if isinstance(tool.get("function"), Mapping) else {}
    moved = ("type", "function", "name", "description", *_SCHEMA_KEYS)
    others = {key: value for key, value in outer.items() if key not in moved}
    return {"type": "function", **others, "function": function}


def schema_of(tool: Mapping[str, Any]) -> Any:
    """Return the JSON Schema of a tool's arguments."""
    return (_function(tool) or {}).get("parameters", {"type": "object"})


def validated(call: ToolCall, tools: Sequence[Mapping[str, Any]]) -> ToolCall:
    """Return `call`, with an `error` if a validator of its tool's Python types refuses it."""
    for tool in tools if call.valid else ():
        if isinstance(tool, PythonTool) and tool_name(tool) == call.name:
            try:
                tool.convert(json.dumps(call.arguments))
            except ValueError as error:
                return replace(call, error=str(error).replace("the answer", "the call", 1))
    return call


def read_choice(choice: object, names: Sequence[str]) -> tuple[ToolChoice, Sequence[str]]:
    """Read `tool_choice`: return whether a call may or must come, and which tools it may name."""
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
    """Return the `function` part of OpenAI's form of `tool`, with all of its fields.

    A tool that is built into a model has a type of its own and no schema, and gives None.
    """
    inner = tool.get("function")
    is_wrapped = isinstance(inner, Mapping)
    given = inner if isinstance(inner, Mapping) else tool
    schema = _find_schema(tool_name(tool), [given, tool] if is_wrapped else [tool])
    is_function = is_wrapped or str(tool.get("type") or "function").lower() == "function"
    if schema is None and not is_function:
        return None
    function = {key: it for key, it in given.items() if it is not None and key != "type"}
    function.setdefault("name", tool_name(tool))
    function.setdefault("description", tool.get("description") or "")
    for key in _SCHEMA_KEYS[1:]:
        function.pop(key, None)
    function["parameters"] = {"type": "object", "properties": {}} if schema is None else schema
    return function


def _find_schema(name: str, parts: Sequence[Mapping[str, Any]]) -> Any:
    """Return the one schema in the `parts` of a definition, or None if the tool has none.

    A schema that would otherwise be dropped is an `OptionError`.
    """
    found = [part[key] for part in parts for key in _SCHEMA_KEYS if part.get(key) is not None]
    if schemas := [schema for schema in found if schema != {}]:
        if any(schema != schemas[0] for schema in schemas[1:]):
            raise OptionError(f"the tool {name!r} has two different schemas; keep one")
        return schemas[0]
    for key, value in (item for part in parts for item in part.items()):
        has_properties = isinstance(value, Mapping) and "properties" in value
        is_schema = has_properties or (value and _ABOUT_ARGUMENTS.search(str(key)))
        if is_schema and key != "function" and not _ABOUT_RESULTS.search(str(key)):
            raise OptionError(
                f"the tool {name!r} has {key!r}, which is not read; "
                "give the JSON Schema of its arguments as 'parameters'"
            )
    return found[0] if found else None


def _inlined(schema: Any) -> Any:
    """Return `schema` with each `$ref` replaced by its target, unless that leads to a cycle.

    Templates that write a schema in a notation of their own follow no references.
    """
    match schema:
        case {"$defs": dict(definitions), **root}:
            targets = {f"#/$defs/{name}": it for name, it in definitions.items()}
        case _:
            return schema
    inlined_so_far, kept = count(), []

    def inline(node: Any, path: tuple[str, ...]) -> Any:
        match node:
            case {"$ref": str(to), **rest}:
                may_inline = type(targets.get(to)) is dict and to not in path
                if may_inline and next(inlined_so_far) < _MOST_INLINED:
                    return inline(targets[to] | rest, (*path, to))
                kept.append(to)
            case dict():
                return {key: inline(value, path) for key, value in node.items()}
            case list():
                return [inline(item, path) for item in node]
        return node

    inlined = inline(root, ())
    return inlined | {"$defs": definitions} if kept else inlined
