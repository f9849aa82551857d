"""The state after each generated token, so that any rewind is a truncation."""

from __future__ import annotations

import re
import uuid
from copy import copy
from dataclasses import dataclass, replace

from ..errors import GenerationError, OptionError
from ..formats.calls.reading import Reader, Readings
from ..formats.json.matcher import JsonMatcher
from ..profiles.scanner import Scan
from ..reply import Intervention, ToolCall
from .budget import Budget
from .confidence import Vote
from .loops import MOST_THOUGHTS, TOKEN_RUN, longest_run, repeating_span, repeats_as_data
from .request import Request

# A full stop after a digit may be a decimal point, or the number of an item.
_SENTENCE_END = re.compile(r"(?:[^\d\s][.!?]|\u3002|[^:\s] *\n)\s*\Z")


@dataclass(slots=True)
class Step:
    """Where a reply stands after some tokens."""

    scan: Scan
    count: int = 0
    reasoning_end: int = 0
    answer_end: int = 0
    tool_end: int = 0
    pushes: int = 0
    """How many times the matcher has moved."""
    reasoning_tokens: int = 0
    held_tokens: int = 0
    """Tokens of the thought that may yet turn out to be its closing."""
    interventions: tuple[Intervention, ...] = ()
    thoughts: int = 0
    """How many the model has opened."""
    run: tuple[bytes, int, int] = (b"", 0, 0)
    """The last token without its whitespace, how often it came in a row, and those bytes."""
    forcing: bytes = b""
    """What has to be written next."""
    terminator: bytes | None = None
    """What has been written after the answer; None until the answer is over."""
    marked: bool = False
    """Whether a control token is among the held bytes, which then cannot become the answer."""
    ended: bool = False
    """By an end token or a stop string."""
    plan: list[int] | None = None
    """Tokens that end the answer in time, kept where no other way is known."""
    call: Readings | None = None
    """Where a bound call stands."""
    vote: Vote | None = None
    """What the model's scores said of the last token, if they were kept."""

    @property
    def ends_call(self) -> bool:
        """Whether a bound call may end here."""
        return any(reading.rest is None for reading in self.call or ())


class Trail:
    """The steps of one generation, with its text and its matcher."""

    def __init__(self, request: Request, start: Scan, gap_limit: int | None):
        self.request = request
        self.budget = Budget(request, gap_limit)
        self.matcher = request.format.matcher() if request.format else None
        self.reasoning, self.answer, self.tool = bytearray(), bytearray(), bytearray()
        self.steps = [Step(start)]
        self.reader = Reader()
        self._seed = uuid.uuid4() if request.calls else None
        self._pushed: list[tuple[bytes, int | None]] = []
        self._breaks_loops = request.settings.break_loops and self.matcher is not None
        if request.settings.prefill:
            self._prefill(request.settings.prefill)
        first = self.steps[0]
        self.budget.limit(request.settings.max_tokens)
        self.budget.check(first.scan, self._ending() if first.pushes else None)
        if first.scan.place is request.scanner.thought:
            self._watch_thought(first, 0)

    def clone(self) -> Trail:
        other = copy(self)
        other.steps, other._pushed = list(map(copy, self.steps)), list(self._pushed)
        other.reasoning, other.answer = copy(self.reasoning), copy(self.answer)
        other.tool, other.budget = copy(self.tool), copy(self.budget)
        other.reader = Reader()
        if self.request.format:
            other.matcher = self.request.format.matcher()
            for data, token in self._pushed:
                other.matcher.push(data, token)
        return other

    def rewind(self, count: int) -> None:
        """Go back to the state after `count` tokens."""
        del self.steps[count + 1 :]
        step = self.steps[-1]
        del self.reasoning[step.reasoning_end :], self.answer[step.answer_end :]
        del self.tool[step.tool_end :]
        if self.matcher is not None:
            self.matcher.pop(len(self._pushed) - step.pushes)
            del self._pushed[step.pushes :]

    def push(self, token: int, forcing: bytes, interventions: tuple[Intervention, ...]) -> None:
        """Take one token, sampled under `forcing` and with these `interventions` so far."""
        last, request = self.steps[-1], self.request
        if last.ended or last.count >= self.budget.cap:
            # Hosts that run ahead go on past the end.
            self.steps.append(last)
            return
        step = Step(
            last.scan,
            last.count + 1,
            last.reasoning_end,
            last.answer_end,
            last.tool_end,
            last.pushes,
            last.reasoning_tokens,
            0,
            interventions,
            last.thoughts,
        )
        vocabulary, scanner = request.vocabulary, request.scanner
        if token in vocabulary.eos_ids:
            step.ended, step.call = True, last.call
            self._release_held(step)
            self.steps.append(step)
            return
        data = vocabulary.tokens[token] if 0 <= token < len(vocabulary.tokens) else b""
        if forcing and forcing.startswith(data):
            step.forcing = forcing[len(data) :]
        if last.plan and last.plan[0] == token:
            step.plan = last.plan[1:]
        if self.matcher is not None and last.scan.place is scanner.body:
            self._continue_answer(step, last, token, data)
        else:
            self._scan(step, last, token, data, forced=bool(forcing))
        if step.answer_end > last.answer_end and request.stops:
            self._watch_stops(step, last.answer_end)
        self.steps.append(step)

    def closing(self, step: Step) -> bytes:
        """The bytes that close the thought at `step`."""
        budget = self.budget
        route = budget.route(step.scan)
        if budget.cost(route) + (budget.answer or 0) > budget.cap - step.count:
            route = min(route, budget.closing, budget.closing.strip(), key=budget.cost)
        return route or b""

    def calls(self) -> list[ToolCall]:
        """Those so far. A bound call is left out until its arguments are whole."""
        calls, readings = self.request.calls, self.steps[-1].call
        if calls is None or self._seed is None:
            return []
        reading = min(readings, key=lambda one: one.rest is not None) if readings else None
        return calls.read(reading, self.tool.decode(errors="replace"), self._seed)

    def shorten(self, tokens: int) -> None:
        """Move the cap to `tokens` from here, or as near to that as a valid answer allows."""
        step, budget = self.steps[-1], self.budget
        most = self.request.settings.max_tokens or step.count + tokens
        if step.call:
            need = budget.cost(self.reader.ending(step.call)) + 1
            tokens = int(min(max(tokens, need), most))
        elif step.count + tokens < most and budget.answer is not None:
            budget.limit(step.count + max(tokens, 1))
            if step.scan.place is self.request.scanner.body:
                need = budget.cost(self._ending()) + 1
            else:
                route = step.forcing or budget.route(step.scan) or b""
                # An open thought takes one more token, which may begin a marker, before its cut.
                is_open = step.scan.phase == "reasoning" and not step.forcing
                need = budget.cost(route) + budget.answer + 3 * is_open
            tokens = int(min(max(tokens, need), most))
        budget.limit(min(step.count + tokens, most))

    def _ending(self) -> bytes | None:
        return None if self.matcher is None else self.matcher.ending()

    def _prefill(self, text: str) -> None:
        """Start after `text`, which is in the prompt and so spends none of the budget."""
        ids = self.request.vocabulary.spell(text.encode(), special=True)
        if ids is None:
            raise OptionError("this vocabulary cannot spell the prefill")
        try:
            for token in ids:
                self.push(token, b"", ())
        except GenerationError:
            done = self.request.vocabulary.decode(ids[: len(self.steps)]).decode(errors="replace")
            raise OptionError(f"the prefill breaks the format at {done[-40:]!r}") from None
        last = self.steps[-1]
        if last.ended:
            raise OptionError("the prefill holds a stop string")
        self.steps = [
            replace(last, count=0, reasoning_tokens=0, held_tokens=0, forcing=b"", interventions=())
        ]

    def _scan(self, step: Step, last: Step, token: int, data: bytes, *, forced: bool) -> None:
        scanner = self.request.scanner
        step.scan = scan = scanner.feed(last.scan, data)
        if scan.place is scanner.call:
            step.call = self._read_call(last, token, scan.tool)
        if scan.reasoning:
            self.reasoning += scan.reasoning
            if not forced or len(step.forcing) >= len(self.budget.closing):  # Or the wrap-up.
                step.reasoning_tokens += last.held_tokens + 1
        if scan.place is scanner.thought:
            if last.scan.place is scanner.thought:
                step.held_tokens = 0 if scan.reasoning else last.held_tokens + 1
            else:
                step.thoughts += 1
                self.reasoning += b"\n\n" if last.reasoning_end else b""
            if not step.forcing:
                self._watch_thought(step, self._loop(step, last, data, self.reasoning))
        else:
            special = token in self.request.vocabulary.special_ids
            step.marked = bool(scan.held) and (special or last.marked)
            if scan.answer and self.matcher is None:
                self._add_answer(step, scan.answer.replace(data, b"") if special else scan.answer)
            elif scan.answer and (special or last.marked or not self._bind(step, scan.answer)):
                del self.reasoning[last.reasoning_end :]
                raise self._masked(token, data)
            self.tool += scan.tool
            step.tool_end = len(self.tool)
        step.reasoning_end = len(self.reasoning)

    def _read_call(self, last: Step, token: int, data: bytes) -> Readings | None:
        calls, before = self.request.calls, last.call
        control = before is not None and token in self.request.vocabulary.special_ids
        if calls is not None and last.scan.phase != "tool" and calls.binds(data):
            before = calls.start
        if before is None:
            return None
        if not (data and (after := self.reader.advance(before, data, control=control))):
            raise self._masked(token, data)
        return after

    def _continue_answer(self, step: Step, last: Step, token: int, data: bytes) -> None:
        matcher, request = self.matcher, self.request
        assert matcher is not None
        ordinary = last.terminator is None and token not in request.vocabulary.special_ids
        if not (ordinary and data and self._bind(step, data, token)):
            step.terminator = written = (last.terminator or b"") + data
            known = any(marker.startswith(written) for marker in request.terminators)
            if not (data and known and matcher.complete()):
                raise self._masked(token, data)
        elif not step.forcing and (span := self._loop(step, last, data, self.answer)):
            escape = matcher.escape(span)
            if escape is not None:
                step.forcing, step.terminator = escape, None if escape else b""
                step.interventions = with_intervention(step.interventions, "loop")

    def _bind(self, step: Step, data: bytes, token: int | None = None) -> bool:
        assert self.matcher is not None
        if not self.matcher.push(data, token):
            return False
        self._pushed.append((data, token))
        step.pushes += 1
        self._add_answer(step, data)
        return True

    def _add_answer(self, step: Step, data: bytes) -> None:
        self.answer += data
        step.answer_end = len(self.answer)

    def _release_held(self, step: Step) -> None:
        """An answer may be so short that it could still have been the start of a marker."""
        scan, matcher = step.scan, self.matcher
        if scan.place.junction and matcher is not None and self._bind(step, scan.held):
            step.scan = Scan(self.request.scanner.body)

    def _loop(self, step: Step, last: Step, data: bytes, text: bytearray) -> int:
        """How many of the last bytes of `text` are a loop."""
        if not self._breaks_loops:
            return 0
        word = data.strip()
        before, count, size = last.run
        if word != before:
            count = size = 0
        step.run = word, count + 1, size + len(data)
        span, is_run = repeating_span(text, len(text) - len(data)), (count + 1) % TOKEN_RUN == 0
        if text is self.answer and (span or is_run):
            in_layout = isinstance(self.matcher, JsonMatcher) and self.matcher.in_layout()
            is_run &= count + 1 >= longest_run(word, in_layout=in_layout)
            span = 0 if span and repeats_as_data(text, span, in_layout=in_layout) else span
        return min(size + len(data), len(text)) if is_run else span

    def _watch_thought(self, step: Step, loop: int) -> None:
        budget = self.budget
        used = step.reasoning_tokens + step.held_tokens
        room = min(budget.thought - used, budget.cap - step.count - budget.reserve)
        spare = room - budget.wrap_up_tokens
        looping = loop or (self._breaks_loops and step.thoughts > MOST_THOUGHTS)
        if not (looping or spare <= 0 or (spare <= budget.leeway and self._ends_sentence())):
            return
        step.forcing = self.closing(step)
        if looping:
            step.interventions = with_intervention(step.interventions, "loop")
        # To finish a closing that the model has half written forces nothing on it.
        if looping or len(step.scan.held) < max(len(step.forcing.strip()), 3):
            step.interventions = with_intervention(step.interventions, "thinking_closed")
        if spare >= 0 and not looping and step.forcing == budget.closing:
            on_new_line = self.reasoning.endswith(b"\n")
            step.forcing = budget.wrap_up.removeprefix(b"\n\n" * on_new_line) + step.forcing

    def _ends_sentence(self) -> bool:
        return bool(_SENTENCE_END.search(self.reasoning[-8:].decode(errors="ignore")))

    def _watch_stops(self, step: Step, checked: int) -> None:
        found = (self.answer.find(s, max(checked - len(s) + 1, 0)) for s in self.request.stops)
        cut = min((at for at in found if at >= 0), default=None)
        if cut is not None:
            step.ended, step.answer_end = True, cut

    def _masked(self, token: int, data: bytes) -> GenerationError:
        written = bytes((self.tool or self.answer)[-40:])
        return GenerationError(
            f"token {token} ({data!r}) cannot follow {written!r} in this format: "
            "the host sampled a masked token, or changed the scores after this processor"
        )


def with_intervention(
    interventions: tuple[Intervention, ...], new: Intervention
) -> tuple[Intervention, ...]:
    return interventions if new in interventions else (*interventions, new)
