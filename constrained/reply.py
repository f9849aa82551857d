"""What a generation gives back."""

from __future__ import annotations

import json
import time
import uuid
from dataclasses import InitVar, dataclass, field
from typing import Any, Literal

from pydantic_core import from_json

from .errors import InvalidReplyError

FinishReason = Literal["stop", "length", "tool_calls"]
Intervention = Literal["thinking_closed", "answer_closed", "loop"]

REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking")
"""The names under which a chat message may keep its thought."""


@dataclass(frozen=True)
class Usage:
    """Token counts. `completion_tokens` includes the reasoning, markers and end token."""

    prompt_tokens: int
    completion_tokens: int
    reasoning_tokens: int


@dataclass(frozen=True)
class ToolCall:
    """One call. `name` and `arguments` are None where only the `raw` text is known."""

    name: str | None
    arguments: dict[str, Any] | None
    raw: str
    id: str = field(default_factory=lambda: uuid.uuid4().hex[:9], compare=False)
    """Nine letters and digits, as Mistral's templates demand and the others accept."""
    error: str | None = field(default=None, compare=False)
    """Why the call is not valid for its tool."""

    @property
    def valid(self) -> bool:
        return self.error is None

    def to_openai(self) -> dict[str, Any]:
        """An entry of a message's `tool_calls`."""
        known = self.arguments is not None
        arguments = json.dumps(self.arguments, ensure_ascii=False) if known else self.raw
        function = {"name": self.name or "", "arguments": arguments}
        return {"id": self.id, "type": "function", "function": function}


@dataclass(frozen=True)
class Reply:
    """A reply that is valid for its format, or whose `error` says why it is not."""

    reasoning: str
    content: str
    finish_reason: FinishReason
    usage: Usage
    interventions: list[Intervention] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    error: str | None = None
    raw: str = field(default="", repr=False)
    """All that was generated, with its markers and without the end token."""
    _value: Any = field(default=None, repr=False, compare=False)
    confidence: dict[str, float] = field(default_factory=dict, repr=False, compare=False)
    """By JSON pointer, the probability that the model's own scores gave each scalar."""
    overruled: list[str] = field(default_factory=list, compare=False)
    """The pointers of the scalars in which the mask removed the model's first choice."""

    @property
    def valid(self) -> bool:
        return self.error is None

    @property
    def parsed(self) -> Any:
        """The answer as the format's type. Raises `InvalidReplyError` unless `valid`."""
        if self.error is not None:
            raise InvalidReplyError(self.error)
        return self._value

    def to_message(self) -> dict[str, Any]:
        """The assistant's message, to append to the history."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        if self.tool_calls:
            message["content"] = self.content or None
            message["tool_calls"] = [call.to_openai() for call in self.tool_calls]
        return message

    def to_openai(self, model: str = "constrained") -> dict[str, Any]:
        """A chat completion, with what that format has no field for under `"constrained"`."""
        message, usage = self.to_message(), self.usage
        doubts = {"confidence": dict(self.confidence), "overruled": list(self.overruled)}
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
            "constrained": {
                "valid": self.valid,
                "error": self.error,
                "interventions": list(self.interventions),
                **(doubts if self.confidence else {}),
            },
        }


@dataclass(frozen=True)
class Event:
    """A piece of a streamed reply. The last has the kind `"done"`, and holds the `reply`."""

    kind: Literal["reasoning", "content", "tool_call", "done"]
    text: str = ""
    reply: Reply | None = None
    call: ToolCall | None = None
    """For `"tool_call"`, a call whose arguments are now whole."""
    _json: InitVar[tuple[bytes | bytearray, int]] = (b"", 0)
    """The answer so far, as the start of a buffer that all events share. So it is no field."""

    def __post_init__(self, _json: tuple[bytes | bytearray, int]) -> None:
        vars(self)["_json"] = _json

    @property
    def partial(self) -> Any:
        """For `"content"` in JSON, the value so far: open strings and containers are closed."""
        buffer, size = vars(self)["_json"]
        try:
            return from_json(buffer[:size], allow_partial="trailing-strings")
        except ValueError:  # No value has begun.
            return None
