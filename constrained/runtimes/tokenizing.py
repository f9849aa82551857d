"""Tokenizing text that continues other text, and text that must not become a control token."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from ..errors import ModelError
from .protocol import Runtime

if TYPE_CHECKING:
    from ..profiles.templates import Segment


def encode(runtime: Runtime, segments: Iterable[Segment]) -> list[int]:
    """The ids of a prompt, with no BOS added. A literal segment is spelt with ordinary tokens."""
    ids: list[int] = []
    for segment in segments:
        if segment.literal:
            ids += _spell(runtime, segment.text.encode(), special=False)
        elif ids:
            ids += _without_prefix_space(runtime, segment.text)
        else:
            ids = runtime.tokenize(segment.text)
    return ids


def with_one_bos(ids: list[int], bos_id: int | None) -> list[int]:
    """`ids` led by `bos_id`, which many templates write themselves. None is a model without one."""
    return ids if bos_id is None or ids[:1] == [bos_id] else [bos_id, *ids]


def continuation(runtime: Runtime, data: bytes) -> list[int]:
    """Ids that spell exactly `data`: the tokenizer's own if it has such, or else the fewest."""
    return natural(runtime, b"", data) or _spell(runtime, data, special=True)


def natural(runtime: Runtime, before: bytes, data: bytes) -> list[int]:
    """The ids that the tokenizer gives `data` when it follows `before`.

    Empty if it would merge the two, or would not spell `data` byte for byte. A newline stands
    in for an empty `before`, and takes the space that SentencePiece puts in front of a text.
    """
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return []
    decode = runtime.vocabulary.decode
    for lead in (before.decode(errors="ignore"),) if before else ("", "\n"):
        ids = runtime.tokenize(lead + text)
        start, size = len(ids), 0
        while start and size < len(data):
            start -= 1
            size += len(decode(ids[start : start + 1]))
        if decode(ids[start:]) == data:
            return ids[start:]
    return []


def _without_prefix_space(runtime: Runtime, text: str) -> list[int]:
    ids = runtime.tokenize(text)
    decode = runtime.vocabulary.decode
    if _indent(decode(ids)) <= _indent(text.encode()):
        return ids
    return _spell(runtime, decode(ids[:1])[1:], special=False) + ids[1:]


def _indent(data: bytes) -> int:
    return len(data) - len(data.lstrip(b" "))


def _spell(runtime: Runtime, data: bytes, *, special: bool) -> list[int]:
    ids = runtime.vocabulary.spell(data, special=special)
    if ids is None:
        raise ModelError(f"the model's vocabulary cannot spell {data.decode(errors='replace')!r}")
    return ids
