"""Writing replies as OpenAI's chat completions, whole or in chunks."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence

from ..reply import Event, Reply, TokenLogprob, ToolCallDelta
from .fields import Ask, Body
from .writing import Messages, Writer, logprob_entries


class ChoicesWriter(Writer):
    """The envelope that chat and text completions share: a list of choices, and their usage."""

    _id_prefix: str
    _object: str
    _chunk_object: str

    def __init__(self, model: str, ask: Ask):
        super().__init__(model, ask)
        id = f"{self._id_prefix}-{uuid.uuid4().hex}"
        self._head = {"id": id, "created": int(time.time()), "model": model}

    def last(self, replies: Sequence[Reply]) -> Messages:
        if self._ask.stream_usage:
            yield {**self._chunk(), "usage": self._usage(replies)}
        yield "[DONE]"

    def _whole(self, choices: list[Body], replies: Sequence[Reply]) -> Body:
        body = {**self._head, "object": self._object, "choices": choices}
        return {**body, "usage": self._usage(replies), "constrained": self._details(replies[0])}

    def _chunk(self, *choices: Body) -> Body:
        return {**self._head, "object": self._chunk_object, "choices": list(choices)}

    def _usage(self, replies: Sequence[Reply]) -> Body:
        # The choices of one prompt share its tokens.
        each = len(replies) // max(len(self._ask.prompts), 1)
        prompt = sum(reply.usage.prompt_tokens for reply in replies[::each])
        completion = sum(reply.usage.completion_tokens for reply in replies)
        reasoning = sum(reply.usage.reasoning_tokens for reply in replies)
        return {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
        }


class ChatWriter(ChoicesWriter):
    """Writes the response to one request to `/v1/chat/completions`."""

    _id_prefix, _object, _chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, model: str, ask: Ask):
        super().__init__(model, ask)
        self._calls: set[tuple[int, int]] = set()

    def whole(self, replies: Sequence[Reply]) -> Body:
        choices = [
            {
                "index": index,
                # Clients hand on what is in the message, and often nothing else.
                "message": {**reply.to_message(), "constrained": self._details(reply)},
                "finish_reason": reply.finish_reason,
                "logprobs": self._logprobs(reply.logprobs),
            }
            for index, reply in enumerate(replies)
        ]
        return self._whole(choices, replies)

    def first(self, prompt_tokens: int) -> Messages:
        # Clients join what comes twice, so the role, and later each call's id, come once.
        for index in range(self._ask.count):
            delta = {"role": "assistant"}
            yield self._chunk({"index": index, "delta": delta, "finish_reason": None})

    def piece(self, index: int, event: Event) -> Messages:
        choice: Body = {"index": index, "finish_reason": None}
        delta: Body
        if event.reply is not None:
            choice["finish_reason"] = event.reply.finish_reason
            delta = {"constrained": self._details(event.reply)}
        elif event.delta is not None:
            delta = {"tool_calls": [self._call_delta(index, event.delta)]}
        elif event.kind == "content":
            choice["logprobs"] = self._logprobs(event.logprobs)
            delta = {"content": event.text}
        elif event.kind == "reasoning":
            delta = {"reasoning_content": event.text}
        else:
            return
        yield self._chunk({**choice, "delta": delta})

    def _call_delta(self, index: int, delta: ToolCallDelta) -> Body:
        function = {"arguments": delta.arguments}
        if (index, delta.index) in self._calls:
            return {"index": delta.index, "function": function}
        self._calls.add((index, delta.index))
        call = {"index": delta.index, "id": delta.id, "type": "function"}
        return {**call, "function": {"name": delta.name, **function}}

    def _logprobs(self, tokens: Sequence[TokenLogprob]) -> Body | None:
        return {"content": logprob_entries(tokens)} if self._wants_logprobs else None
