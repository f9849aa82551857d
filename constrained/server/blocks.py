"""A reply as a sequence of blocks, which is how the Responses and Messages protocols see it.

A block is a thought, a text or one tool call. In a stream, one block closes before the next opens.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field

from ..reply import Event, Reply, TokenLogprob
from .fields import Ask
from .writing import Messages, Writer


@dataclass
class Block:
    """One block so far. The `pieces` of a call add up to its arguments, as JSON."""

    kind: str
    """One of `"reasoning"`, `"content"` and `"call"`."""
    index: int
    pieces: list[str] = field(default_factory=list)
    logprobs: list[TokenLogprob] = field(default_factory=list)
    call_id: str = ""
    name: str = ""
    is_cut: bool = False
    """Whether this is a call that the token limit cut short."""

    @property
    def text(self) -> str:
        return "".join(self.pieces)


class BlockWriter(Writer):
    """Turns a reply's events into three calls for each block: opened, grown and closed."""

    def __init__(self, model: str, ask: Ask):
        super().__init__(model, ask)
        self._blocks: list[Block] = []
        self._open: Block | None = None

    def piece(self, index: int, event: Event) -> Messages:
        if event.call is not None and self._open is not None:
            self._open.is_cut = False
        if event.call is not None or event.reply is not None:
            yield from self._close()
            return
        delta = event.delta
        kind, call_id = ("call", delta.id) if delta else (event.kind, "")
        if self._open is None or (self._open.kind, self._open.call_id) != (kind, call_id):
            yield from self._close()
            name = delta.name if delta else ""
            block = Block(kind, len(self._blocks), call_id=call_id, name=name, is_cut=bool(delta))
            self._blocks.append(block)
            self._open = block
            yield from self._opened(block)
        if text := delta.arguments if delta else event.text:
            self._open.pieces.append(text)
            self._open.logprobs += event.logprobs
            yield from self._grown(self._open, text, event)

    def _close(self) -> Messages:
        if self._open is not None:
            yield from self._closed(self._open)
            self._open = None

    @abstractmethod
    def _opened(self, block: Block) -> Messages:
        """Return what announces a block that is still empty."""

    @abstractmethod
    def _grown(self, block: Block, text: str, event: Event) -> Messages:
        """Return what adds the `text` of an `event` to a block."""

    @abstractmethod
    def _closed(self, block: Block) -> Messages:
        """Return what ends a block."""


def blocks_of(reply: Reply) -> list[Block]:
    """Return the blocks of a whole reply."""
    blocks: list[Block] = []
    if reply.reasoning:
        blocks.append(Block("reasoning", 0, [reply.reasoning]))
    if reply.content:
        blocks.append(Block("content", len(blocks), [reply.content], list(reply.logprobs)))
    for call in reply.tool_calls:
        arguments = call.to_openai()["function"]["arguments"]
        blocks.append(Block("call", len(blocks), [arguments], [], call.id, call.name or ""))
    return blocks
