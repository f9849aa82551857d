"""Judging a reply: it is valid, or says exactly why it is not."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..reply import FinishReason, Intervention, Reply, ToolCall, Usage
from .confidence import Span, assess
from .setup import Setup
from .steps import Step
from .streaming import calls_in, final_parts


def judge(
    setup: Setup,
    step: Step,
    prompt_tokens: int,
    interventions: Sequence[Intervention],
    *,
    unseen_end: bool,
) -> Reply:
    """`unseen_end` says that the host sampled an end token which it never showed."""
    reasoning, content = (part.decode(errors="replace") for part in final_parts(setup, step))
    ended = step.ended or unseen_end
    finish: FinishReason = "stop" if ended and "answer_closed" not in interventions else "length"
    value: Any = None
    calls: list[ToolCall] = []
    error = _unanswered(setup, step, content, ended)
    if step.scan.phase == "tool" and ended and (step.call is None or step.ends_call):
        calls = calls_in(setup, step)
        finish, error = "tool_calls", "the model called a tool instead of answering"
    elif error is None:
        try:
            value = setup.format.parse(content) if setup.format else content
        except ValueError as invalid:
            error = str(invalid)
    steps = list(step.back())[::-1]
    shown = (each.token for each in steps[1 : step.count + 1])
    raw = setup.vocabulary.decode(i for i in shown if i not in setup.vocabulary.eos_ids)
    return Reply(
        reasoning,
        content,
        finish,
        Usage(prompt_tokens, step.count + unseen_end, step.reasoning_tokens + step.held_tokens),
        list(interventions),
        calls,
        error,
        setup.settings.prefill + raw.decode(errors="replace"),
        value,
        *_doubts(setup, steps),
        warnings=list(setup.warnings),
    )


def _doubts(setup: Setup, steps: list[Step]) -> tuple[dict[str, float], list[str]]:
    answer = steps[-1].content()
    if setup.format is None or not setup.settings.confidence or not answer:
        return {}, []
    spans = [
        Span(step.before.answer.size, step.answer.size, step.vote)
        for step in steps
        if step.vote and step.before
    ]
    return assess(answer, spans, is_json=setup.format.is_json)


def _unanswered(setup: Setup, step: Step, content: str, ended: bool) -> str | None:
    """Why there is no whole answer to check, if there is none."""
    matcher = step.matcher
    cause = "the model ended its turn" if ended else "the token limit was reached"
    if step.scan.phase == "reasoning" and not content:
        return f"the thought never closed: {cause} inside it"
    if step.scan.phase == "tool":
        return f"the tool call is incomplete: {cause} inside it"
    if step.stop is not None:
        try:
            _ = setup.format and setup.format.parse(content)
        except ValueError:
            return "the answer is incomplete: a stop string cut it"
    if step.stop is not None or (matcher is not None and matcher.complete):
        return None
    if not content and (matcher is not None or not ended or step.reasoning.size):
        return f"there is no answer: {cause} before it began"
    return None if matcher is None else f"the answer is incomplete: {cause} inside it"
