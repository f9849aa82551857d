"""Making the next `Step` from a sampled token, and starting the guards that force text."""

from __future__ import annotations

import re
import uuid
from collections.abc import Sequence
from dataclasses import replace

from ..errors import GenerationError, OptionError
from ..formats.matcher import Matcher
from ..profiles.scanner import Scan
from ..reply import Intervention
from . import loops
from .budget import Budget
from .setup import Setup
from .steps import Step, Thought
from .tape import Tape
from .terminators import find_overlap

# A full stop after a digit may be a decimal point, or the number of an item.
_SENTENCE_END = re.compile(r"(?:[^\d\s][.!?]|\u3002|[^:\s] *\n)\s*\Z")


class Stepper:
    """Makes each step of a reply from the last one, under one budget."""

    def __init__(self, setup: Setup, budget: Budget):
        self._setup, self._scanner, self._budget = setup, setup.scanner, budget
        self._breaks_loops = setup.settings.break_loops
        self._breaks_thought_loops = self._breaks_loops and setup.format is not None
        allowance = min(budget.thought, budget.cap - budget.reserve)
        self._first_cut = allowance - budget.wrap_up_tokens - budget.leeway
        """No thought is out of budget before the reply has this many tokens."""

    def first(self, scan: Scan) -> Step:
        """Return the step after the prefill, which is in the prompt and so spends no budget."""
        setup, prefill = self._setup, self._setup.settings.prefill
        matcher = setup.format.matcher() if setup.format else None
        seed = uuid.uuid4() if setup.calls else None
        step = Step(scan, matcher, Thought(Tape(bytearray())), Tape(bytearray()), None, seed)
        if not prefill:
            return step
        if not (ids := setup.spell(prefill.encode())):
            raise OptionError("this vocabulary cannot spell the prefill")
        try:
            for token in ids:
                step = self.next(step, token, b"", ())
        except GenerationError:
            done = setup.vocabulary.decode(ids[: step.count + 1]).decode(errors="replace")
            raise OptionError(f"the prefill breaks the format at {done[-40:]!r}") from None
        if step.ended:
            raise OptionError("the prefill holds a stop string")
        thought = replace(step.thought, tokens=0, held_tokens=0)
        return replace(step, before=None, count=0, thought=thought, forcing=b"", interventions=())

    def next(
        self, last: Step, token: int, forcing: bytes, interventions: Sequence[Intervention]
    ) -> Step:
        """Return the step after `token`, or raise `GenerationError` if the format forbids it.

        `forcing` is the text that a guard was forcing when the token was sampled, and
        `interventions` names the guards that had removed the model's first choice.
        """
        if last.ended or last.count >= self._budget.cap:
            # Hosts that run ahead go on past the end.
            return replace(last, before=last, choice=None, guarded=None)
        step = Step(
            last.scan,
            last.matcher,
            last.thought,
            last.text,
            last.preface,
            last.seed,
            last.interventions,
            last,
            token,
            last.count + 1,
        )
        for name in interventions:
            step.intervene(name)
        vocabulary, scan = self._setup.vocabulary, last.scan
        if token in vocabulary.eos_ids:
            step.ended = "end token"
            # An answer may be so short that it could still have been the start of a marker.
            if scan.section.junction and _accept(step, scan.held):
                step.scan = Scan(self._scanner.body)
            return step
        data = vocabulary.tokens[token] if 0 <= token < len(vocabulary.tokens) else b""
        if forcing and forcing.startswith(data):
            step.forcing = forcing[len(data) :]
        if last.is_bound:
            self._feed_matcher(step, last, data)
        else:
            self._feed_scanner(step, last, data, forced=bool(forcing))
        if self._setup.stops and step.content is not last.content:
            self._watch_stops(step, last.content.size)
        return step

    def next_in_answer(self, last: Step, token: int, matcher: Matcher) -> Step:
        """Return the same step as `next`, for an ordinary `token` that has led to `matcher`."""
        data = self._setup.vocabulary.tokens[token]
        step = Step(
            last.scan,
            matcher,
            last.thought,
            last.text.plus(data),
            last.preface,
            last.seed,
            last.interventions,
            last,
            token,
            last.count + 1,
        )
        if self._breaks_loops:
            step.run, span = loops.watch(last.run, data, step.text, matcher.in_layout)
            if span:
                _break_loop(step, span)
        if self._setup.stops:
            self._watch_stops(step, last.text.size)
        return step

    def watch_thought(self, step: Step, *, is_loop: bool) -> None:
        """Make `step` force the thought's closing, if the thought is out of tokens or is looping.

        The step is changed in place, and records the intervention.
        """
        budget, thought = self._budget, step.thought
        looping = is_loop or (self._breaks_thought_loops and thought.opened > loops.MOST_THOUGHTS)
        if step.count < self._first_cut and not looping:
            return
        used = thought.tokens + thought.held_tokens
        room = min(budget.thought - used, budget.cap - step.count - budget.reserve)
        spare = room - budget.wrap_up_tokens
        if not (looping or spare <= 0 or (spare <= budget.leeway and _ends_sentence(thought))):
            return
        step.forcing = budget.closing_after(step.scan, step.count)
        if looping:
            step.intervene("loop")
        # To finish a closing that the model has half written forces nothing on it.
        if looping or len(step.scan.held) < max(len(step.forcing.strip()), 3):
            step.intervene("thinking_closed")
        if spare >= 0 and not looping and step.forcing == budget.closing:
            on_new_line = thought.text.text(-1) == b"\n"
            step.forcing = budget.wrap_up.removeprefix(b"\n\n" * on_new_line) + step.forcing

    def _feed_scanner(self, step: Step, last: Step, data: bytes, *, forced: bool) -> None:
        """Fill in the new `step` for a token whose bytes, `data`, may be part of a marker.

        The scanner sorts the bytes into thought, answer and call. At a call's opener, the step
        switches to the matcher for calls. Raises `GenerationError` if the bytes are not allowed.
        """
        scanner = self._scanner
        step.scan = scan = scanner.feed(last.scan, data)
        if scan.reasoning or scan.section is scanner.thought or last.thought.held_tokens:
            self._extend_thought(step, last, forced=forced)
        if scan.section is scanner.thought:
            if not step.forcing:
                span = 0
                if self._breaks_thought_loops:
                    step.run, span = loops.watch(last.run, data, step.thought.text, None)
                self.watch_thought(step, is_loop=span > 0)
            return
        is_control = step.token in self._setup.vocabulary.special_ids
        step.holds_control = bool(scan.held) and (is_control or last.holds_control)
        if scan.answer and step.matcher is None:
            step.text = step.text.plus(
                scan.answer.replace(data, b"") if is_control else scan.answer
            )
        elif scan.answer and (is_control or last.holds_control or not _accept(step, scan.answer)):
            raise self._forbidden(step)
        if scan.section is scanner.call:
            if (
                step.preface is None
            ):  # The opener has just led here, so the calls' matcher takes over.
                calls = self._setup.calls
                step.matcher = calls.start if calls and calls.binds(scan.tool) else None
                step.preface, step.text = step.text, Tape(bytearray())
            if step.matcher is None:
                step.text = step.text.plus(scan.tool)
            elif not _accept(step, scan.tool):
                raise self._forbidden(step)

    def _extend_thought(self, step: Step, last: Step, *, forced: bool) -> None:
        """Append the newest token's reasoning to the thought of `step`, and count the token."""
        scan, old = step.scan, last.thought
        step.thought = thought = Thought(old.text, old.tokens, 0, old.opened)
        if scan.reasoning:
            thought.text = old.text.plus(scan.reasoning)
            if not forced or len(step.forcing) >= len(self._budget.closing):  # Or the wrap-up.
                thought.tokens += old.held_tokens + 1
        if scan.section is not self._scanner.thought:
            return
        if last.scan.section is not scan.section:
            thought.opened += 1
            thought.text = thought.text.plus(b"\n\n" if old.text.size else b"")
        elif not scan.reasoning:
            thought.held_tokens = old.held_tokens + 1

    def _feed_matcher(self, step: Step, last: Step, data: bytes) -> None:
        """Fill in the new `step` for a token, `data`, inside a constrained answer or call.

        If the text now loops, the step forces an escape. Bytes that the matcher refuses must belong
        to a terminator, or `GenerationError` is raised.
        """
        is_control = step.token in self._setup.vocabulary.special_ids
        if not (last.terminator is None and data and _accept(step, data, is_control)):
            self._write_terminator(step, last, data)
        elif self._breaks_loops and not step.forcing:
            assert step.matcher is not None
            step.run, span = loops.watch(last.run, data, step.text, step.matcher.in_layout)
            if span:
                _break_loop(step, span)

    def _write_terminator(self, step: Step, last: Step, data: bytes) -> None:
        """Take `data` as more of a terminator, such as `</response>`, or raise if it is none."""
        markers, written = self._setup.terminators, (last.terminator or b"") + data
        overlap = find_overlap(self._setup, last) if last.terminator is None else None
        if overlap and any(marker.startswith(overlap.written + data) for marker in markers):
            step.text, step.matcher, written = overlap.text, overlap.matcher, overlap.written + data
        step.terminator = written
        is_known = any(marker.startswith(written) for marker in markers)
        if not (data and is_known and step.matcher and step.matcher.complete):
            raise self._forbidden(step)

    def _watch_stops(self, step: Step, checked: int) -> None:
        """End the reply at the first stop string that reaches past the `checked` bytes."""
        content = step.content
        starts = ((stop, max(checked - len(stop) + 1, 0)) for stop in self._setup.stops)
        found = (content.buffer.find(stop, start, content.size) for stop, start in starts)
        if (size := min((at for at in found if at >= 0), default=None)) is not None:
            step.ended, step.terminator = "stop string", content.text(size)
            if step.preface is None:
                step.text = Tape(content.buffer, size)
            else:
                step.preface = Tape(content.buffer, size)

    def _forbidden(self, step: Step) -> GenerationError:
        """Return the error for a token that the mask had removed."""
        data = self._setup.vocabulary.decode([step.token])
        return GenerationError(
            f"token {step.token} ({data!r}) cannot follow {step.text.text(-40)!r} in this format: "
            "the host sampled a masked token, or changed the scores after this processor"
        )


def _accept(step: Step, data: bytes, is_control: bool = False) -> bool:
    """Advance the matcher and the text of `step` by `data`, and return whether that was allowed.

    The step stays unchanged if its matcher refuses the bytes, or if it has no matcher.
    """
    matcher = step.matcher
    if matcher is not None:
        matcher = matcher.after_control(data) if is_control else matcher.after(data)
    if matcher is not None:
        step.matcher, step.text = matcher, step.text.plus(data)
    return matcher is not None


def _break_loop(step: Step, span: int) -> None:
    """Make `step` force the bytes that close the value which repeats in its last `span` bytes.

    Nothing happens if the matcher does not take that repetition for a loop.
    """
    then, start = step, max(step.text.size - span, 1)
    while (before := then.before) and before.preface is step.preface and before.text.size >= start:
        then = before
    escape = then.matcher.escape(step.text.text(then.text.size)) if then.matcher else None
    if escape is not None:
        step.forcing, step.terminator = escape, None if escape else b""
        step.intervene("loop")


def _ends_sentence(thought: Thought) -> bool:
    """Return whether the thought so far ends with a full sentence or line."""
    return bool(_SENTENCE_END.search(thought.text.text(-8).decode(errors="ignore")))
