"""Finds the switch that turns a template's thinking on and off.

A template ignores a variable that it does not know, so each candidate is tried. It is the switch
only if it changes the prompt.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

Messages = Sequence[Mapping[str, Any]]
Render = Callable[[Messages, Mapping[str, Any]], str | None]

_QUESTION = "Is it on?"
_USUAL = ("enable_thinking", "thinking", "reasoning")
_ABOUT_THINKING = re.compile("think|reason|thought|effort", re.IGNORECASE)
_NEGATED = re.compile("(skip|no|disable|without)_?", re.IGNORECASE)
_MODES = (("enabled", "disabled"), ("on", "off"), ("thinking", "chat"), ("think", "no_think"))
_LOWEST_EFFORTS = ("no_think", "none", "off", "disabled", "minimal")
_CLOSING_TAG = re.compile(r"[^\w\s]/\S+\s*\Z")


@dataclass(frozen=True)
class Switch:
    """A template variable, and its values for thinking `on` and `off`.

    If `variable` is None, the values are text to append to the last user message.
    """

    variable: str | None
    on: Any
    off: Any

    def apply(self, messages: Messages, think: bool) -> tuple[Messages, dict[str, Any]]:
        """Return the messages and template variables that turn thinking on or off, as `think` says.

        `messages` itself is not changed.
        """
        value = self.on if think else self.off
        if self.variable is not None:
            return messages, {self.variable: value}
        changed = list(messages)
        for at, message in reversed(list(enumerate(messages))):
            if message.get("role") in ("user", "system"):
                changed[at] = {**message, "content": _appended(message.get("content"), value)}
                break
        return changed, {}


def find_switch(source: str, variables: Collection[str], render: Render) -> Switch | None:
    """Find the variable or the command, such as `/no_think`, that turns a template's thinking off.

    `source` is the template's text, and `variables` the names that it reads. `render` renders it,
    and gives None where it fails. The result is None if no candidate changes the prompt.
    """

    def prompts(switch: Switch) -> tuple[str, str] | None:
        """Return the prompts with `switch` on and off, or None unless they differ."""
        question = [{"role": "user", "content": _QUESTION}]
        on, off = (render(*switch.apply(question, think)) for think in (True, False))
        if on is None or off is None:
            return None
        if switch.variable is None:
            on, off = on.replace(f" {switch.on}", ""), off.replace(f" {switch.off}", "")
        return None if on == off else (on, off)

    names = [name for name in _USUAL if name in variables] + sorted(set(variables) - set(_USUAL))
    for name in filter(_ABOUT_THINKING.search, names):
        for on, off in _values(name, source):
            if prompts(switch := Switch(name, on, off)):
                return switch
    if "/no_think" in source and prompts(switch := Switch(None, "/think", "/no_think")):
        return switch
    # A name that gives nothing away is a switch if one of its values closes the thought.
    for name in names:
        if pair := prompts(Switch(name, True, False)):
            closed = [bool(_CLOSING_TAG.search(text.rpartition(_QUESTION)[2])) for text in pair]
            if closed[0] != closed[1]:
                return Switch(name, on=closed[1], off=closed[0])
    return None


def _values(name: str, source: str) -> Iterator[tuple[Any, Any]]:
    """Yield the pairs of values that may turn thinking on and off through the variable `name`.

    They are guessed from the name and from the template's `source`, the likeliest first.
    """

    def quoted(word: str) -> bool:
        """Return whether the template's source has `word` as a string literal."""
        return f'"{word}"' in source or f"'{word}'" in source

    if "budget" in name:
        yield -1, 0
    elif "strength" in name:
        yield "high", "none"
    elif "effort" in name or "level" in name:
        # A template that names no way to turn thinking off can only be asked for little.
        yield from (("high", off) for off in _LOWEST_EFFORTS if quoted(off))
        yield "high", "low"
    else:
        yield from (pair for pair in _MODES if "mode" in name and any(map(quoted, pair)))
        yield (False, True) if _NEGATED.match(name) else (True, False)
        yield from (pair for pair in _MODES if any(map(quoted, pair)))


def _appended(content: Any, text: str) -> Any:
    """Return a message's `content`, a string or a list of parts, with a space and `text` added."""
    if isinstance(content, list | tuple):
        return [*content, {"type": "text", "text": f" {text}"}]
    return f"{content or ''} {text}"
