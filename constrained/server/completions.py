"""Writing replies as OpenAI's text completions, whole or in chunks."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate

from ..reply import Event, Reply, TokenLogprob
from .chat import ChoicesWriter
from .fields import Ask, Body
from .writing import Messages


class CompletionWriter(ChoicesWriter):
    """Writes the response to one request to `/v1/completions`."""

    _id_prefix, _object, _chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, model: str, ask: Ask):
        super().__init__(model, ask)
        # For each choice, where its next token starts, in characters from the prompt's start.
        self._offsets = [len(ask.input_of(index)) for index in range(ask.count)]

    def whole(self, replies: Sequence[Reply]) -> Body:
        choices = [
            self._choice(index, self._echo(index) + reply.content, reply.logprobs, reply.reasoning)
            | self._end(reply)
            for index, reply in enumerate(replies)
        ]
        return self._whole(choices, replies)

    def first(self, prompt_tokens: int) -> Messages:
        for index in range(self._ask.count):
            yield self._chunk(self._choice(index, self._echo(index)))

    def piece(self, index: int, event: Event) -> Messages:
        if event.reply is not None:
            yield self._chunk(self._choice(index) | self._end(event.reply))
        elif event.kind == "reasoning":
            yield self._chunk(self._choice(index, reasoning=event.text))
        elif event.kind == "content":
            yield self._chunk(self._choice(index, event.text, event.logprobs))

    def _choice(
        self, index: int, text: str = "", tokens: Sequence[TokenLogprob] = (), reasoning: str = ""
    ) -> Body:
        logprobs = self._logprobs(index, tokens) if self._wants_logprobs else None
        choice = {"index": index, "text": text, "logprobs": logprobs, "finish_reason": None}
        return choice | ({"reasoning_content": reasoning} if reasoning else {})

    def _echo(self, index: int) -> str:
        return str(self._ask.input_of(index)) if self._ask.echo else ""

    def _end(self, reply: Reply) -> Body:
        finish = "length" if reply.finish_reason == "length" else "stop"
        return {"finish_reason": finish, "constrained": self._details(reply)}

    def _logprobs(self, index: int, tokens: Sequence[TokenLogprob]) -> Body:
        lengths = (len(token.text) for token in tokens)
        *offsets, self._offsets[index] = accumulate(lengths, initial=self._offsets[index])
        return {
            "tokens": [token.text for token in tokens],
            "token_logprobs": [token.logprob for token in tokens],
            # In this protocol, the alternatives always include the token that was chosen.
            "top_logprobs": [{it.text: it.logprob for it in (*t.top, t)} for t in tokens],
            "text_offset": offsets,
        }
