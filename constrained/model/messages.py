"""Checks a request's chat messages, and brings them to one form.

A *turn* is a message in that form: a dict whose `content` is a list of text and image parts.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from ..errors import OptionError
from ..tools import check_nesting

Message = Mapping[str, Any]
Part = Mapping[str, Any]

_IMAGE_TYPES = ("image", "image_url", "input_image")
_TEXT_TYPES = ("text", "input_text")


def read_turns(messages: object) -> list[Message]:
    """Return a new turn for each of `messages`. A string is one message from the user."""
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list | tuple) or not messages:
        raise OptionError("messages must be a string, or a list of at least one chat message")
    turns: list[Message] = []
    for at, message in enumerate(messages):
        where = f"messages[{at}]"
        if hasattr(message, "model_dump"):  # The OpenAI SDK's messages are Pydantic models.
            message = message.model_dump(exclude_none=True)
        if not isinstance(message, Mapping) or not isinstance(message.get("role"), str):
            raise OptionError(f"{where} needs a role, as in {{'role': 'user', 'content': 'Hi'}}")
        if "content" not in message and message["role"] != "assistant":
            raise OptionError(f"{where} needs content, as in {{'role': 'user', 'content': 'Hi'}}")
        check_nesting(message, where)
        # OpenAI's clients write null for an absent field, where templates test only for its key.
        turn = {name: value for name, value in message.items() if value is not None}
        images = map(_image, as_list(turn.pop("images", None)))  # This is Ollama's field.
        turn["content"] = [*images, *_read_content(message.get("content"), where)]
        if calls := turn.pop("tool_calls", None):
            if not isinstance(calls, list | tuple):
                raise OptionError(f"the tool_calls of {where} must be a list")
            turn["tool_calls"] = list(map(_with_parsed_arguments, calls))
            check_nesting(turn["tool_calls"], where)
        turns.append(turn)
    return turns


def _read_content(content: object, where: str) -> list[Part]:
    if content is None or isinstance(content, str):
        return [text_part(content or "")]
    if not isinstance(content, list | tuple):
        raise OptionError(f"the content of {where} must be a string or a list of parts")
    return [_read_part(part, where) for part in content]


def _read_part(part: object, where: str) -> Part:
    match part:
        case {"type": kind, "text": str(text)} if kind in _TEXT_TYPES:
            return text_part(text)
        case {"type": kind, **fields} if kind in _IMAGE_TYPES:
            found = (fields.get(name) for name in ("image_url", "image", "url", "path"))
            source = next((value for value in found if value is not None), None)
            return _image(source.get("url") if isinstance(source, Mapping) else source)
        case {"type": "thinking", "thinking": thought}:
            return {"type": "thinking", "thinking": thought}
    raise OptionError(f"{where} has a part that is neither text nor an image: {str(part)[:80]}")


def _with_parsed_arguments(call: Any) -> Any:
    """Return `call` with its arguments as the object that templates expect, not as JSON text."""
    match call:
        case {"function": {"arguments": str(arguments)} as function}:
            with suppress(ValueError, RecursionError):
                parsed = json.loads(arguments or "{}")
                return {**call, "function": {**function, "arguments": parsed}}
    return call


def with_images(turns: list[Message], images: list[object]) -> list[Message]:
    """Put `images` in the turns' empty image parts, or else at the start of the last user turn."""
    bare = [
        (parts, at)
        for parts in map(parts_of, turns)
        for at, part in enumerate(parts)
        if is_image(part) and part["image"] is None
    ]
    if bare:
        if len(bare) != len(images):
            raise OptionError(f"the messages have places for {len(bare)} images, not {len(images)}")
        for (parts, at), image in zip(bare, images, strict=True):
            parts[at] = _image(image)
    elif images:
        last = next((turn for turn in reversed(turns) if turn["role"] == "user"), None)
        if last is None:
            raise OptionError("images need a user message to go with")
        parts_of(last)[:0] = map(_image, images)
    return turns


def as_list(images: object) -> list[object]:
    """Return the `images` option as a list. It may be None, one image or several."""
    if images is None:
        return []
    return list(images) if isinstance(images, list | tuple) else [images]


def parts_of(turn: Message) -> list[Part]:
    """Return the list of a turn's parts itself, so that changing it changes the turn."""
    parts: list[Part] = turn["content"]
    return parts


def is_image(part: Part) -> bool:
    return bool(part["type"] == "image")


def text_part(text: str) -> Part:
    return {"type": "text", "text": text}


def _image(source: object) -> Part:
    return {"type": "image", "image": source}
