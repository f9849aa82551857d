"""Building the `Reply` from the last step. It is valid, or says exactly why it is not."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..reply import FinishReason, Reply, ToolCall, Usage
from ..tools import validated
from .confidence import AssessedValue, assess_values
from .setup import Setup
from .sources import find_sources
from .steps import Step


def build_reply(setup: Setup, step: Step, prompt_tokens: int, *, unseen_end: bool) -> Reply:
    """Return the reply that ends at `step`, with its answer parsed or its calls read.

    `unseen_end` says that the host sampled an end token, and never showed it.
    """
    reasoning, content = (part.decode(errors="replace") for part in final_parts(setup, step))
    ended = bool(step.ended) or unseen_end
    is_closed = "answer_closed" in step.interventions
    finish: FinishReason = "stop" if ended and not is_closed else "length"
    value: Any = None
    calls: list[ToolCall] = []
    error = _why_unanswered(setup, step, content, ended)
    if step.scan.phase == "tool" and ended and (step.matcher is None or step.matcher.complete):
        calls = read_calls(setup, step)
        finish, error = "tool_calls", "the model called a tool instead of answering"
    elif error is None:
        try:
            value = setup.format.parse(content) if setup.format else content
        except ValueError as invalid:
            error = str(invalid)
    shown = [each.token for each in step.back()][::-1][1 : step.count + 1]
    raw = setup.vocabulary.decode(i for i in shown if i not in setup.vocabulary.eos_ids)
    return Reply(
        reasoning,
        content,
        finish,
        Usage(
            prompt_tokens, step.count + unseen_end, step.thought.tokens + step.thought.held_tokens
        ),
        list(step.interventions),
        calls,
        error,
        setup.settings.prefill + raw.decode(errors="replace"),
        value,
        sources={} if error else find_sources(setup.format, content, setup.settings),
        warnings=list(setup.warnings),
        **_doubts(_assessed(setup, step) if step.preface is None else (), call=None),
    )


def final_parts(setup: Setup, step: Step) -> tuple[bytes, bytes]:
    """Return the reasoning and the content, with the bytes that the scanner still holds."""
    rest = setup.scanner.flush(step.scan)
    is_free = step.matcher is None and step.ended != "stop string"
    content = step.content.text() + (rest.answer if is_free else b"")
    return (step.thought.text.text() + rest.reasoning).strip(), content


def read_calls(setup: Setup, step: Step) -> list[ToolCall]:
    """Return the calls that are whole at `step`, each with its validity and its confidence."""
    if setup.calls is None or step.seed is None:
        return []
    calls, values = (
        setup.calls.read(step.matcher, step.text.text(), step.seed),
        _assessed(setup, step),
    )
    return [
        replace(validated(call, setup.settings.tools), **_doubts(values, call=index))
        for index, call in enumerate(calls)
    ]


def _assessed(setup: Setup, step: Step) -> list[AssessedValue]:
    """Return each value of the answer or calls, with its confidence and whether it is overruled.

    The list is empty if the `confidence` option is off.
    """
    return assess_values(setup.vocabulary, step) if setup.settings.confidence else []


def _doubts(values: Iterable[AssessedValue], call: int | None) -> dict[str, Any]:
    """Return the `confidence` and `overruled` fields of the answer, or of one `call`."""
    own = [value for value in values if value.span.call == call]
    return {
        "confidence": {value.span.pointer: value.confidence for value in own},
        "overruled": [value.span.pointer for value in own if value.overruled],
    }


def _why_unanswered(setup: Setup, step: Step, content: str, ended: bool) -> str | None:
    """Return why the reply has no whole answer to check, or None if it has one."""
    matcher, is_stopped = step.matcher, step.ended == "stop string"
    cause = "the model ended its turn" if ended else "the token limit was reached"
    if step.scan.phase == "reasoning" and not content:
        return f"the thought never closed: {cause} inside it"
    if step.scan.phase == "tool":
        return f"the tool call is incomplete: {cause} inside it"
    if is_stopped:
        try:
            _ = setup.format and setup.format.parse(content)
        except ValueError:
            return "the answer is incomplete: a stop string cut it"
    if is_stopped or (matcher is not None and matcher.complete):
        return None
    if not content and (matcher is not None or not ended or step.thought.text.size):
        return f"there is no answer: {cause} before it began"
    return None if matcher is None else f"the answer is incomplete: {cause} inside it"
