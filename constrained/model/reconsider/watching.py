"""Watching a generation for bent values, and holding back the text that may yet be replaced."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice, takewhile
from typing import TypeVar

from ...engine.cursor import Cursor, MaskResult
from ...engine.steps import Step
from ...formats.matcher import ValueSpan
from ...kernels import top_token
from ...masks import Scores
from ...reply import Reply, ToolCall
from ...runtimes.protocol import Tokenizer
from ...runtimes.sampler import log_softmax
from .branches import Branches, Inquiry
from .review import Bend, Review

Doubted = TypeVar("Doubted", Reply, ToolCall)

_LEAST_WISH = math.log(0.1)
"""A first choice that is less likely than this shows no meaning to look for."""
_MOST_HELD_TOKENS = 64
_LONGEST_NULL = len('"null"')
_QUOTED_NULL = re.compile(rb"""["'>\n]null["'<\n]""")


class Reconsiderer:
    """Follows one generation, and has each bent value reviewed once the next one begins.

    Text up to the step `settled` is final, and a stream may send it. That leaves out the open
    member, with its key. A string that may hold any text settles as it is written.
    """

    def __init__(self, tokenizer: Tokenizer, cursor: Cursor):
        self._tokenizer = tokenizer
        self._bends: list[Bend] = []
        self._replaced: list[ValueSpan] = []
        self.settled = self._seen = cursor.step
        self._in_value = False
        self._value_start = self._value_end = self._reviewed = cursor.step.text.size
        """Offsets in the text: of the latest value, and up to which values have been reviewed."""

    def observe(self, cursor: Cursor, scores: Scores, result: MaskResult) -> None:
        """Note whether the format, in `result`, masks the first choice of the model's `scores`."""
        step, vocabulary = cursor.step, self._tokenizer.vocabulary
        if not _has_values(cursor, step) or step.forcing or result.interventions:
            return
        first = top_token(scores[: len(vocabulary)])
        if first not in result.mask:
            if log_softmax(scores[: len(vocabulary)])[first] >= _LEAST_WISH:
                self._bends.append(Bend(step, first))
        elif self._is_in_free_text(step, result):
            self._settle(step.text.size)

    def review(self, cursor: Cursor, history: Sequence[int]) -> Inquiry[Cursor] | None:
        """Take in the new steps of `cursor`. Return an inquiry if a value has to be reviewed now.

        The inquiry ends in the cursor to go on from.
        """
        step = cursor.step
        if step is self._seen:
            return None
        if not _has_values(cursor, step) or step.ended == "stop string":
            self.settled = self._seen = step
            return None
        closed = self._follow(step)
        if cursor.finished or step.count - self.settled.count > _MOST_HELD_TOKENS:
            closed = step.text.size
        if closed is None:
            return None
        if self._bends or _QUOTED_NULL.search(step.text.text(max(self._reviewed - 1, 0))):
            return self._review(cursor, history, closed)
        self._finish_review(closed)
        return None

    def annotate(self, reply: Reply) -> Reply:
        """Return `reply` with the replaced values in `reconsidered`, and still in `overruled`."""

        def with_overruled(owner: Doubted, call: int | None) -> Doubted:
            # The scores alone tell whether a label was overruled, or only changed its case.
            own = {it.pointer for it in self._replaced if it.call == call and not _is_label(it)}
            pointers = [it for it in owner.confidence if it in own or it in owner.overruled]
            return replace(owner, overruled=pointers) if own else owner

        if not self._replaced:
            return reply
        return replace(
            with_overruled(reply, None),
            tool_calls=[with_overruled(call, at) for at, call in enumerate(reply.tool_calls)],
            reconsidered=list(dict.fromkeys(span.pointer for span in self._replaced)),
        )

    def _review(self, cursor: Cursor, history: Sequence[int], closed: int) -> Inquiry[Cursor]:
        """Review each new value that starts before the offset `closed`, until one is replaced."""
        assert cursor.step.matcher is not None
        spans = cursor.step.matcher.value_spans(cursor.step.text.text())
        branches = Branches(self._tokenizer, history, cursor, self.settled)
        for index, span in enumerate(spans):
            if span.end > self._reviewed and span.start < closed:
                review = Review(self._tokenizer, branches, cursor, spans, index)
                if branch := (yield from review.replacement(self._bends)):
                    cursor = yield from branches.follow(branch)
                    self._replaced.append(span)
                    self._resume(cursor.step)
                    return cursor
        self._finish_review(closed)
        return cursor

    def _follow(self, step: Step) -> int | None:
        """Read the bytes up to `step`. If a value begins in them, return where the last ended."""
        if step.preface is not self._seen.preface:  # The calls have begun, as a text of their own.
            *_, first = takewhile(lambda it: it.preface is step.preface, step.back())
            self.settled, self._reviewed = first, 0
            self._resume(first)
        new = list(islice(step.back(), step.count - self._seen.count))
        closed, special = None, self._tokenizer.vocabulary.special_ids
        for each in reversed(new):
            matcher, start = self._seen.matcher, self._seen.text.size
            for at, byte in enumerate(each.text.text(start), start):
                data = bytes([byte])
                is_value = False
                if matcher and each.token not in special:
                    is_value = not matcher.before_scalar(data)
                if is_value and not self._in_value:
                    closed, self._value_start = self._value_end, at
                self._in_value, matcher = is_value, matcher and matcher.after(data)
                self._value_end = at + 1 if is_value else self._value_end
            self._seen = each
        return closed

    def _is_in_free_text(self, step: Step, result: MaskResult) -> bool:
        """Return whether `step` is well inside an unbent value that allows most tokens."""
        is_long = self._in_value and step.text.size - self._value_start > _LONGEST_NULL
        # A bend at a value's start may be in a token that begins with the key's end.
        is_bent = any(it.step.text.size >= self._value_start - len('": ') for it in self._bends)
        is_null = _QUOTED_NULL.match(step.text.buffer, max(self._value_start - 1, 0))
        return is_long and not (is_bent or is_null) and 2 * len(result.mask) > result.mask.size

    def _finish_review(self, closed: int) -> None:
        self._reviewed = max(self._reviewed, closed)
        self._settle(closed)

    def _settle(self, size: int) -> None:
        """Make the first `size` bytes of the text final, as far as whole tokens wrote them."""
        step = self._seen
        while step is not self.settled and step.text.size > size and step.before:
            step = step.before
        self.settled = step
        self._bends = [bend for bend in self._bends if bend.step.count >= step.count]

    def _resume(self, step: Step) -> None:
        """Go on from `step`, whose values need no review."""
        spans = step.matcher.value_spans(step.text.text()) if step.matcher else []
        self._seen, self._in_value, self._bends = step, False, []
        self._value_start = self._value_end = spans[-1].end if spans else 0
        self._finish_review(self._value_end)


def _has_values(cursor: Cursor, step: Step) -> bool:
    """Return whether `step` is in bound calls, or in an answer that is JSON or a `Choice`."""
    format, matcher, phase = cursor.setup.format, step.matcher, step.scan.phase
    if matcher is None or phase != "answer" or format is None:
        return matcher is not None and phase == "tool"
    return format.is_json or matcher.value_spans(b"")[0].kind == "word"


def _is_label(span: ValueSpan) -> bool:
    return span.kind == "word" and not span.pointer
