"""Caps a reply at the room that its prompt leaves in the context."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from ..errors import BudgetError

T = TypeVar("T")


def within_context(
    build: Callable[[int], T], max_tokens: int | None, prompt_tokens: int, context: int
) -> T:
    """Return `build(cap)`, where `cap` is `max_tokens` or the room left, whichever is less.

    Raises:
        BudgetError: The prompt leaves too little room for any valid answer.
    """
    room = context - prompt_tokens
    if max_tokens is not None and max_tokens <= room:
        return build(max_tokens)
    remedy = "shorten it, or load the model with a larger context"
    if room < 1:
        raise BudgetError(
            f"the prompt has {prompt_tokens:,} tokens and the context holds {context:,}; {remedy}"
        )
    try:
        return build(room)
    except BudgetError as cause:
        raise BudgetError(
            f"the prompt leaves {room:,} of the context's {context:,} tokens, "
            f"too few for any valid answer; {remedy}"
        ) from cause
