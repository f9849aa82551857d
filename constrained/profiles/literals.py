"""Tells the control tokens that a template wrote from those that a message merely spells.

Before rendering, each such spelling in a message is replaced by a stand-in. A stand-in is made of
digits, which survive trimming, splitting, changes of case and JSON encoding.
"""

from __future__ import annotations

import re
import secrets
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from ..caching import cached
from ..checkpoints import checkpoint

# A token's key character is its first punctuation, such as `<`. This leaves out what JSON escapes,
# and what names and `/no_think` are made of.
_KEY_CHARACTER = re.compile(r"""[^\w\s"'\\/.-]""")


@dataclass(frozen=True)
class Segment:
    """A piece of a prompt. A `literal` one spells a control token, but is tokenized as text."""

    text: str
    literal: bool = False


class Disguise:
    """Hides the spellings of `control` tokens in messages, and restores them in the prompt."""

    def __init__(self, control: Collection[str]):
        self._spellings, self._keys = _patterns(frozenset(control))
        self._tag = str(10**17 + secrets.randbelow(9 * 10**17))
        self._numbers: dict[str, int] = {}

    def spellings_in(self, value: Any) -> set[str]:
        """Return the control tokens that any string inside `value` spells."""
        found: set[str] = set()
        _map_strings(value, lambda text: found.update(self._spellings.findall(text)))
        return found

    def hide(self, value: Any, spellings: Collection[str]) -> Any:
        """Return a copy of `value` in which the control tokens in `spellings` are placeholders.

        Each string inside `value` is searched. A placeholder is a run of digits.
        """

        def stand_in(match: re.Match[str]) -> str:
            """Return a placeholder for the matched token if it is in `spellings`, else its text."""
            return self._stand_in(match) if match[0] in spellings else match[0]

        return _map_strings(value, lambda text: self._spellings.sub(stand_in, text))

    def hide_fragments(self, value: Any) -> Any:
        """Return a copy of `value` from whose strings no control token can be put together.

        Each control token's first punctuation mark, such as `<`, is replaced by a placeholder of
        digits wherever it occurs. So a template cannot make one even by cutting or joining strings.
        """
        return _map_strings(value, lambda text: self._keys.sub(self._stand_in, text))

    def restore(self, rendered: str) -> str:
        """Return the `rendered` prompt with each placeholder replaced by the text that it hid."""
        return "".join(self._pieces(rendered))

    def reveal(self, rendered: str) -> list[Segment]:
        """Undo the placeholders in a `rendered` prompt, and split the prompt into segments.

        The text of a control token that came from a message, and not from the template, becomes a
        `literal` segment, which is tokenized as ordinary text.
        """
        pieces = self._pieces(rendered)
        text = "".join(pieces)
        hidden = b"".join(bytes([at % 2]) * len(piece) for at, piece in enumerate(pieces))
        segments, done = [], 0
        for match in self._spellings.finditer(text):
            if any(hidden[match.start() : match.end()]):
                segments += [Segment(text[done : match.start()]), Segment(match[0], literal=True)]
                done = match.end()
        segments.append(Segment(text[done:]))
        return [segment for segment in segments if segment.text] or [Segment("")]

    def _pieces(self, rendered: str) -> list[str]:
        """Split `rendered` at its placeholders, with the texts that they hid at the odd indexes."""
        originals = list(self._numbers)
        pieces = re.split(rf"{self._tag}(\d{{6}})", rendered)
        pieces[1::2] = [originals[int(number)] for number in pieces[1::2]]
        return pieces

    def _stand_in(self, match: re.Match[str]) -> str:
        """Return the placeholder of digits for the matched text, and remember what it hides."""
        return f"{self._tag}{self._numbers.setdefault(match[0], len(self._numbers)):06}"


@cached(20_000)
def _patterns(control: frozenset[str]) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return a regex for the `control` tokens, and one for the first punctuation mark of each.

    A token that has no such mark stands whole in the second regex.
    """
    spellings = [spelling for spelling in control if spelling.strip()]
    keys = {key[0] if (key := _KEY_CHARACTER.search(text)) else text for text in spellings}
    return _any_of(spellings), _any_of(keys)


def _any_of(texts: Iterable[str]) -> re.Pattern[str]:
    """Compile a regex that matches any one of `texts` literally, and prefers the longest."""
    return re.compile("|".join(map(re.escape, sorted(texts, key=len, reverse=True))) or "(?!)")


def _map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    """Return a copy of `value` with `change` applied to each string in it, keys included."""
    if isinstance(value, str):
        return change(value)
    checkpoint()
    if isinstance(value, Mapping):
        return {_map_strings(key, change): _map_strings(value[key], change) for key in value}
    if isinstance(value, list | tuple):
        return [_map_strings(item, change) for item in value]
    return value
