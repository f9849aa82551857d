"""Tools as users declare them, brought to the one form that templates expect: OpenAI's."""

from __future__ import annotations

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from .errors import OptionError

ToolChoice = Literal["auto", "required", "none"]

_SECTION = re.compile(r"^(?:Args|Arguments|Parameters|Returns|Raises):$|^:(?:param|return)", re.M)


def read_tools(tools: object) -> tuple[Mapping[str, Any], ...]:
    """Definitions in any API's form stay as they are. Functions and classes are described."""
    if not isinstance(tools, tuple | list):
        raise OptionError("tools must be a list of tool definitions")
    read = tuple(_described(tool) if callable(tool) else tool for tool in tools)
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
    """`tool` in OpenAI's form, with no optional field left out."""
    if tool.get("type", "function") != "function":
        return tool
    if not isinstance(function := tool.get("function"), Mapping):
        tool, function = {}, {name: value for name, value in tool.items() if name != "type"}
    function = {name: value for name, value in function.items() if value is not None}
    function.setdefault("description", "")
    # As Anthropic's API and MCP name it.
    schema = function.pop("input_schema", None) or function.pop("inputSchema", None)
    function.setdefault("parameters", schema or {"type": "object", "properties": {}})
    return {"type": "function", **tool, "function": function}


def schema_of(tool: Mapping[str, Any]) -> Any:
    return in_full(tool).get("function", {}).get("parameters", {"type": "object"})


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


def _described(tool: Any) -> Mapping[str, Any]:
    from .formats.schema.models import read_type  # Pydantic takes long to import.

    if not (inspect.isclass(tool) or inspect.isfunction(tool) or inspect.ismethod(tool)):
        raise OptionError(f"a tool must be a definition, a function or a model, not {tool!r}")
    schema, text = read_type(tool)[0], inspect.cleandoc(tool.__doc__ or "")
    schema = {key: value for key, value in schema.items() if key not in ("title", "description")}
    for name, field in schema.get("properties", {}).items():
        # As Google's and Sphinx's docstrings describe an argument, with its indented lines.
        lead = rf"^( *)(?::param (?:\S+ )?{re.escape(name)}|{re.escape(name)}(?: \(.*?\))?):"
        found = re.search(rf"{lead}(.*(?:\n\1 +\S.*)*)", text, re.M)
        if isinstance(field, dict):
            field.pop("title", None)
            field |= {"description": " ".join(found[2].split())} if found else {}
    description = _SECTION.split(text)[0].strip()
    function = {"name": tool.__name__, "description": description, "parameters": schema}
    return {"type": "function", "function": function}
