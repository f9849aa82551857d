"""The messages of a task. What all texts share comes first, so that a runtime reads it once."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ..errors import OptionError
from .examples import Example, ExampleIndex

Messages = list[dict[str, str]]
Fits = Callable[[Sequence[Example]], bool]
"""Says whether the context has room to show these examples."""

_NEAREST = 3
_SHOWN_WHOLE = 8


def check_instruction(instruction: object) -> str:
    """Return the caller's instruction, or the empty string if there is none."""
    if not isinstance(instruction, str | None):
        raise OptionError(f"instruction must be a string, not {type(instruction).__name__}")
    return (instruction or "").strip()


def pick(index: ExampleIndex, text: str, fits: Fits) -> list[Example]:
    """Choose the examples to show before `text`, in the order in which to show them.

    A small set is shown whole and in its own order, which makes it part of the shared prefix.
    Of a larger set, the nearest examples are shown, with the very nearest last.
    """
    is_small = len(index.examples) <= _SHOWN_WHOLE
    chosen: list[int] = []
    for at in index.nearest(text, 2 * _SHOWN_WHOLE):
        if fits([index.examples[each] for each in (at, *chosen)]):
            chosen.insert(0, at)
        if len(chosen) == _NEAREST and not is_small:
            break
    return [index.examples[at] for at in (sorted(chosen) if is_small else chosen)]


def conversation(head: str, examples: Sequence[Example], text: str) -> Messages:
    """Return a chat that opens with `head`, shows each example as a turn, and ends with `text`."""
    messages = []
    for example in examples:
        messages.append({"role": "user", "content": f"Text: {example.text}"})
        messages.append({"role": "assistant", "content": example.answer})
    messages.append({"role": "user", "content": f"Text: {text}"})
    # The head is no system message, since that replaces the instructions of some templates.
    messages[0]["content"] = f"{head}\n\n{messages[0]['content']}"
    return messages
