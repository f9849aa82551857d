"""Reading the body of a request in Anthropic's Messages protocol into an `Ask`."""

from __future__ import annotations

from ..errors import OptionError
from ..options import check_names
from .fields import Ask, Body, build_ask, expect, object_fields
from .reading import read_content

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


def read_messages(body: object) -> Ask:
    """Read a request to `/v1/messages`."""
    fields = object_fields(body)
    messages: list[Body] = []
    warnings: list[str] = []
    if system := fields.pop("system", None):
        messages.append({"role": "system", "content": read_content(system)})
    for message in expect(fields.pop("messages", None), list, "messages"):
        messages += _turns(expect(message, dict, "each message"), warnings)
    _read_prefill(messages, fields)
    output = object_fields(fields.pop("output_config", {}), "output_config")
    check_names(output, ["format", "effort", "task_budget"])
    format = output.get("format", fields.pop("output_format", None))
    _read_thinking(fields, output.get("effort"))
    _read_tools(fields)
    return build_ask(messages, format, fields, warnings)


def _turns(message: Body, warnings: list[str]) -> list[Body]:
    """Return a message as chat messages, in which each tool result is a message of its own."""
    results: list[Body] = []
    turn: Body = {"role": message.get("role"), "content": []}
    for block in _blocks(message.get("content")):
        match block:
            case {"type": "thinking", "thinking": str(thought)}:
                turn["reasoning_content"] = turn.get("reasoning_content", "") + thought
            case {"type": "tool_use", "id": str(id), "name": str(name), "input": dict(arguments)}:
                function = {"name": name, "arguments": arguments}
                call = {"id": id, "type": "function", "function": function}
                turn.setdefault("tool_calls", []).append(call)
            case {"type": "tool_result", "tool_use_id": str(id)}:
                parts = [_part(each) for each in _blocks(block.get("content") or "")]
                if block.get("is_error"):
                    parts.insert(0, {"type": "text", "text": "Error: "})
                results.append({"role": "tool", "tool_call_id": id, "content": parts})
            case {"type": str(kind)} if _is_hosted(kind):
                warnings.append(f"a block of the type {kind!r:.60} was skipped")
            case _:
                turn["content"].append(_part(block))
    return results if results and not turn["content"] else [*results, turn]


def _is_hosted(kind: str) -> bool:
    """Whether only Anthropic's own servers can read a block of this type."""
    return kind == "redacted_thinking" or kind.endswith(("_tool_use", "_tool_result"))


def _blocks(content: object) -> list[Body]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [expect(block, dict, "each block") for block in expect(content, list, "content")]


def _part(block: Body) -> Body:
    match block:
        case {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            lines = [block.get("title"), block.get("context"), text]
            return {"type": "text", "text": "".join(f"{line}\n\n" for line in lines if line)}
        case {"type": "image", "source": {"type": "base64", "data": str(data)}}:
            return {"type": "image", "image": f"data:;base64,{data}"}
    raise OptionError(
        f"a block of the type {block.get('type')!r:.60} cannot be read; give text, a plain-text "
        "document, a base64 image, thinking, tool_use or tool_result, each with its fields"
    )


def _read_prefill(messages: list[Body], fields: Body) -> None:
    """In this protocol, the reply continues a last message that is the assistant's."""
    match messages:
        case [_, *_, {"role": "assistant", "content": parts, **others}] if not others:
            if all(part["type"] == "text" for part in parts):
                fields["prefill"] = "".join(part["text"] for part in parts)
                messages.pop()


def _read_thinking(fields: Body, effort: object) -> None:
    match fields.pop("thinking", None):
        case None | {"type": "disabled"}:
            fields.setdefault("think", False)
            return
        case {"type": "enabled", "budget_tokens": int(budget)}:
            fields["think_budget"] = budget
        case {"type": "adaptive" | "between_tools"}:
            pass
        case _:
            raise OptionError(
                "thinking must have the type adaptive, disabled, or enabled with budget_tokens"
            )
    fields["think"] = True
    if effort is not None:
        fields["reasoning_effort"] = effort


def _read_tools(fields: Body) -> None:
    if "tools" in fields:
        fields["tools"] = [_tool(tool) for tool in expect(fields["tools"], list, "tools")]
    match choice := fields.get("tool_choice"):
        case None:
            return
        case {"type": "tool", "name": str(name)}:
            fields["tool_choice"] = {"name": name}
        case {"type": str(kind)} if kind in _CHOICES:
            fields["tool_choice"] = _CHOICES[kind]
        case _:
            raise OptionError("tool_choice must have the type auto, any, none, or tool with a name")
    if choice.get("disable_parallel_tool_use"):
        fields["parallel_tool_calls"] = False


def _tool(tool: object) -> object:
    """Keep what the model should see of a function, since templates print every field."""
    match tool:
        case {"name": name, "input_schema": schema, **others}:
            function = {"name": name, "description": others.get("description") or ""}
            return {"type": "function", "function": {**function, "parameters": schema}}
    return tool
