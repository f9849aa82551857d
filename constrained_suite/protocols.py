"""The requests and responses of OpenAI's chat completions and of Ollama's own chat API."""

from __future__ import annotations

import base64
from typing import Any

from .cases import Case
from .images import picture
from .records import Attempt, Budget, Settings
from .values import items, member, number


def openai_request(case: Case, settings: Settings, budget: Budget) -> dict[str, Any]:
    urls = [f"data:image/png;base64,{image}" for image in _images(case)]
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    body: dict[str, Any] = {
        "model": settings.model,
        "messages": [{"role": "user", "content": [*parts, {"type": "text", "text": case.prompt}]}],
        "max_tokens": budget.max_tokens,
        "temperature": settings.temperature,
        "seed": settings.seed,
        "stream": False,
    }
    if settings.think is not None:
        body["chat_template_kwargs"] = {"enable_thinking": settings.think}
    if settings.binding != "none":
        # Not `json_object`, which LM Studio refuses.
        schema = case.schema if settings.format == "schema" else {"type": "object"}
        envelope = {"name": case.name, "schema": schema}
        body["response_format"] = {"type": "json_schema", "json_schema": envelope}
    return body


def ollama_request(case: Case, settings: Settings, budget: Budget) -> dict[str, Any]:
    body: dict[str, Any] = {
        "model": settings.model,
        "messages": [{"role": "user", "content": case.prompt, "images": _images(case)}],
        "options": {
            "num_ctx": budget.context,
            "num_predict": budget.max_tokens,
            "temperature": settings.temperature,
            "seed": settings.seed,
        },
        "stream": False,
    }
    if settings.think is not None:
        body["think"] = settings.think
    if settings.binding != "none":
        body["format"] = case.schema if settings.format == "schema" else "json"
    return body


def openai_reply(body: Any, budget: Budget) -> Attempt | None:
    """None where `body` is no chat completion."""
    choice = next(iter(items(member(body, "choices"))), None)
    message, usage = member(choice, "message"), member(body, "usage")
    if not isinstance(message, dict):
        return None
    # Only a server that answers with `Reply.to_openai` says what it forced.
    forced = member(body, "constrained", "interventions")
    return Attempt(
        budget,
        content=_text(message.get("content")),
        reasoning=_text(message.get("reasoning_content") or message.get("reasoning")),
        finish_reason=_text(member(choice, "finish_reason")) or None,
        interventions=tuple(map(_text, forced)) if isinstance(forced, list) else None,
        prompt_tokens=_count(member(usage, "prompt_tokens")),
        completion_tokens=_count(member(usage, "completion_tokens")),
        reasoning_tokens=_count(member(usage, "completion_tokens_details", "reasoning_tokens")),
    )


def ollama_reply(body: Any, budget: Budget) -> Attempt | None:
    """None where `body` is no chat response."""
    message = member(body, "message")
    if not isinstance(message, dict):
        return None
    return Attempt(
        budget,
        content=_text(message.get("content")),
        reasoning=_text(message.get("thinking")),
        finish_reason=_text(body.get("done_reason")) or None,
        prompt_tokens=_count(body.get("prompt_eval_count")),
        completion_tokens=_count(body.get("eval_count")),
    )


def _images(case: Case) -> list[str]:
    return [base64.b64encode(picture(name).png).decode() for name in case.images]


def _text(value: Any) -> str:
    """A string, or the text of a list of content parts."""
    parts = [member(part, "text") for part in value] if isinstance(value, list) else [value]
    return "".join(part for part in parts if isinstance(part, str))


def _count(value: Any) -> int | None:
    found = number(value)
    return None if found is None or found < 0 else int(found)
