"""How a model family marks its thought, its answer and its tool calls."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal

StartState = Literal["reasoning", "undecided", "header", "answer"]


@dataclass(frozen=True)
class Profile:
    """The markers of one wire format. With no `closings`, the answer starts at once."""

    closings: Sequence[str] = ()
    """The answer starts after any of these."""
    _: KW_ONLY
    openers: Sequence[str] = ()
    """A thought starts after any of these. With none, a reply starts inside its thought."""
    reasoning_ends: Sequence[str] = ()
    """These end a thought without starting the answer: a header comes next."""
    message_start: str = ""
    """What precedes the header of each later message, such as `<|start|>assistant`."""
    continuation: str = ""
    """Leads from an open thought to the answer. The first closing by default."""
    answer_openers: Sequence[str] = ()
    """Optional markers between a closing and the answer."""
    terminators: Sequence[str] = ()
    """Optional markers between the answer and the end of generation."""
    tool_openers: Sequence[str] = ()
    """A tool call starts with any of these; `{name}` stands for a declared tool's name."""
    tool_syntax: str = "raw"
    headers: bool = False
    """Whether a reply starts with a header, thought or not."""
    name: str = "custom"
