"""Streaming a call's arguments in the very spelling that `ToolCall.to_openai` gives them."""

from __future__ import annotations

import json
import re

# A number or a word is whole only once something follows it.
_OUTSIDE_STRING = re.compile(r'\s*([\[\]{},:"]|[^\s\[\]{},:"]+(?=[\s\]},]))')
_INSIDE_STRING = re.compile(
    r'"|(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB])\w{4}|\\u[dD][89abAB]\w\w\\u\w{4})+'
)
_PUNCTUATION = {",": ", ", ":": ": ", **{mark: mark for mark in '[]{}"'}}


class JsonRespeller:
    """Rewrites a growing JSON text as `json.dumps` would, and gives out each piece once."""

    def __init__(self) -> None:
        self.consumed = ""
        """The start of the text that has been given out."""
        self._in_string = False

    def advance(self, text: str) -> str:
        """Return what `text`, which starts with `consumed`, adds to the rewritten JSON."""
        pieces, at = [], len(self.consumed)
        while match := (_INSIDE_STRING if self._in_string else _OUTSIDE_STRING).match(text, at):
            at, piece = match.end(), match[0] if self._in_string else match[1]
            if piece == '"':
                self._in_string = not self._in_string
            elif self._in_string:
                piece = _respelled(f'"{piece}"')[1:-1]
            else:
                piece = _PUNCTUATION.get(piece) or _respelled(piece)
            pieces.append(piece)
        self.consumed = text[:at]
        return "".join(pieces)


def _respelled(scalar: str) -> str:
    return json.dumps(json.loads(scalar), ensure_ascii=False)
