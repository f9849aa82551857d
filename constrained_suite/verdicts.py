"""Judging one reply: each finding by itself, and a verdict that names the gravest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from .cases import Case
from .parsing import Parsed, parse
from .records import Attempt
from .schemas import without_limits
from .scoring import Scores, score
from .symptoms import Loop, Stream, find_echo, find_loop

Verdict = Literal[
    "error",
    "echo",
    "loop",
    "truncated",
    "closed",
    "invalid_json",
    "wrong_shape",
    "wrong_frame",
    "wrong",
    "partial",
    "correct",
]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str
    json_valid: bool
    """One JSON object exactly as it came: no salvage and no leaked marker."""
    right_shape: bool
    """Judged after a fence, prose or a cut has been salvaged, so apart from validity."""
    usable: bool
    """Valid, of the right shape and ended by the model, with no echo or loop."""
    engine_closed: bool
    capped: bool
    loop: Loop | None
    echo: str | None
    salvage: tuple[str, ...]
    duplicate_keys: tuple[str, ...]
    leaked_marker: str | None
    scores: Scores


def judge(case: Case, reply: Attempt) -> Judgement:
    """A pure function of the reply, so stored results can be judged again."""
    parsed = parse(reply.content, case.list_key)
    shape_fault = _shape_fault(case, parsed)
    scores = score(case, parsed.answer)
    closed = "answer_closed" in (reply.interventions or ())
    echo = find_echo(reply.content, case.instructions)
    loop = _loop(reply)
    cut = _cut(reply) and not closed

    faults: dict[Verdict, str | bool | None] = {
        "error": reply.error,
        "echo": echo is not None and f"the answer repeats the prompt: “{echo}”",
        "loop": loop is not None and f"the {loop.stream} repeats itself",
        "truncated": cut and f"cut off by the budget of {reply.budget.max_tokens} tokens",
        "closed": closed and "the budget ran out, and the engine closed the answer",
        "invalid_json": parsed.problem,
        "wrong_shape": shape_fault,
    }
    found = [(verdict, reason) for verdict, reason in faults.items() if isinstance(reason, str)]
    verdict, reason = found[0] if found else _accuracy(scores)
    return Judgement(
        verdict=verdict,
        reason=reason,
        json_valid=parsed.problem is None,
        right_shape=shape_fault is None,
        usable=not found,
        engine_closed=closed,
        # More room does not cure a loop, so one is never counted as capped.
        capped=loop is None and (cut or closed or _thought_capped(reply)),
        loop=loop,
        echo=echo,
        salvage=parsed.salvage,
        duplicate_keys=parsed.duplicate_keys,
        leaked_marker=parsed.leaked_marker,
        scores=scores,
    )


def _cut(reply: Attempt) -> bool:
    # Servers count tokens in their own ways, so arithmetic only stands in for a missing reason.
    if reply.finish_reason is None:
        return (reply.completion_tokens or 0) >= reply.budget.max_tokens
    return reply.finish_reason == "length"


def _thought_capped(reply: Attempt) -> bool:
    """The engine also closes a thought that ends without its marker, which is no cap."""
    if "thinking_closed" not in (reply.interventions or ()):
        return False
    budget, thought = reply.budget, reply.reasoning_tokens or 0
    # A long prompt leaves less than `max_tokens`, and the thought is then closed sooner.
    room = budget.context - (reply.prompt_tokens or 0) if budget.context else budget.max_tokens
    # The engine cuts up to an eighth early, to let a sentence end.
    spent = thought >= budget.thinking - min(budget.thinking // 8, 32)
    return spent or (room < budget.max_tokens and thought >= room // 3)


def _loop(reply: Attempt) -> Loop | None:
    """Text that the model ended by itself is never a loop, however much it repeats."""
    forced = reply.interventions or ()
    unfinished: dict[Stream, str] = {}
    if "thinking_closed" in forced or (_cut(reply) and not reply.content.strip()):
        unfinished["thinking"] = reply.reasoning
    if "answer_closed" in forced or _cut(reply):
        unfinished["content"] = reply.content
    for stream, text in unfinished.items():
        if loop := find_loop(text, stream):
            return loop
    if "loop" not in forced:
        return None
    stream = "thinking" if list(unfinished) == ["thinking"] else "content"
    return Loop(stream, stream)


def _shape_fault(case: Case, parsed: Parsed) -> str | None:
    if parsed.answer is None or {"bare_list", "inside_string"} & set(parsed.salvage):
        return f"the answer is no object with the key {case.list_key!r}"
    error = best_match(Draft202012Validator(without_limits(case.schema)).iter_errors(parsed.answer))
    return None if error is None else f"at {error.json_path}: {error.message[-160:]}"


def _accuracy(scores: Scores) -> tuple[Verdict, str]:
    marks: list[tuple[int, int]] = list(scores.fields.values())
    if boxes := scores.boxes:
        if boxes.wrong_frame:
            return "wrong_frame", (
                f"{boxes.declared.hits} of {boxes.total} boxes hit as {boxes.declared.dialect}, "
                f"but {boxes.best_fit.hits} as {boxes.best_fit.dialect}"
            )
        marks.append((boxes.declared.hits, boxes.total))
    right, total = map(sum, zip(*marks, strict=True))
    verdict: Verdict = "correct" if right == total else "partial" if right else "wrong"
    return verdict, f"{right} of {total} boxes and fields are right"
