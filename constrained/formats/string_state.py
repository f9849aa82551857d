"""The one interface between the JSON matcher and whatever restricts a string's characters.

Lengths, patterns and formats meet it with `schema.strings.PatternState`, and quotes with
`quotes.spans.QuoteState`.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Protocol

from .patterns.characters import EVERY, Characters


class StringState(Hashable, Protocol):
    """How far a string has come. It is immutable and hashable, and can always be completed."""

    @property
    def is_whole(self) -> bool:
        """Whether the string may end here."""

    @property
    def is_free(self) -> bool:
        """Whether any characters may follow, so that only their number matters."""

    @property
    def is_endless(self) -> bool:
        """Whether the string is known to have infinitely many completions."""

    @property
    def may_loop(self) -> bool:
        """Whether nothing asks for more of the string or limits it, so a model could run on."""

    @property
    def most(self) -> float:
        """An upper bound on the number of characters that may still follow."""

    @property
    def ending(self) -> str | None:
        """The shortest text that completes the string, or None if the search for one gave up."""

    def after(self, text: str) -> StringState | None:
        """Return the state after `text`, or None if no valid string goes on with it."""

    def admits(self, characters: Characters) -> bool:
        """Tell whether at least one of `characters` may come next."""

    def next_characters(self, among: Characters = EVERY) -> Iterator[Characters]:
        """Yield the sets of characters that may come next and that overlap `among`."""

    def completions(self) -> Iterator[str]:
        """Yield each text that completes the string, once, with the shortest first."""
