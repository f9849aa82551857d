"""Writing a reply in Anthropic's Messages protocol, whole or as its events."""

from __future__ import annotations

import uuid
from collections.abc import Sequence
from dataclasses import replace

from ..reply import Event, Reply
from .blocks import Block, BlockWriter, blocks_of
from .failures import Failure
from .fields import Ask, Body
from .writing import Messages

_SIGNATURE = "unsigned"
"""Clients drop a thought whose signature is empty. This server does not check it."""
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "content": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}
"""For each kind of block, the type of its deltas and the field that holds their text."""
_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    500: "api_error",
    503: "overloaded_error",
}


class MessageWriter(BlockWriter):
    """Writes the response to one request to `/v1/messages`."""

    def __init__(self, model: str, ask: Ask):
        super().__init__(model, ask)
        # A reply's content starts with its prefill, which this protocol does not send back.
        self._prefill = str(ask.options.get("prefill", "")).lstrip()

    def whole(self, replies: Sequence[Reply]) -> Body:
        (reply,) = replies
        blocks = blocks_of(replace(reply, content=self._past_prefill(reply.content)))
        arguments = {call.id: call.arguments for call in reply.tool_calls}
        content = [_content(block, arguments.get(block.call_id)) for block in blocks]
        end = {**self._stop(reply), "constrained": self._details(reply)}
        return {**self._message(content, _usage(reply)), **end}

    def first(self, prompt_tokens: int) -> Messages:
        message = self._message([], {"input_tokens": prompt_tokens, "output_tokens": 0})
        yield {"type": "message_start", "message": message}

    def piece(self, index: int, event: Event) -> Messages:
        if event.kind == "content":
            event = replace(event, text=self._past_prefill(event.text))
        return super().piece(index, event) if event.text or event.kind != "content" else ()

    def last(self, replies: Sequence[Reply]) -> Messages:
        (reply,) = replies
        delta = {**self._stop(reply), "constrained": self._details(reply)}
        yield {"type": "message_delta", "delta": delta, "usage": _usage(reply)}
        yield {"type": "message_stop"}

    @staticmethod
    def error(failure: Failure) -> Body:
        kind = _ERROR_TYPES.get(failure.status, "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": failure.message}}

    def _opened(self, block: Block) -> Messages:
        content = _content(block) | ({"signature": ""} if block.kind == "reasoning" else {})
        yield {"type": "content_block_start", "index": block.index, "content_block": content}

    def _grown(self, block: Block, text: str, event: Event) -> Messages:
        yield _delta(block, *_DELTAS[block.kind], text)

    def _closed(self, block: Block) -> Messages:
        if block.kind == "reasoning":
            yield _delta(block, "signature_delta", "signature", _SIGNATURE)
        yield {"type": "content_block_stop", "index": block.index}

    def _past_prefill(self, text: str) -> str:
        """Return the next `text` of the answer, without the part that repeats the prefill."""
        left = self._prefill
        self._prefill = left[len(text) :] if left.startswith(text) else ""
        return "" if left.startswith(text) else text.removeprefix(left)

    def _message(self, content: list[Body], usage: Body) -> Body:
        return {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": self._model,
            "content": content,
            "stop_reason": None,
            "stop_sequence": None,
            "usage": usage,
        }

    def _stop(self, reply: Reply) -> Body:
        stops = self._ask.options.get("stop") or ()
        # The raw text goes on past the answer, with the stop string that ended it.
        for stop in [stops] if isinstance(stops, str) else stops:
            tail = reply.raw.rpartition(reply.reasoning)[2] if reply.reasoning else reply.raw
            if reply.finish_reason == "stop" and reply.content + stop in tail:
                return {"stop_reason": "stop_sequence", "stop_sequence": stop}
        return {"stop_reason": _STOP_REASONS[reply.finish_reason], "stop_sequence": None}


def _content(block: Block, arguments: Body | None = None) -> Body:
    if block.kind == "reasoning":
        return {"type": "thinking", "thinking": block.text, "signature": _SIGNATURE}
    if block.kind == "content":
        return {"type": "text", "text": block.text}
    return {"type": "tool_use", "id": block.call_id, "name": block.name, "input": arguments or {}}


def _delta(block: Block, kind: str, field: str, text: str) -> Body:
    delta = {"type": kind, field: text}
    return {"type": "content_block_delta", "index": block.index, "delta": delta}


def _usage(reply: Reply) -> Body:
    usage = reply.usage
    return {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
