"""The one reader of markers: it cuts a reply's bytes into thought, answer and tool call.

A reply alternates between *free text*, where markers are watched for, and *junctions*, where a
marker or the answer must start. The result does not depend on how the bytes are split.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

if TYPE_CHECKING:
    from .profile import Profile, StartState

Phase = Literal["reasoning", "undecided", "header", "answer", "tool"]

WHITESPACE = b" \t\r\n"
_END = b"\xff\xff"  # Not UTF-8, so it can stand for the end of the reply.
_TAG_THEN_WORD = re.compile(rb"\|>(?=\w)")
# What templates write between turns: <|im_end|>, <end_of_turn>, <turn|>, </s>, [/INST], "User:".
_TURN_BOUNDARY = re.compile(
    r"<[|\uff5c]|[|\uff5c]>|</s>|<[\w:]+_[\w:]+>|\[/?[A-Z_]{3,}\]|(?i:\b(?:user|assistant):)"
)


def start_state(profile: Profile, prompt: str) -> StartState:
    """Where a reply to `prompt` starts. Its last turn counts: system prompts quote the markers."""
    if not profile.closings:
        return "answer"
    kinds: tuple[tuple[StartState, Iterable[str]], ...] = (
        ("reasoning", profile.openers),
        ("answer", [*profile.closings, *profile.answer_openers]),
        ("header", [*profile.reasoning_ends, profile.message_start]),
    )
    tail = prompt.rstrip()
    found = [
        (len(marker), state)
        for state, markers in kinds
        for marker in map(str.strip, markers)
        if marker and tail.endswith(marker)
    ]
    if found:
        return max(found)[1]
    if _ends_inside_thought(profile, prompt):
        return "reasoning"
    if profile.headers:
        return "header"
    return "undecided" if profile.openers else "reasoning"


def _ends_inside_thought(profile: Profile, prompt: str) -> bool:
    """Whether the last turn opens with a thought, and nothing after that ends either."""
    ends = [marker.strip() for marker in (*profile.closings, *profile.reasoning_ends)]
    for opener in profile.openers:
        before, found, thought = prompt.rpartition(opener)
        leads = before.rstrip(" ")[-1:] in "\n>]:" or before.endswith(profile.message_start or "\n")
        if (
            found
            and leads
            and not (_TURN_BOUNDARY.search(thought) or any(e in thought for e in ends))
        ):
            return True
    return False


@dataclass(eq=False)
class Place:
    """A part of a reply, and where each marker leads from it."""

    phase: Phase
    junction: bool = False
    exits: dict[bytes, Place] = field(default_factory=dict)
    route: bytes = b""
    """What a model usually writes from here to reach its answer."""
    watch: re.Pattern[bytes] | None = None
    """In free text, finds a marker, or the start of one at the very end."""


class Scan(NamedTuple):
    """A position in a reply, with the bytes that the last feed released."""

    place: Place
    held: bytes = b""
    """Bytes that may yet turn out to be a marker."""
    gap: int = 0
    """The length of the whitespace run just skipped at a junction."""
    reasoning: bytes = b""
    answer: bytes = b""
    tool: bytes = b""

    @property
    def phase(self) -> Phase:
        return self.place.phase


class Scanner:
    """A profile's markers as a state machine over bytes. Immutable: a `Scan` is the state.

    A `bound` answer is never scanned, so markers inside it are data. `blank` is the whitespace
    that junctions skip, which is less for a format that may itself start with some. Where a call
    is `required`, no marker leads to an answer's header. `in_thought` is what starts a call there,
    if not the openers alone.
    """

    def __init__(
        self,
        profile: Profile,
        tool_names: Sequence[str] = (),
        *,
        bound: bool = False,
        blank: bytes = WHITESPACE,
        required: bool = False,
        in_thought: Sequence[bytes] | None = None,
    ):
        self.blank = blank
        self.thought = Place("reasoning", route=profile.continuation.encode())
        self.body = Place("answer")
        self.call = Place("tool")
        self._closed = Place("answer", junction=True)
        self._first: dict[str, Place] = {
            "reasoning": self.thought,
            "answer": self._closed,
            "undecided": Place("undecided", junction=True),
            "header": Place("header", junction=True),
        }
        self._connect(profile, tool_names, bound, required, in_thought)

    def start(self, state: StartState) -> Scan:
        return Scan(self._first[state])

    def feed(self, scan: Scan, data: bytes) -> Scan:
        """The position after `data`."""
        place, gap = scan.place, scan.gap
        data = scan.held + data
        if place is self.thought and not (place.watch and place.watch.search(data)):
            return Scan(place, b"", 0, data)
        released = {"reasoning": b"", "answer": b"", "tool": b""}
        while True:
            if place.junction:
                text = data.lstrip(self.blank)
                gap, data = gap + len(data) - len(text), text
                marker = min(filter(data.startswith, place.exits), key=len, default=None)
                if marker is None:
                    if not data or any(other.startswith(data) for other in place.exits):
                        break
                    place = self.body
                    continue
                start = 0
            else:
                start, marker = _first_marker(place, data)
                released[place.phase] += data[:start]
                if marker is None:
                    data = data[start:]
                    break
            place, gap = place.exits[marker], 0
            data = data[start if place is self.call else start + len(marker) :]
        return Scan(place, data, gap, released["reasoning"], released["answer"], released["tool"])

    def flush(self, scan: Scan) -> Scan:
        """Release what is held at the end of a reply, less a last terminator."""
        if scan.held + _END in scan.place.exits:
            return Scan(scan.place)
        if scan.place is self.thought:
            return Scan(scan.place, reasoning=scan.held)
        # A header that was cut short is not an answer; a lone "[" might be either.
        if scan.place.junction and (scan.phase == "header" or len(scan.held) != 1):
            return Scan(scan.place)
        return Scan(self.body, answer=scan.held) if scan.held else Scan(scan.place)

    def route(self, scan: Scan) -> bytes | None:
        """The bytes that lead from `scan` to the start of the answer; None inside a tool call."""
        place, held = scan.place, scan.held
        if place is self.call:
            return None
        # One held byte of a thought is more likely its text than the start of a marker.
        if not held or (place is self.thought and len(held.strip()) < 2):
            return place.route.lstrip() if scan.gap else place.route
        for usual in (place.route, place.route.lstrip()):
            if usual.startswith(held):
                return usual[len(held) :]
        routes = [
            marker[len(held) :] + target.route
            for marker, target in place.exits.items()
            if marker.startswith(held) and target is not self.call
        ]
        return min(routes, key=len, default=None if place.junction else place.route)

    def _connect(
        self,
        profile: Profile,
        tool_names: Sequence[str],
        bound: bool,
        required: bool,
        in_thought: Sequence[bytes] | None,
    ) -> None:
        between, named = Place("header", junction=True), Place("header", junction=True)
        start = profile.message_start.encode()
        ends = _encoded(profile.reasoning_ends)
        calls = [
            opener.replace("{name}", name) for opener in profile.tool_openers for name in tool_names
        ]
        tools = dict.fromkeys(_encoded(calls), self.call)
        closings = dict.fromkeys(_encoded(profile.closings), self._closed)
        if required and ends:
            self.thought.route = self.thought.route.partition(next(iter(closings)))[0]
            closings = {}
        next_message = {start: named} if start else {}
        # Where messages have headers, a call is one too, and its words are prose anywhere else.
        inline = {} if start else tools
        quoted = inline if start or in_thought is None else dict.fromkeys(in_thought, self.call)
        self.thought.exits = quoted | next_message | dict.fromkeys(ends, between) | closings

        # Junctions are reached with the first part of a long marker already read.
        headers = dict.fromkeys(_encoded(profile.openers), self.thought) | tools | closings
        headers |= {_without(marker, ends, start): to for marker, to in headers.items()}
        named.exits = _spellings(
            {m: to for m, to in headers.items() if not start or start not in m}
        )
        for place in (between, self._first["undecided"], self._first["header"]):
            place.exits = named.exits | _spellings(next_message)
        # A thought that ends at once has no opener before its end.
        self._first["undecided"].exits |= _spellings(dict.fromkeys(ends, between))
        opened = Place("answer", junction=True)
        wrappers = dict.fromkeys(_encoded(profile.answer_openers), opened)
        self._closed.exits = _spellings(
            tools if required else wrappers | ({} if profile.headers else tools)
        )

        between.route = _without(self.thought.route, ends, b"")
        named.route = self._first["header"].route = _without(self.thought.route, ends, start)
        if not bound:
            terminators = _encoded(profile.terminators)
            last = [marker + _END for t in terminators for marker in (t, t.lstrip())]
            resumed = [end + start for end in (b"", *ends, *terminators) if start]
            self.body.exits = (
                inline | dict.fromkeys(last, self.body) | dict.fromkeys(resumed, named)
            )
        for place in (between, named, *self._first.values()) if start else ():
            # llm-jp's tokenizer writes a space between a control token and the word after it.
            spaced = {_TAG_THEN_WORD.sub(b"|> ", m): to for m, to in place.exits.items()}
            place.exits |= {marker: to for marker, to in spaced.items() if to is not self.call}
        for place in (self.thought, self.body):
            place.watch = _watch(place.exits)


def _encoded(markers: Iterable[str]) -> list[bytes]:
    return [marker.encode() for marker in markers]


def _without(text: bytes, ends: Iterable[bytes], start: bytes) -> bytes:
    """`text` less a leading end of the thought, and less the message start after that."""
    for end in ends:
        if text.lstrip().startswith(end.lstrip()):
            text = text.lstrip()[len(end.lstrip()) :]
            break
    return text.lstrip()[len(start) :] if start and text.lstrip().startswith(start) else text


def _spellings(exits: dict[bytes, Place]) -> dict[bytes, Place]:
    """The markers as a junction sees them, where leading whitespace is optional."""
    return {
        spelling: target
        for marker, target in exits.items()
        for spelling in (marker, marker.lstrip())
        if marker.strip()
    }


def _watch(markers: Iterable[bytes]) -> re.Pattern[bytes] | None:
    whole = [re.escape(marker) for marker in markers]
    starts = {re.escape(m[:end]) + rb"\Z" for m in markers for end in range(1, len(m))}
    return re.compile(b"|".join([*whole, *sorted(starts)])) if whole else None


def _first_marker(place: Place, data: bytes) -> tuple[int, bytes | None]:
    """Where free text ends in `data`, and the marker there unless it is unfinished or absent."""
    match = place.watch and place.watch.search(data)
    if not match:
        return len(data), None
    # The marker that ends first wins, as it would if the bytes came one by one.
    found = [(at + len(m), at, m) for m in place.exits if (at := data.find(m)) >= 0]
    return min(found)[1:] if found else (match.start(), None)
