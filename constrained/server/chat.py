"""Replies as OpenAI's chat completions, whole or in chunks."""

from __future__ import annotations

import time
import uuid
from collections import Counter
from collections.abc import Iterator, Sequence

from ..reply import Event, Reply
from .reading import Ask, Body


class ChatWriter:
    """For one request."""

    def __init__(self, model: str, ask: Ask):
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
        self._model, self._ask = model, ask
        self._started: set[int] = set()
        self._calls: Counter[int] = Counter()

    def whole(self, replies: Sequence[Reply]) -> Body:
        completions = [reply.to_openai(self._model) for reply in replies]
        choices = []
        for index, completion in enumerate(completions):
            (choice,) = completion["choices"]
            # Clients hand on what is in the message, and often nothing else.
            choice["message"]["constrained"] = completion["constrained"]
            choices.append({**choice, "index": index})
        return {**completions[0], **self._head, "choices": choices, "usage": _usage(replies)}

    def piece(self, index: int, event: Event) -> Iterator[Body]:
        # Clients join what comes twice, so the role comes once.
        delta: Body = {} if index in self._started else {"role": "assistant"}
        self._started.add(index)
        finish = None
        if event.reply is not None:
            finish = event.reply.finish_reason
            delta["constrained"] = event.reply.to_openai()["constrained"]
        elif event.call is not None:
            delta["tool_calls"] = [{"index": self._calls[index], **event.call.to_openai()}]
            self._calls[index] += 1
        else:
            delta["reasoning_content" if event.kind == "reasoning" else "content"] = event.text
        yield self._chunk([{"index": index, "delta": delta, "finish_reason": finish}])

    def last(self, replies: Sequence[Reply]) -> Iterator[Body | str]:
        if self._ask.stream_usage:
            yield {**self._chunk([]), "usage": _usage(replies)}
        yield "[DONE]"

    def _chunk(self, choices: list[Body]) -> Body:
        kind = "chat.completion.chunk"
        return {**self._head, "object": kind, "model": self._model, "choices": choices}


def _usage(replies: Sequence[Reply]) -> Body:
    prompt = replies[0].usage.prompt_tokens
    completion = sum(reply.usage.completion_tokens for reply in replies)
    reasoning = sum(reply.usage.reasoning_tokens for reply in replies)
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "total_tokens": prompt + completion,
        "completion_tokens_details": {"reasoning_tokens": reasoning},
    }
