"""Replies in the form of OpenAI's Responses API, whole or as its events."""

from __future__ import annotations

import time
import uuid
from collections.abc import Iterator, Sequence
from itertools import count

from ..reply import Event, Reply, ToolCall
from .reading import Ask, Body

_TEXT_TYPES = {"reasoning": "reasoning_text", "content": "output_text"}


class ResponseWriter:
    """For one request."""

    def __init__(self, model: str, ask: Ask):
        self._id = uuid.uuid4().hex
        self._head = {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": int(time.time()),
            "model": model,
            "tools": ask.options.get("tools", []),
            "tool_choice": ask.options.get("tool_choice", "auto"),
            "parallel_tool_calls": ask.options.get("parallel_tool_calls", True),
        }
        self._numbers = count()
        self._items: list[Body] = []
        self._open: tuple[str, list[str]] | None = None
        self._created = False

    def whole(self, replies: Sequence[Reply]) -> Body:
        (reply,) = replies
        if not self._created:
            for kind, text in (("reasoning", reply.reasoning), ("content", reply.content)):
                self._items += [self._text_item(kind, text)] if text else []
            self._items += map(_call_item, reply.tool_calls)
        usage, cut = reply.usage, reply.finish_reason == "length"
        return {
            **self._head,
            "status": "incomplete" if cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "output": self._items,
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            },
            "constrained": reply.to_openai()["constrained"],
        }

    def piece(self, index: int, event: Event) -> Iterator[Body]:
        if not self._created:
            self._created = True
            response = {**self._head, "status": "in_progress", "output": []}
            yield self._event("created", response=response)
        if self._open is not None and self._open[0] != event.kind:
            yield from self._close_text(*self._open)
        if event.call is not None:
            item = _call_item(event.call)
            place = {"item_id": item["id"], "output_index": len(self._items)}
            yield self._event("output_item.added", item={**item, "arguments": ""}, **place)
            yield self._event("function_call_arguments.delta", delta=item["arguments"], **place)
            done = {"name": item["name"], "arguments": item["arguments"]}
            yield self._event("function_call_arguments.done", **done, **place)
            yield self._event("output_item.done", item=item, **place)
            self._items.append(item)
        elif event.kind in _TEXT_TYPES:
            item = self._text_item(event.kind, "")
            place = self._place(item)
            if self._open is None:
                self._open = event.kind, []
                yield self._event("output_item.added", item={**item, "content": []}, **place)
                yield self._event("content_part.added", part=item["content"][0], **place)
            self._open[1].append(event.text)
            yield self._event(f"{_TEXT_TYPES[event.kind]}.delta", delta=event.text, **place)

    def last(self, replies: Sequence[Reply]) -> Iterator[Body | str]:
        response = self.whole(replies)
        yield self._event(response["status"], response=response)

    def _close_text(self, kind: str, pieces: list[str]) -> Iterator[Body]:
        item = self._text_item(kind, text := "".join(pieces))
        place = self._place(item)
        yield self._event(f"{_TEXT_TYPES[kind]}.done", text=text, **place)
        yield self._event("content_part.done", part=item["content"][0], **place)
        yield self._event("output_item.done", item=item, **place)
        self._items.append(item)
        self._open = None

    def _text_item(self, kind: str, text: str) -> Body:
        part, id = {"type": _TEXT_TYPES[kind], "text": text}, f"{self._id}{len(self._items)}"
        if kind == "reasoning":
            return {"id": f"rs_{id}", "type": "reasoning", "summary": [], "content": [part]}
        message = {"id": f"msg_{id}", "type": "message", "role": "assistant", "status": "completed"}
        return {**message, "content": [{**part, "annotations": []}]}

    def _place(self, item: Body) -> Body:
        at = {"item_id": item["id"], "output_index": len(self._items), "content_index": 0}
        return {**at, "logprobs": []}

    def _event(self, kind: str, **fields: object) -> Body:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}


def _call_item(call: ToolCall) -> Body:
    item = {"id": f"fc_{call.id}", "type": "function_call", "status": "completed"}
    return {**item, "call_id": call.id, **call.to_openai()["function"]}
