"""Finding each scalar of a JSON text, with its pointer and its place."""

from __future__ import annotations

import json
import re

from ..matcher import ValueKind, ValueSpan
from ..schema.document import escape

_LEXEME = re.compile(rb'"(?:[^"\\]|\\.?)*"?|[\[\]{},:]|[^\s\[\]{},:"]+', re.DOTALL)
_KINDS: dict[int, ValueKind] = {ord('"'): "string", **dict.fromkeys(b"tfn", "word")}


def json_spans(text: bytes) -> list[ValueSpan]:
    """Return the span of each scalar in `text`, which is valid JSON or the start of it."""
    spans = []
    path: list[int | bytes] = []  # An index, or a key as written; empty where a key is due.
    member_start = last_end = 0
    for lexeme in _LEXEME.finditer(text):
        match lexeme[0]:
            case b"{" | b"[" as bracket:
                path.append(b"" if bracket == b"{" else 0)
                member_start = lexeme.end()
            case b"}" | b"]":
                path.pop()
            case b",":
                path[-1] = path[-1] + 1 if isinstance(path[-1], int) else b""
                member_start = last_end
            case b":":
                pass
            case key if path[-1:] == [b""]:
                path[-1] = key
            case scalar:
                steps = (step if isinstance(step, int) else json.loads(step) for step in path)
                pointer = "".join(f"/{escape(step)}" for step in steps)
                kind = _KINDS.get(scalar[0], "number")
                spans.append(ValueSpan(pointer, *lexeme.span(), kind, member_start))
        last_end = lexeme.end()
    return spans
