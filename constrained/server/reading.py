"""Reading the body of an OpenAI request into an `Ask`. No body can name a file or a URL."""

from __future__ import annotations

from collections.abc import Callable

from ..errors import OptionError
from ..options import check_flags, check_names
from .fields import MOST_CHOICES, Ask, Body, build_ask, expect, object_fields, whole_number
from .tools import qualified

__all__ = ["Ask", "Body", "read_chat", "read_completion", "read_content", "read_response"]

_REASONING_FIELDS = ("effort", "summary", "generate_summary", "context", "mode", "experimental")
_HOSTED_ITEMS = (
    *("web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call"),
    *("tool_search_call", "tool_search_output", "mcp_call", "mcp_list_tools"),
)


def read_chat(body: object) -> Ask:
    """Read a request to `/v1/chat/completions`."""
    fields = object_fields(body)
    messages = [_message(each) for each in expect(fields.pop("messages", None), list, "messages")]
    count = whole_number(fields.pop("n", 1), "n", 1, MOST_CHOICES)
    check_flags(logprobs=(logprobs := fields.pop("logprobs", False)))
    _read_logprobs(fields, wanted=logprobs)
    return build_ask(messages, fields.pop("response_format", None), fields, count=count)


def read_completion(body: object) -> Ask:
    """Read a request to `/v1/completions`, whose prompts get no chat template."""
    fields = object_fields(body)
    given = fields.pop("prompt", None)
    prompts = given if isinstance(given, list) and given else [given]
    if not all(isinstance(prompt, str) and prompt for prompt in prompts):
        raise OptionError("prompt must be a string with some text, or an array of such strings")
    choices = whole_number(fields.pop("n", 1), "n", 1, MOST_CHOICES)
    count = whole_number(choices * len(prompts), "n times the number of prompts", 1, MOST_CHOICES)
    if fields.get("best_of") == choices:
        del fields["best_of"]
    # The protocol has a number here, but clients of the chat protocol send a flag.
    if isinstance(logprobs := fields.get("logprobs"), bool):
        del fields["logprobs"]
        _read_logprobs(fields, wanted=logprobs)
    check_flags(echo=(echo := fields.pop("echo", False)))
    if echo and "logprobs" in fields:
        raise OptionError("echo with logprobs is not supported; the prompt's tokens are not scored")
    format = fields.pop("response_format", None)
    ask = build_ask([], format, fields, count=count, prompts=prompts, echo=echo)
    if ask.options.get("tools"):
        raise OptionError("tools need a chat template; use /v1/chat/completions")
    ask.options["raw"] = True
    if ask.format in (None, {"type": "text"}):
        # With no answer to bind, the text is all that the model writes, markers included.
        ask.options.setdefault("profile", "none")
        ask.options.setdefault("keep_whitespace", True)
    return ask


def read_response(body: object, recall: Callable[[str], Body | None] = lambda _: None) -> Ask:
    """Read a request to `/v1/responses`. `recall` finds an item of an earlier response by id."""
    fields = object_fields(body)
    messages: list[Body] = []
    if "instructions" in fields:
        messages.append({"role": "system", "content": read_content(fields.pop("instructions"))})
    given = fields.pop("input", None)
    items = [{"role": "user", "content": given}] if isinstance(given, str) else given
    warnings = []
    for each in expect(items, list, "input"):
        item = _resolved(object_fields(each, "each item of input"), recall)
        if item.get("type") in _HOSTED_ITEMS:
            warnings.append(f"an input item of the type {item['type']!r} was skipped")
        else:
            _add_item(messages, item)
    text, reasoning = (object_fields(fields.pop(name, {}), name) for name in ("text", "reasoning"))
    check_names(text, ["format", "verbosity"])
    check_names(reasoning, _REASONING_FIELDS)
    if "effort" in reasoning:
        fields["reasoning_effort"] = reasoning["effort"]
    included = expect(fields.pop("include", []), list, "include")
    _read_logprobs(fields, wanted="message.output_text.logprobs" in included)
    return build_ask(messages, text.get("format"), fields, warnings)


def read_content(content: object) -> list[Body]:
    """Build a message's parts anew, so that no field of the client's can name a file."""
    if content is None or isinstance(content, str):
        return [{"type": "text", "text": content or ""}]
    return [_part(part) for part in expect(content, list, "a message's content")]


def _read_logprobs(fields: Body, *, wanted: bool) -> None:
    """Set the option `logprobs`, which is the number of alternatives for each token."""
    alternatives = fields.pop("top_logprobs", 0)
    if wanted or alternatives:
        fields["logprobs"] = alternatives


def _resolved(item: Body, recall: Callable[[str], Body | None]) -> Body:
    """Return the item that an `item_reference` stands for. Any other item stands for itself."""
    if item.get("type") != "item_reference" and item.keys() != {"id"}:
        return item
    if (found := recall(id := expect(item.get("id"), str, "the id of an item_reference"))) is None:
        raise OptionError(
            f"the item_reference {id!r:.80} names no item that this server still holds; "
            "send the item itself, as clients do with store set to false"
        )
    return found


def _add_item(messages: list[Body], item: Body) -> None:
    """Add an item to `messages`. A thought, a text and calls join into one assistant's message."""
    kind = item.get("type", "message")
    if kind == "function_call_output":
        content = read_content(item.get("output"))
        messages.append({"role": "tool", "tool_call_id": item.get("call_id"), "content": content})
        return
    if kind == "message" and item.get("role") != "assistant":
        messages.append({"role": item.get("role"), "content": read_content(item.get("content"))})
        return
    if not messages or messages[-1]["role"] != "assistant":
        messages.append({"role": "assistant"})
    turn = messages[-1]
    if kind == "message":
        turn.setdefault("content", []).extend(read_content(item.get("content")))
    elif kind == "reasoning":
        parts = read_content(item.get("content") or item.get("summary"))
        turn["reasoning_content"] = "".join(part.get("text", "") for part in parts)
    elif kind == "function_call":
        name = qualified(item.get("namespace"), item.get("name"))
        function = {"name": name, "arguments": item.get("arguments")}
        call = {"id": item.get("call_id"), "type": "function", "function": function}
        turn.setdefault("tool_calls", []).append(call)
    else:
        raise OptionError(f"input items of the type {kind!r:.60} are not supported")


def _message(message: object) -> Body:
    fields = object_fields(message, "each message")
    if "images" in fields:
        raise OptionError("give a message's images as parts of its content")
    return {**fields, "content": read_content(fields.get("content"))}


def _part(part: object) -> Body:
    match part:
        case {"type": str(kind), "text": str(text)} if kind.endswith("text"):
            return {"type": "text", "text": text}
        case {"type": "refusal", "refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"image_url": str(url)} | {"image_url": {"url": str(url)}} if url.startswith("data:"):
            return {"type": "image", "image": url}
    raise OptionError("a part of a message must be text, or an image as a data: URL")
