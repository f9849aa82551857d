"""Writing a reply in OpenAI's Responses protocol, whole or as its events."""

from __future__ import annotations

import json
import time
import uuid
from collections import OrderedDict
from collections.abc import Sequence
from itertools import count

from ..reply import Event, Reply
from ..tools import read_choice, schema_of, tool_name
from .blocks import Block, BlockWriter, blocks_of
from .failures import Failure
from .fields import Ask, Body
from .writing import Messages, logprob_entries

MOST_STORED_BYTES = 16 * 2**20

_STREAMED = {
    "reasoning": "reasoning_text",
    "content": "output_text",
    "call": "function_call_arguments",
}
"""For each kind of block, the protocol's name for its text."""


class ItemStore:
    """The latest output items, for clients that send an `item_reference` in an item's place."""

    def __init__(self) -> None:
        self._items: OrderedDict[str, str] = OrderedDict()
        self._size = 0

    def add(self, item: Body) -> None:
        """Keep `item`, and forget the oldest ones past `MOST_STORED_BYTES`."""
        self._items[item["id"]] = text = json.dumps(item)
        self._size += len(text)
        while self._size > MOST_STORED_BYTES:
            self._size -= len(self._items.popitem(last=False)[1])

    def get(self, id: str) -> Body | None:
        """Return the item with this `id`, or None if it is not held."""
        text = self._items.get(id)
        return None if text is None else json.loads(text)


class ResponseWriter(BlockWriter):
    """Writes the response to one request to `/v1/responses`, and adds its items to a `store`."""

    def __init__(self, model: str, ask: Ask, store: ItemStore | None = None):
        super().__init__(model, ask)
        self._id, self._created = uuid.uuid4().hex, int(time.time())
        self._store = store if ask.store else None
        self._tool_fields = _tool_fields(ask.options)
        self._numbers = count()

    def whole(self, replies: Sequence[Reply]) -> Body:
        (reply,) = replies
        usage, is_cut = reply.usage, reply.finish_reason == "length"
        items = [self._item(block) for block in self._blocks or blocks_of(reply)]
        if self._store is not None:
            for item in items:
                self._store.add(item)
        return {
            **self._response("incomplete" if is_cut else "completed", items),
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
            },
            "constrained": self._details(reply),
        }

    def first(self, prompt_tokens: int) -> Messages:
        response = self._response("in_progress", [])
        return [self._event(kind, response=response) for kind in ("created", "in_progress")]

    def last(self, replies: Sequence[Reply]) -> Messages:
        response = self.whole(replies)
        yield self._event(response["status"], response=response)

    def failed(self, failure: Failure) -> Messages:
        error = self.error(failure)["error"]
        yield {**error, "type": "error", "sequence_number": next(self._numbers)}
        code = "server_error" if failure.status >= 500 else "invalid_prompt"
        closed = [self._item(block) for block in self._blocks if block is not self._open]
        response = self._response("failed", closed)
        response["error"] = {"code": code, "message": failure.message}
        yield self._event("failed", response=response)

    def _opened(self, block: Block) -> Messages:
        item = {**self._item(block), "status": "in_progress"}
        if block.kind == "call":
            yield self._event("output_item.added", item=item, output_index=block.index)
            return
        empty = {**item, "content": []}
        yield self._event("output_item.added", item=empty, output_index=block.index)
        yield self._event("content_part.added", part=item["content"][0], **self._place(block))

    def _grown(self, block: Block, text: str, event: Event) -> Messages:
        scored = {"logprobs": logprob_entries(event.logprobs)} if block.kind == "content" else {}
        kind = f"{_STREAMED[block.kind]}.delta"
        yield self._event(kind, delta=text, **scored, **self._place(block))

    def _closed(self, block: Block) -> Messages:
        item, place, done = self._item(block), self._place(block), f"{_STREAMED[block.kind]}.done"
        if block.kind == "call":
            yield self._event(done, name=item["name"], arguments=block.text, **place)
        else:
            (part,) = item["content"]
            scored = {"logprobs": part["logprobs"]} if block.kind == "content" else {}
            yield self._event(done, text=block.text, **scored, **place)
            yield self._event("content_part.done", part=part, **place)
        yield self._event("output_item.done", item=item, output_index=block.index)

    def _response(self, status: str, items: list[Body]) -> Body:
        return {
            "id": f"resp_{self._id}",
            "object": "response",
            "created_at": self._created,
            "model": self._model,
            "status": status,
            "error": None,
            "output": items,
            **self._tool_fields,
        }

    def _item(self, block: Block) -> Body:
        item = {"id": self._item_id(block), "status": "incomplete" if block.is_cut else "completed"}
        if block.kind == "call":
            namespace, name = self._ask.namespaces.get(block.name, (None, block.name))
            call = {"call_id": block.call_id, "name": name, "arguments": block.text}
            call |= {"namespace": namespace} if namespace else {}
            return {**item, "type": "function_call", **call}
        part: Body = {"type": _STREAMED[block.kind], "text": block.text}
        if block.kind == "reasoning":
            return {**item, "type": "reasoning", "summary": [], "content": [part]}
        part |= {"annotations": [], "logprobs": logprob_entries(block.logprobs)}
        return {**item, "type": "message", "role": "assistant", "content": [part]}

    def _item_id(self, block: Block) -> str:
        prefix = {"reasoning": "rs", "content": "msg", "call": "fc"}[block.kind]
        return f"{prefix}_{self._id}{block.index}"

    def _place(self, block: Block) -> Body:
        place = {"item_id": self._item_id(block), "output_index": block.index}
        return place if block.kind == "call" else {**place, "content_index": 0}

    def _event(self, kind: str, **fields: object) -> Body:
        return {"type": f"response.{kind}", "sequence_number": next(self._numbers), **fields}


def _tool_fields(options: Body) -> Body:
    """Return the tools that the model was offered, as a response repeats them."""
    tools = options.get("tools") or []
    given = options.get("tool_choice")
    mode, names = read_choice(given, list(map(tool_name, tools)))
    is_named = mode == "required" and given != mode
    return {
        "tools": [
            {"type": "function", "name": tool_name(tool), "parameters": schema_of(tool)}
            for tool in tools
        ],
        "tool_choice": {"type": "function", "name": names[0]} if is_named else mode,
        "parallel_tool_calls": options.get("parallel_tool_calls", True),
    }
