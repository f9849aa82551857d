"""What a generation gives back: a `Reply`, or a stream of `Event`s that ends with one."""

from __future__ import annotations

import json
import operator
import time
import uuid
from dataclasses import InitVar, astuple, dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from .errors import InvalidReplyError

FinishReason = Literal["stop", "length", "tool_calls"]
Intervention = Literal["thinking_closed", "answer_closed", "loop"]

REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
"""The names under which a chat message may keep its thought."""


@dataclass(frozen=True)
class Usage:
    """The token counts of one request.

    Attributes:
        prompt_tokens: The tokens of the rendered prompt.
        completion_tokens: All generated tokens, with the thought, the markers and the end token.
        reasoning_tokens: The part of `completion_tokens` that the thought took.

    Examples:
        >>> usage = Usage(prompt_tokens=20, completion_tokens=12, reasoning_tokens=5)
        >>> usage.prompt_tokens + usage.completion_tokens
        32
    """

    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int

    def __add__(self, other: Usage) -> Usage:
        """Return the counts of two requests together."""
        return Usage(*map(operator.add, astuple(self), astuple(other)))


@dataclass(frozen=True)
class ToolCall:
    """One call that the model made to a tool. The library never runs the tool.

    Attributes:
        name: The tool's name, or None if the call could not be read that far.
        arguments: The arguments by name, or None if they could not be read.
        raw: The text that the model wrote for the call, in its family's own syntax.
        id: An id for the tool's result to refer to. It has nine letters and digits, as Mistral's
            templates demand, unless the family's template needs another form.
        error: Why the call is not valid for its tool, or None if it is valid.
        confidence: By JSON pointer into `arguments`, the probability that the model gave each
            string, number, boolean and null. It is empty unless the `confidence` option is on.
        overruled: The pointers of the arguments in which the mask removed the model's first choice.

    Examples:
        >>> call = ToolCall("weather", {"city": "Oslo"}, raw="")
        >>> call.valid, call.to_openai()["function"]["arguments"]
        (True, '{"city": "Oslo"}')
    """

    name: str | None
    arguments: dict[str, Any] | None
    raw: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:9], compare=False)
    error: str | None = field(default=None, compare=False)
    confidence: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    overruled: list[str] = field(default_factory=list, compare=False)

    def __post_init__(self) -> None:
        if self.error is None and (not self.name or self.arguments is None):
            object.__setattr__(self, "error", "the call could not be read")

    @property
    def valid(self) -> bool:
        """Whether the call names a declared tool, and its arguments pass that tool's schema."""
        return self.error is None

    def to_openai(self) -> dict[str, Any]:
        """Return the call as an entry of an OpenAI message's `tool_calls`.

        Arguments that could not be read are given as the `raw` text.
        """
        known = self.arguments is not None
        arguments = json.dumps(self.arguments, ensure_ascii=False) if known else self.raw
        function = {"name": self.name or "", "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class TokenLogprob:
    """One token, with the log-probability that the model gave it before any mask or penalty.

    Attributes:
        id: The token's id.
        data: The token's bytes, which may be part of a character.
        logprob: The natural logarithm of its probability, and at least -9999.
        top: The likeliest tokens at the same place, the likeliest first. They may be masked ones.

    Example:
        ```python
        for token in model.generate("Name a colour.", logprobs=3).logprobs:
            print(token.text, token.logprob, [other.text for other in token.top])
        ```
    """

    id: int
    data: bytes
    logprob: float
    top: tuple[TokenLogprob, ...] = ()

    @property
    def text(self) -> str:
        """The token as text, in which a part of a character is written as an escape."""
        return self.data.decode(errors="backslashreplace")


@dataclass(frozen=True)
class Reply:
    """A model's reply. It is valid for its format, or its `error` says why it is not.

    Attributes:
        reasoning: The thought, without its markers and outer whitespace.
        content: The text of the answer, without markers. `parsed` gives its value.
        finish_reason: `"stop"`, `"tool_calls"`, or `"length"` if the token limit cut the answer
            or made the engine close it.
        usage: The token counts.
        interventions: What the engine forced, in order: `"thinking_closed"`, `"answer_closed"`
            or `"loop"`.
        tool_calls: The calls that the model made. A call is no answer, so `valid` is then false,
            and each call has a `valid` of its own.
        error: Why there is no valid answer, or None if there is one.
        raw: All that was generated, with its markers and without the end token.
        confidence: By JSON pointer, the probability that the model gave each string, number,
            boolean and null. An answer that is not JSON has the one pointer `""`.
        overruled: The pointers of the values in which the mask removed the model's first choice.
        sources: By JSON pointer, the `(start, end)` of the characters in `source` that a value
            came from, or None for a value that the source does not hold.
        probabilities: The probability of each label, in a reply from `Model.classify`.
        reconsidered: The pointers of the values that were decided again, as the mask bent them.
        warnings: The text of each warning about this request.
        disputed: By JSON pointer, the other values that the parts of a long text gave.
        logprobs: The tokens of `content`, if the keyword `logprobs` asked for them.

    Example:
        ```python
        reply = model.generate("Name a colour.", {"enum": ["red", "green"]})
        print(reply.parsed if reply.valid else reply.error)
        ```
    """

    reasoning: str
    content: str
    finish_reason: FinishReason
    usage: Usage
    interventions: list[Intervention] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    error: str | None = None
    raw: str = field(default="", repr=False)
    _value: Any = field(default=None, repr=False, compare=False)
    confidence: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    overruled: list[str] = field(default_factory=list, compare=False)
    sources: dict[str, tuple[int, int] | None] = field(
        default_factory=dict, repr=False, compare=False
    )
    probabilities: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    reconsidered: list[str] = field(default_factory=list, repr=False, compare=False)
    warnings: list[str] = field(default_factory=list, compare=False)
    disputed: dict[str, list[Any]] = field(default_factory=dict, repr=False, compare=False)
    logprobs: list[TokenLogprob] = field(default_factory=list, repr=False, compare=False)

    @property
    def valid(self) -> bool:
        """Whether the answer is whole, and passed its format's own check."""
        return self.error is None

    @property
    def parsed(self) -> Any:
        """The answer as the format's type, such as an instance of a Pydantic model.

        Raises:
            InvalidReplyError: The reply is not `valid`. The message is its `error`.
        """
        if self.error is not None:
            raise InvalidReplyError(self.error)
        return self._value

    def to_message(self) -> dict[str, Any]:
        """Return the assistant's message, with its thought and calls, to append to the history."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["content"] = self.content or None
            message["tool_calls"] = [call.to_openai() for call in self.tool_calls]
        return message

    def to_openai(self, model: str = "constrained") -> dict[str, Any]:
        """Return the reply as an OpenAI chat completion, ready for `json.dumps`.

        Args:
            model: The name for the completion's `model` field.

        Returns:
            The completion. What that format has no field for is under the key `"constrained"`.
        """
        message, usage = self.to_message(), self.usage
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": model,
            "choices": [{"index": 0, "message": message, "finish_reason": self.finish_reason}],
            "usage": {
                "prompt_tokens": usage.prompt_tokens,
                "completion_tokens": usage.completion_tokens,
                "total_tokens": usage.prompt_tokens + usage.completion_tokens,
                "completion_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
            },
            "constrained": self._own_fields(),
        }

    def _own_fields(self) -> dict[str, Any]:
        """Return the fields that OpenAI's format has no place for, as JSON data."""
        fields = {
            **_validity(self),
            "interventions": list(self.interventions),
            "warnings": list(self.warnings),
            "sources": {pointer: span and list(span) for pointer, span in self.sources.items()},
            "probabilities": dict(self.probabilities),
            "reconsidered": list(self.reconsidered),
        }
        if self.tool_calls:
            fields["tool_calls"] = [{"id": call.id, **_validity(call)} for call in self.tool_calls]
        if self.disputed:
            fields["disputed"] = dict(self.disputed)
        return fields


def _validity(result: Reply | ToolCall) -> dict[str, Any]:
    """Return whether an answer or a call is valid and, if that was recorded, where to doubt it."""
    fields: dict[str, Any] = {"valid": result.valid, "error": result.error}
    if result.confidence:
        fields |= {"confidence": dict(result.confidence), "overruled": list(result.overruled)}
    return fields


@dataclass(frozen=True)
class ToolCallDelta:
    """A piece of a tool call that is still being written.

    Attributes:
        index: The call's place in `Reply.tool_calls`. A new index begins a new call.
        id: The `id` that the finished call will have.
        name: The tool's whole name, in every delta.
        arguments: More of the arguments' JSON, whatever syntax the model writes. The pieces of
            one call add up to the `arguments` in its `to_openai()`. The first may be empty.

    Example:
        ```python
        for event in model.stream(question, tools=tools, tool_call_deltas=True):
            if event.delta:
                print(event.delta.arguments, end="")
        ```
    """

    index: int
    id: str
    name: str
    arguments: str


@dataclass(frozen=True)
class Event:
    """A piece of a streamed reply.

    Attributes:
        kind: `"reasoning"` and `"content"` have `text`, `"tool_call"` has a `call`, and the last
            event, `"done"`, has the `reply`. With the option `tool_call_deltas`, events of the
            kind `"tool_call_delta"` come before each `"tool_call"`, and have a `delta`.
        text: More of the thought or the answer, in whole characters and without markers.
        reply: The whole reply.
        call: A tool call whose arguments are now whole.
        delta: More of a tool call that is being written.
        logprobs: The tokens that wrote a `"content"` event, if the keyword `logprobs` is set.

    Example:
        ```python
        for event in model.stream("Who wrote Emma?", Author):
            print(event.reply.parsed if event.kind == "done" else event.text, end="")
        ```
    """

    kind: Literal["reasoning", "content", "tool_call", "tool_call_delta", "done"]
    text: str = ""
    reply: Reply | None = None
    call: ToolCall | None = None
    # The answer so far, as a length in a buffer that all events share. So it is not a field.
    _json: InitVar[tuple[bytes | bytearray, int]] = (b"", 0)
    delta: ToolCallDelta | None = field(default=None, kw_only=True)
    logprobs: tuple[TokenLogprob, ...] = field(default=(), kw_only=True, repr=False)

    def __post_init__(self, _json: tuple[bytes | bytearray, int]) -> None:
        vars(self)["_json"] = _json

    @property
    def partial(self) -> Any:
        """The value of a JSON answer so far, with its open strings and containers closed.

        It is None for any event but `"content"`, and until a value has begun.
        """
        buffer, size = vars(self)["_json"]
        try:
            return from_json(buffer[:size], allow_partial="trailing-strings")
        except ValueError:  # No value has begun.
            return None
