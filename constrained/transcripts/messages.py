"""Where the usual layouts of a chat message keep its role, text and reasoning."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from ..errors import OptionError
from ..reply import REASONING_FIELDS

Message = Mapping[str, Any]

_ASSISTANTS = ("assistant", "gpt", "chatgpt", "model", "bot", "ai")
_OTHER_TEXT_KEYS = ("text", "parts", "message")
_THOUGHT_PARTS = ("thinking", "reasoning")


def is_assistant(message: Message) -> bool:
    role = message.get("role") or message.get("from")
    return isinstance(role, str) and role.strip().lower() in _ASSISTANTS


def text_of(message: Message) -> str:
    content = message.get(_content_key(message))
    if not isinstance(content, str | list | None):
        raise OptionError("an assistant's content must be text, a list of parts or null")
    return _joined(content)


def thoughts_of(message: Message) -> list[str]:
    """The reasoning that is kept apart from the text, in fields or in typed parts."""
    thoughts = [message[name] for name in REASONING_FIELDS if isinstance(message.get(name), str)]
    content = message.get(_content_key(message))
    parts = content if isinstance(content, list) else []
    return thoughts + [thought for part in parts if (thought := _thought_in(part)) is not None]


def rewritten(message: Message, text: str, fields: Mapping[str, str]) -> dict[str, Any]:
    """A copy of `message` with this `text`, and with `fields` as its only separate reasoning."""
    copy = {
        name: value
        for name, value in message.items()
        if name in fields or name not in REASONING_FIELDS or not isinstance(value, str)
    }
    key = _content_key(message)
    if isinstance(content := message.get(key), list):
        copy[key] = _with_text([part for part in content if _thought_in(part) is None], text)
    elif text != (content or ""):
        copy[key] = text
    for name, value in fields.items():
        if not isinstance(copy.get(name), str | None):
            raise OptionError(f"the field {name} already holds something other than text")
        copy[name] = value
    return copy


def _content_key(message: Message) -> str:
    if "content" in message:
        return "content"
    if isinstance(message.get("value"), str):
        return "value"
    # Else the turn would pass for an empty one, and get a block beside its real text.
    for key in _OTHER_TEXT_KEYS:
        if message.get(key):
            raise OptionError(f'an assistant\'s text must be in "content" or "value", not "{key}"')
    return "content" if message.get("role") else "value"


def _text_in(part: Any) -> str | None:
    match part:
        case str(text) | {"type": "text" | "output_text", "text": str(text)}:
            return text
    return None


def _thought_in(part: Any) -> str | None:
    if isinstance(part, Mapping) and part.get("type") in _THOUGHT_PARTS:
        for key in (*_THOUGHT_PARTS, "text"):
            if isinstance(part.get(key), str | list):
                return _joined(part[key])
    return None


def _joined(content: str | list[Any] | None) -> str:
    if isinstance(content, list):
        return "".join(_text_in(part) or "" for part in content)
    return content or ""


def _with_text(parts: list[Any], text: str) -> list[Any]:
    """`parts` changed to spell `text`. Thoughts come first, so the last parts can often stay."""
    places = [at for at, part in enumerate(parts) if _text_in(part) is not None]
    if not places:
        return [{"type": "text", "text": text}, *parts] if text else parts
    if _joined(parts) == text:
        return parts
    while len(places) > 1 and text.endswith(last := _text_in(parts[places[-1]]) or ""):
        text = text.removesuffix(last)
        places.pop()
    first, *emptied = places
    changed = text if isinstance(parts[first], str) else {**parts[first], "text": text}
    return [changed if at == first else part for at, part in enumerate(parts) if at not in emptied]
