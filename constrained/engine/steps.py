"""Where a reply stands after each token. A step never changes, and points to the one before."""

from __future__ import annotations

import re
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import GenerationError, OptionError
from ..formats.calls.reading import Readings, advance
from ..formats.matcher import Matcher
from ..profiles.scanner import Scan
from ..reply import Intervention
from . import loops
from .budget import Budget
from .confidence import Vote
from .setup import Setup
from .tape import Tape

# A full stop after a digit may be a decimal point, or the number of an item.
_SENTENCE_END = re.compile(r"(?:[^\d\s][.!?]|\u3002|[^:\s] *\n)\s*\Z")


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """`scan` says which section the reply is in. The answer has a `matcher`, and a call `call`."""

    scan: Scan
    matcher: Matcher | None
    reasoning: Tape = field(default_factory=lambda: Tape(bytearray()))
    answer: Tape = field(default_factory=lambda: Tape(bytearray()))
    tool: Tape = field(default_factory=lambda: Tape(bytearray()))
    seed: uuid.UUID | None = None
    """Makes the ids of the calls."""
    before: Step | None = None
    token: int = -1
    count: int = 0
    reasoning_tokens: int = 0
    thoughts: int = 0
    """How many the model has opened."""
    interventions: tuple[Intervention, ...] = ()
    held_tokens: int = 0
    """Tokens of the thought that may yet turn out to be its closing."""
    run: loops.Run = (b"", 0, 0)
    forcing: bytes = b""
    """What has to be written next."""
    terminator: bytes | None = None
    """What has been written after the answer; None until the answer is over."""
    marked: bool = False
    """Whether a control token is among the held bytes, which then cannot become the answer."""
    ended: bool = False
    """By an end token or a stop string."""
    stop: int | None = None
    """Where a stop string cut the answer."""
    plan: Sequence[int] = ()
    """Tokens that end the answer in time, kept where no other way is known."""
    call: Readings | None = None
    vote: Vote | None = None
    ruling: Any = None
    """The one that `token` was sampled under, if that did more than mask."""

    @property
    def ends_call(self) -> bool:
        """Whether a bound call may end here."""
        return any(reading.rest is None for reading in self.call or ())

    def content(self) -> bytes:
        return self.answer.text()[: self.stop]

    def back(self) -> Iterator[Step]:
        step: Step | None = self
        while step is not None:
            yield step
            step = step.before

    def intervene(self, name: Intervention) -> None:
        """Only while the step is being made."""
        if name not in self.interventions:
            self.interventions = (*self.interventions, name)


class Stepper:
    """Makes each step from the last, under one budget."""

    def __init__(self, setup: Setup, budget: Budget):
        self._setup, self._scanner, self._budget = setup, setup.scanner, budget
        self._breaks_loops = setup.settings.break_loops and setup.format is not None

    def prefilled(self, scan: Scan) -> Step:
        """After the prefill, which is in the prompt and so spends none of the budget."""
        setup, text = self._setup, self._setup.settings.prefill
        matcher = setup.format.matcher() if setup.format else None
        step = Step(scan, matcher, seed=uuid.uuid4() if setup.calls else None)
        if not text:
            return step
        if not (ids := setup.spell(text.encode())):
            raise OptionError("this vocabulary cannot spell the prefill")
        try:
            for token in ids:
                step = self.next(step, token, b"", ())
        except GenerationError:
            done = setup.vocabulary.decode(ids[: step.count + 1]).decode(errors="replace")
            raise OptionError(f"the prefill breaks the format at {done[-40:]!r}") from None
        if step.ended:
            raise OptionError("the prefill holds a stop string")
        spent: dict[str, Any] = {"count": 0, "reasoning_tokens": 0, "held_tokens": 0}
        return replace(step, before=None, forcing=b"", interventions=(), **spent)

    def next(self, last: Step, token: int, forcing: bytes, blamed: Sequence[Intervention]) -> Step:
        """After `token`, which was sampled under `forcing`, and while `blamed` guards bit."""
        if last.ended or last.count >= self._budget.cap:
            # Hosts that run ahead go on past the end.
            return replace(last, before=last, vote=None, ruling=None)
        step = Step(
            last.scan,
            last.matcher,
            last.reasoning,
            last.answer,
            last.tool,
            last.seed,
            last,
            token,
            last.count + 1,
            last.reasoning_tokens,
            last.thoughts,
            last.interventions,
        )
        for name in blamed:
            step.intervene(name)
        vocabulary, scan = self._setup.vocabulary, last.scan
        if token in vocabulary.eos_ids:
            step.ended, step.call = True, last.call
            # An answer may be so short that it could still have been the start of a marker.
            if scan.section.junction and step.matcher is not None and _bind(step, scan.held):
                step.scan = Scan(self._scanner.body)
            return step
        data = vocabulary.tokens[token] if 0 <= token < len(vocabulary.tokens) else b""
        if forcing and forcing.startswith(data):
            step.forcing = forcing[len(data) :]
        if step.matcher is not None and scan.section is self._scanner.body:
            self._continue_answer(step, last, data)
        else:
            self._scan(step, last, data, forced=bool(forcing))
        if self._setup.stops and step.answer is not last.answer:
            self._watch_stops(step, last.answer.size)
        return step

    def watch_thought(self, step: Step, loop: int) -> None:
        """Force the closing of a thought that is too long, or whose last bytes are a `loop`."""
        budget = self._budget
        used = step.reasoning_tokens + step.held_tokens
        room = min(budget.thought - used, budget.cap - step.count - budget.reserve)
        spare = room - budget.wrap_up_tokens
        looping = loop or (self._breaks_loops and step.thoughts > loops.MOST_THOUGHTS)
        if not (looping or spare <= 0 or (spare <= budget.leeway and _ends_sentence(step))):
            return
        step.forcing = budget.closing_after(step.scan, step.count)
        if looping:
            step.intervene("loop")
        # To finish a closing that the model has half written forces nothing on it.
        if looping or len(step.scan.held) < max(len(step.forcing.strip()), 3):
            step.intervene("thinking_closed")
        if spare >= 0 and not looping and step.forcing == budget.closing:
            on_new_line = step.reasoning.text(-1) == b"\n"
            step.forcing = budget.wrap_up.removeprefix(b"\n\n" * on_new_line) + step.forcing

    def _scan(self, step: Step, last: Step, data: bytes, *, forced: bool) -> None:
        scanner, special = self._scanner, step.token in self._setup.vocabulary.special_ids
        step.scan = scan = scanner.feed(last.scan, data)
        if scan.section is scanner.call:
            step.call = self._read_call(step, last, special)
            step.tool = step.tool.plus(scan.tool)
        if scan.reasoning:
            step.reasoning = step.reasoning.plus(scan.reasoning)
            if not forced or len(step.forcing) >= len(self._budget.closing):  # Or the wrap-up.
                step.reasoning_tokens += last.held_tokens + 1
        if scan.section is scanner.thought:
            if last.scan.section is scanner.thought:
                step.held_tokens = 0 if scan.reasoning else last.held_tokens + 1
            else:
                step.thoughts += 1
                step.reasoning = step.reasoning.plus(b"\n\n" if last.reasoning.size else b"")
            if not step.forcing:
                span = 0
                if self._breaks_loops:
                    step.run, span = loops.watch(last.run, data, step.reasoning, None)
                self.watch_thought(step, span)
            return
        step.marked = bool(scan.held) and (special or last.marked)
        if scan.answer and step.matcher is None:
            step.answer = step.answer.plus(
                scan.answer.replace(data, b"") if special else scan.answer
            )
        elif scan.answer and (special or last.marked or not _bind(step, scan.answer)):
            raise self._masked(step)

    def _read_call(self, step: Step, last: Step, special: bool) -> Readings | None:
        calls, before, data = self._setup.calls, last.call, step.scan.tool
        control = before is not None and special
        if calls is not None and last.scan.phase != "tool" and calls.binds(data):
            before = calls.start
        if before is None:
            return None
        if not (data and (after := advance(before, data, control=control))):
            raise self._masked(step)
        return after

    def _continue_answer(self, step: Step, last: Step, data: bytes) -> None:
        ordinary = last.terminator is None and step.token not in self._setup.vocabulary.special_ids
        if not (ordinary and data and _bind(step, data)):
            step.terminator = written = (last.terminator or b"") + data
            known = any(marker.startswith(written) for marker in self._setup.terminators)
            if not (data and known and step.matcher and step.matcher.complete):
                raise self._masked(step)
        elif self._breaks_loops and not step.forcing:
            assert step.matcher is not None
            step.run, span = loops.watch(last.run, data, step.answer, step.matcher.in_layout)
            if span and (escape := _escape(step, span)) is not None:
                step.forcing, step.terminator = escape, None if escape else b""
                step.intervene("loop")

    def _watch_stops(self, step: Step, checked: int) -> None:
        answer = step.answer
        starts = ((stop, max(checked - len(stop) + 1, 0)) for stop in self._setup.stops)
        found = (answer.buffer.find(stop, start, answer.size) for stop, start in starts)
        step.stop = min((at for at in found if at >= 0), default=None)
        step.ended = step.stop is not None

    def _masked(self, step: Step) -> GenerationError:
        data = self._setup.vocabulary.decode([step.token])
        written = (step.tool if step.tool.size else step.answer).text(-40)
        return GenerationError(
            f"token {step.token} ({data!r}) cannot follow {written!r} in this format: "
            "the host sampled a masked token, or changed the scores after this processor"
        )


def _bind(step: Step, data: bytes) -> bool:
    """Add `data` to the answer, if the format allows it."""
    matcher = step.matcher and step.matcher.after(data)
    if matcher is not None:
        step.matcher, step.answer = matcher, step.answer.plus(data)
    return matcher is not None


def _escape(step: Step, span: int) -> bytes | None:
    """The way out, if the last `span` bytes of the answer repeat for no reason."""
    then = step
    while then.before is not None and then.before.answer.size >= max(step.answer.size - span, 1):
        then = then.before
    return then.matcher.escape(step.answer.text(then.answer.size)) if then.matcher else None


def _ends_sentence(step: Step) -> bool:
    return bool(_SENTENCE_END.search(step.reasoning.text(-8).decode(errors="ignore")))
