"""Judging a trail: its reply is valid, or says exactly why it is not."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from ..reply import FinishReason, Intervention, Reply, ToolCall, Usage
from .confidence import Span, assess
from .text import final_parts
from .trail import Trail


def judge(
    trail: Trail,
    generated: Sequence[int],
    prompt_tokens: int,
    interventions: Sequence[Intervention],
    *,
    unseen_end: bool,
) -> Reply:
    """`unseen_end` says that the host sampled an end token which it never showed."""
    request, step = trail.request, trail.steps[-1]
    reasoning, content = (part.decode(errors="replace") for part in final_parts(trail))
    ended = step.ended or unseen_end
    finish: FinishReason = "stop" if ended and "answer_closed" not in interventions else "length"
    value: Any = None
    calls: list[ToolCall] = []
    error = _unanswered(trail, content, ended)
    if step.scan.phase == "tool" and ended and (step.call is None or step.ends_call):
        calls = trail.calls()
        finish, error = "tool_calls", "the model called a tool instead of answering"
    elif error is None:
        try:
            value = request.format.parse(content) if request.format else content
        except ValueError as invalid:
            error = str(invalid)
    shown = [token for token in generated[: step.count] if token not in request.vocabulary.eos_ids]
    confidence, overruled = _doubts(trail)
    return Reply(
        reasoning,
        content,
        finish,
        Usage(prompt_tokens, step.count + unseen_end, step.reasoning_tokens + step.held_tokens),
        list(interventions),
        calls,
        error,
        request.settings.prefill + request.vocabulary.decode(shown).decode(errors="replace"),
        value,
        confidence,
        overruled,
    )


def _doubts(trail: Trail) -> tuple[dict[str, float], list[str]]:
    format, end = trail.request.format, trail.steps[-1].answer_end
    if format is None or not trail.request.settings.confidence or not end:
        return {}, []
    spans = [
        Span(last.answer_end, step.answer_end, step.vote)
        for last, step in pairwise(trail.steps)
        if step.vote is not None and step is not last
    ]
    return assess(bytes(trail.answer[:end]), spans, is_json=format.is_json)


def _unanswered(trail: Trail, content: str, ended: bool) -> str | None:
    """Why there is no whole answer to check, if there is none."""
    step, matcher = trail.steps[-1], trail.matcher
    cause = "the model ended its turn" if ended else "the token limit was reached"
    if step.scan.phase == "reasoning" and not content:
        return f"the thought never closed: {cause} inside it"
    if step.scan.phase == "tool":
        return f"the tool call is incomplete: {cause} inside it"
    if step.answer_end < len(trail.answer):
        cut_short = matcher is not None and not _is_valid(trail, content)
        return "the answer is incomplete: a stop string cut it" if cut_short else None
    if matcher is not None and matcher.complete():
        return None
    if not content and (matcher is not None or not ended or trail.reasoning):
        return f"there is no answer: {cause} before it began"
    return None if matcher is None else f"the answer is incomplete: {cause} inside it"


def _is_valid(trail: Trail, content: str) -> bool:
    assert trail.request.format is not None
    try:
        trail.request.format.parse(content)
    except ValueError:
        return False
    return True
