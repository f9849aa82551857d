"""Text that a generation loop may append, or score ahead, without sampling it token by token."""

from __future__ import annotations

from .cursor import Cursor


def forced_bytes(cursor: Cursor) -> bytes:
    """Return the bytes that every continuation of the reply starts with."""
    step, section = cursor.step, cursor.step.scan.section
    if step.ended or step.terminator is not None:
        return b""
    if step.forcing and not step.is_bound:
        return step.forcing
    has_no_choice = section.junction and not section.exits and cursor.budget.gap_limit == 0
    if step.matcher is None or not (step.is_bound or has_no_choice) or cursor.decide().cuts:
        return b""
    return step.matcher.forced()


def likely_bytes(cursor: Cursor) -> bytes:
    """Guess the next bytes. A host may score them ahead, which changes nothing in the reply."""
    step = cursor.step
    is_due = step.text.size or (step.scan.phase == "answer" and not step.scan.held)
    if step.matcher is None or step.forcing or not is_due:
        return b""
    return step.matcher.likely(bytes(step.text.buffer[: min(step.text.size, 64)]))


def skippable_bytes(cursor: Cursor, forced: bytes) -> bytes:
    """Return the prefix of the `forced` bytes that may be appended without running the model.

    If confidence is recorded, the prefix stops before the next value, whose scores are needed.
    """
    step = cursor.step
    is_closing = step.forcing and not step.is_bound
    if is_closing or step.terminator is not None or not cursor.setup.settings.confidence:
        return forced
    return step.matcher.before_scalar(forced) if step.matcher else b""


def header_bytes(cursor: Cursor) -> bytes:
    """Return the markers that two-pass generation appends to lead from thought to answer.

    The result is empty unless the thought has ended, or a guard is closing it.
    """
    step = cursor.step
    if step.ended or step.is_bound or step.scan.section is cursor.setup.scanner.body:
        return b""
    # With tools, which header comes next is the model's choice.
    is_due = (
        step.scan.phase == "header" and step.thought.text.size and not cursor.setup.settings.tools
    )
    return step.forcing or (cursor.budget.route(step.scan) if is_due else None) or b""


def only_token(cursor: Cursor) -> int | None:
    """Return the next token if the mask leaves no choice and its scores are not needed."""
    decision, vocabulary = cursor.decide(), cursor.setup.vocabulary
    if len(decision.mask) > len(vocabulary.eos_ids) or decision.cuts or decision.holds_thought:
        return None
    allowed: list[int] = decision.mask.allowed().tolist()
    if vocabulary.eos_ids.issuperset(allowed):
        return None if _may_be_cut_short(cursor) else allowed[0]
    data = vocabulary.tokens[allowed[0]]
    return allowed[0] if len(allowed) == 1 and skippable_bytes(cursor, data) == data else None


def _may_be_cut_short(cursor: Cursor) -> bool:
    """Return whether the answer ends in an unquoted value, whose confidence is recorded.

    The next scores are then needed, to see whether the model wanted to continue that value.
    """
    step = cursor.step
    if not (cursor.setup.settings.confidence and step.matcher) or step.terminator is not None:
        return False
    spans = step.matcher.value_spans(step.text.text()) if step.text.size else []
    return bool(spans) and spans[-1].end == step.text.size and spans[-1].kind != "string"
