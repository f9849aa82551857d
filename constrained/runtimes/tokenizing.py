"""Tokenizes text that continues other text, and text that must not become a control token."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ..errors import ModelError, OptionError
from .protocol import Tokenizer

if TYPE_CHECKING:
    from ..profiles.templates import Segment

BARRED_MARKER = re.compile(rb"<\|.+>|<.+\|>")
"""The user-defined tokens of a GGUF file that are really control tokens, such as `<|message|>`.

llama.cpp retypes those so that they are printed. Others are plain text: runs of spaces, HTML tags.
"""

_BLOCK = 256


def check_unicode(text: str) -> None:
    """Raise `OptionError` if `text` has a lone surrogate, which no tokenizer can take."""
    try:
        text.encode()
    except UnicodeEncodeError as cause:
        raise OptionError("the prompt is not valid Unicode: it has a lone surrogate") from cause


def encode(tokenizer: Tokenizer, segments: Iterable[Segment]) -> list[int]:
    """Return a prompt's ids, with no BOS added. A literal segment gets ordinary tokens only."""
    ids: list[int] = []
    for segment in segments:
        if segment.literal:
            ids += _spell(tokenizer, segment.text.encode(), special=False)
        elif ids:
            ids += _without_prefix_space(tokenizer, segment.text)
        else:
            ids = tokenizer.tokenize(segment.text)
    return ids


def with_one_bos(ids: list[int], bos_id: int | None) -> list[int]:
    """Put `bos_id` before `ids`, unless the template wrote it or the model has none."""
    return ids if bos_id is None or ids[:1] == [bos_id] else [bos_id, *ids]


def continuation(tokenizer: Tokenizer, data: bytes) -> list[int]:
    """Return ids that spell exactly `data`: the tokenizer's own if possible, or the fewest."""
    return natural(tokenizer, data) or _spell(tokenizer, data, special=True)


def natural(tokenizer: Tokenizer, data: bytes) -> list[int]:
    """Return the ids that the tokenizer gives `data` in the middle of a text.

    The list is empty if those ids do not spell `data` byte for byte.
    """
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return []
    decode = tokenizer.vocabulary.decode
    # The newline takes the space that SentencePiece puts in front of a text.
    for lead in ("", "\n"):
        ids = tokenizer.tokenize(lead + text)
        start, size = len(ids), 0
        while start and size < len(data):
            start -= 1
            size += len(decode(ids[start : start + 1]))
        if decode(ids[start:]) == data:
            return ids[start:]
    return []


def shared_length(first: list[Any], second: list[Any]) -> int:
    """Return the length of the longest prefix that the two lists share."""
    length = min(len(first), len(second))
    # Comparing slices is far quicker than a loop.
    for start in range(0, length, _BLOCK):
        end = min(start + _BLOCK, length)
        if first[start:end] != second[start:end]:
            return next(at for at in range(start, end) if first[at] != second[at])
    return length


def _without_prefix_space(tokenizer: Tokenizer, text: str) -> list[int]:
    ids = tokenizer.tokenize(text)
    decode = tokenizer.vocabulary.decode
    if _indent(decode(ids)) <= _indent(text.encode()):
        return ids
    return _spell(tokenizer, decode(ids[:1])[1:], special=False) + ids[1:]


def _indent(data: bytes) -> int:
    return len(data) - len(data.lstrip(b" "))


def _spell(tokenizer: Tokenizer, data: bytes, *, special: bool) -> list[int]:
    ids = tokenizer.vocabulary.spell(data, special=special)
    if ids is None:
        raise ModelError(f"the model's vocabulary cannot spell {data.decode(errors='replace')!r}")
    return ids
