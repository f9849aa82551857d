"""From the body of an OpenAI request to the arguments of `Model.generate`.

A body can name no file or URL, and a field that cannot be honoured is refused.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import OptionError
from ..formats.types import Choice, Grammar, Regex
from ..model import Request
from ..options import check_flags, check_names
from ..profiles import FAMILIES

Body = dict[str, Any]

MOST_CHOICES = 16
_OURS = Request.__annotations__.keys() - {"images", "logits_processors", "prompt", "raw"}
_RENAMED = {
    "max_completion_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "chat_template_kwargs": "template_options",
    "repetition_penalty": "repeat_penalty",
}
_BOOKKEEPING = {
    "model",
    "user",
    "metadata",
    "safety_identifier",
    "prompt_cache_key",
    "service_tier",
}
_ONLY_AS = {
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "modalities": (["text"],),
    "store": (False,),
    "background": (False,),
    "truncation": ("disabled",),
    "include": ([], ["reasoning.encrypted_content"]),
}
"""Fields that are accepted with the values that ask for nothing."""
_TEXT_FORMATS = {"regex": Regex, "choice": Choice, "grammar": Grammar}


@dataclass(frozen=True)
class Ask:
    messages: list[Body]
    format: Any
    options: Body
    count: int = 1
    stream: bool = False
    stream_usage: bool = False

    def options_of(self, index: int) -> Body:
        """For one of the `count` choices, each of which has its own seed."""
        seed = self.options.get("seed")
        return {**self.options, "seed": seed + index} if type(seed) is int else self.options


def read_chat(body: object) -> Ask:
    """A request to `/v1/chat/completions`."""
    fields = _fields(body)
    messages = [_message(each) for each in _typed(fields.pop("messages", None), list, "messages")]
    count = fields.pop("n", 1)
    if type(count) is not int or not 0 < count <= MOST_CHOICES:
        raise OptionError(f"n must be from 1 to {MOST_CHOICES}, not {count!r}")
    return _ask(messages, fields.pop("response_format", None), fields, count)


def read_response(body: object) -> Ask:
    """A request to `/v1/responses`. Nothing is stored, so its `input` is the whole history."""
    fields = _fields(body)
    messages: list[Body] = []
    if "instructions" in fields:
        messages.append({"role": "system", "content": _content(fields.pop("instructions"))})
    given = fields.pop("input", None)
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    for item in _typed(items, list, "input"):
        _add_item(messages, _typed(item, dict, "each item of input"))
    text, reasoning = (_fields(fields.pop(name, {}), name) for name in ("text", "reasoning"))
    check_names(text, ["format"])
    check_names(reasoning, ["effort", "summary"])
    if "effort" in reasoning:
        fields["reasoning_effort"] = reasoning["effort"]
    return _ask(messages, text.get("format"), fields, 1)


def _ask(messages: list[Body], format: Any, fields: Body, count: int) -> Ask:
    stream, streaming = fields.pop("stream", False), _fields(fields.pop("stream_options", {}))
    check_flags(stream=stream)
    if format is not None:
        _typed(format, dict, "response_format")
    fields |= _typed(fields.pop("constrained", {}), dict, "constrained")
    for name in _TEXT_FORMATS.keys() & fields.keys():
        if format is not None:
            raise OptionError("give one of response_format, regex, choice and grammar")
        format = _TEXT_FORMATS[name](fields.pop(name))
    for name in _ONLY_AS.keys() & fields.keys():
        if fields.pop(name) not in _ONLY_AS[name]:
            raise OptionError(f"{name} is not supported, but as {_ONLY_AS[name][0]!r}")
    options = {_RENAMED.get(k, k): v for k, v in fields.items() if k not in _BOOKKEEPING}
    _set_effort(options)
    check_names(options, _OURS)
    if not (isinstance(profile := options.get("profile", "none"), str) and profile in FAMILIES):
        raise OptionError(f"profile must be one of {', '.join(FAMILIES)}")
    for tool in _typed(options.get("tools", []), list, "tools"):
        if _typed(tool, dict, "each tool").get("type", "function") != "function":
            raise OptionError(f"only function tools are supported, not {tool['type']!r}")
    return Ask(messages, format, options, count, stream, bool(streaming.get("include_usage")))


def _set_effort(options: Body) -> None:
    effort = options.pop("reasoning_effort", None)
    if effort in ("none", "minimal"):
        options.setdefault("think", False)
    elif effort in ("low", "medium", "high", "xhigh"):
        options.setdefault("think", True)
        variables = _typed(options.get("template_options", {}), dict, "chat_template_kwargs")
        options["template_options"] = {"reasoning_effort": effort, **variables}
    elif effort is not None:
        raise OptionError(f"reasoning_effort must be none, low, medium or high, not {effort!r}")


def _add_item(messages: list[Body], item: Body) -> None:
    """A thought, a text and calls are items of their own, and parts of one assistant's message."""
    kind = item.get("type", "message")
    if kind == "function_call_output":
        content = _content(item.get("output"))
        messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": content})
        return
    if kind == "message" and item.get("role") != "assistant":
        messages.append({"role": item.get("role"), "content": _content(item.get("content"))})
        return
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant"})
    turn = messages[-1]
    if kind == "message":
        turn["content"] = [*turn.get("content", ()), *_content(item.get("content"))]
    elif kind == "reasoning":
        parts = _content(item.get("content") or item.get("summary"))
        turn["reasoning_content"] = "".join(part.get("text", "") for part in parts)
    elif kind == "function_call":
        function = {"name": item.get("name"), "arguments": item.get("arguments")}
        call = {"id": item.get("call_id"), "type": "function", "function": function}
        turn.setdefault("tool_calls", []).append(call)
    else:
        raise OptionError(f"input items of the type {kind!r} are not supported")


def _message(message: object) -> Body:
    fields = _fields(message, "each message")
    if "images" in fields:
        raise OptionError("give a message's images as parts of its content")
    return {**fields, "content": _content(fields.get("content"))}


def _content(content: object) -> list[Body]:
    """Parts that are built anew, so that no field of the client's can name a file."""
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content or ""}]
    return [_part(part) for part in _typed(content, list, "a message's content")]


def _part(part: object) -> Body:
    match part:
        case {"type": str(kind), "text": str(text)} if kind.endswith("text"):
            return {"type": "text", "text": text}
        case {"image_url": str(url)} | {"image_url": {"url": str(url)}} if url.startswith("data:"):
            return {"type": "image", "image": url}
    raise OptionError("a part of a message must be text, or an image as a data: URL")


def _fields(value: object, name: str = "the request") -> Body:
    """Clients write null for a field that is left out."""
    given: Mapping[str, Any] = _typed(value, dict, name)
    return {key: field for key, field in given.items() if field is not None}


def _typed(value: object, kind: type, name: str) -> Any:
    if not isinstance(value, kind):
        raise OptionError(f"{name} must be a JSON {'object' if kind is dict else 'array'}")
    return value
