"""Finds a profile's markers in a reply, and so splits it into thought, answer and tool call.

A reply alternates between *free text*, in which a marker may turn up anywhere, and *junctions*,
at which a marker or the answer must start. The result does not depend on how the bytes are split
into tokens. Generation, streaming and transcript repair all use this one scanner.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..checkpoints import checkpoint

if TYPE_CHECKING:
    from .profile import Profile, StartState

Phase = Literal["reasoning", "undecided", "header", "answer", "tool"]

WHITESPACE = b" \t\r\n"
_END = b"\xff\xff"  # Not UTF-8, so it can stand for the end of the reply.
_TAG_THEN_WORD = re.compile(rb"\|>(?=\w)")


@dataclass(eq=False)
class Section:
    """A state of the scanner. `exits` maps each marker that ends it to the next section."""

    phase: Phase
    junction: bool = False
    """Whether a marker or the answer must start here, as opposed to free text."""
    exits: dict[bytes, Section] = field(default_factory=dict)
    route: bytes = b""
    """The bytes that a model usually writes from this section to reach its answer."""
    watch: re.Pattern[bytes] | None = None
    """The regex that finds an exit in free text, or the start of one at the very end."""


class Scan(NamedTuple):
    """A position in a reply, with the `reasoning`, `answer` and `tool` bytes of the last feed."""

    section: Section
    held: bytes = b""
    """The bytes that are held back, as they may yet turn out to be a marker."""
    gap: int = 0
    """The length of the whitespace run just skipped at a junction."""
    reasoning: bytes = b""
    answer: bytes = b""
    tool: bytes = b""

    @property
    def phase(self) -> Phase:
        """The kind of section that the reply is in, such as `"reasoning"` or `"answer"`."""
        return self.section.phase


class Scanner:
    """A profile's markers as a state machine over bytes. It never changes: a `Scan` is the state.

    Args:
        profile: The markers.
        tool_names: The tools that may be called. With none, tool openers are plain text.
        bound: Whether a format holds the answer. Markers inside such an answer are its data.
        blank: The whitespace that junctions skip. It is less if the format may start with some.
        required: Whether a call must come, in which case no marker leads to an answer's header.
        in_thought: The texts that start a call inside a thought, if not the bare tool openers.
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
        self.thought = Section("reasoning", route=profile.continuation.encode())
        self.body = Section("answer")
        self.call = Section("tool")
        self._closed = Section("answer", junction=True)
        self._first: dict[str, Section] = {
            "reasoning": self.thought,
            "answer": self._closed,
            "undecided": Section("undecided", junction=True),
            "header": Section("header", junction=True),
        }
        self._connect(profile, tool_names, bound, required, in_thought)

    def start(self, state: StartState) -> Scan:
        """Return the position at the start of a reply that begins in `state`."""
        return Scan(self._first[state])

    def feed(self, scan: Scan, data: bytes) -> Scan:
        """Return the scanner's state after the bytes `data` follow `scan`.

        Its `reasoning`, `answer` and `tool` fields hold the new text of each kind. Bytes that may
        be the start of a marker are held back.
        """
        section, gap = scan.section, scan.gap
        data = scan.held + data
        if section is self.thought and not (section.watch and section.watch.search(data)):
            return Scan(section, b"", 0, data)
        if section is self.body and not (section.watch and section.watch.search(data)):
            return Scan(section, b"", gap, b"", data)
        released = {"reasoning": b"", "answer": b"", "tool": b""}
        while True:
            if section.junction:
                text = data.lstrip(self.blank)
                gap, data = gap + len(data) - len(text), text
                marker = min(filter(data.startswith, section.exits), key=len, default=None)
                if marker is None:
                    if not data or any(other.startswith(data) for other in section.exits):
                        break
                    section = self.body
                    continue
                start = 0
            else:
                start, marker = _first_marker(section, data)
                released[section.phase] += data[:start]
                if marker is None:
                    data = data[start:]
                    break
            section, gap = section.exits[marker], 0
            data = data[start if section is self.call else start + len(marker) :]
        return Scan(section, data, gap, released["reasoning"], released["answer"], released["tool"])

    def flush(self, scan: Scan) -> Scan:
        """Release the bytes that are still held when a reply ends, unless they are a terminator."""
        if scan.held + _END in scan.section.exits:
            return Scan(scan.section)
        if scan.section is self.thought:
            return Scan(scan.section, reasoning=scan.held)
        # A header that was cut short is not an answer; a lone "[" might be either.
        if scan.section.junction and (scan.phase == "header" or len(scan.held) != 1):
            return Scan(scan.section)
        return Scan(self.body, answer=scan.held) if scan.held else Scan(scan.section)

    def route(self, scan: Scan) -> bytes | None:
        """Return the bytes that lead from `scan` to the answer, or None if a call has begun."""
        section, held = scan.section, scan.held
        if section is self.call:
            return None
        # One held byte of a thought is more likely its text than the start of a marker.
        if not held or (section is self.thought and len(held.strip()) < 2):
            return section.route.lstrip() if scan.gap else section.route
        for usual in (section.route, section.route.lstrip()):
            if usual.startswith(held):
                return usual[len(held) :]
        routes = [
            marker[len(held) :] + target.route
            for marker, target in section.exits.items()
            if marker.startswith(held) and target is not self.call
        ]
        return min(routes, key=len, default=None if section.junction else section.route)

    def _connect(
        self,
        profile: Profile,
        tool_names: Sequence[str],
        bound: bool,
        required: bool,
        in_thought: Sequence[bytes] | None,
    ) -> None:
        """Build the state machine: record which of the profile's markers lead from each section.

        Each section also gets its route to the answer, or the regex that finds its markers, if
        needed.
        """
        between, named = Section("header", junction=True), Section("header", junction=True)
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
        for section in (between, self._first["undecided"], self._first["header"]):
            section.exits = named.exits | _spellings(next_message)
        # A thought that ends at once has no opener before its end.
        self._first["undecided"].exits |= _spellings(dict.fromkeys(ends, between))
        opened = Section("answer", junction=True)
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
        for section in (between, named, *self._first.values()) if start else ():
            checkpoint()
            # llm-jp's tokenizer writes a space between a control token and the word after it.
            spaced = {_TAG_THEN_WORD.sub(b"|> ", m): to for m, to in section.exits.items()}
            section.exits |= {marker: to for marker, to in spaced.items() if to is not self.call}
        for section in (self.thought, self.body):
            checkpoint()
            section.watch = _watch(section.exits)


def _encoded(markers: Iterable[str]) -> list[bytes]:
    """Return each of `markers` as UTF-8 bytes."""
    return [marker.encode() for marker in markers]


def _without(text: bytes, ends: Iterable[bytes], start: bytes) -> bytes:
    """Strip from the front of `text` one of the markers `ends`, and then the marker `start`.

    `ends` end a thought, and `start` begins the next message. Either may be absent.
    """
    for end in ends:
        if text.lstrip().startswith(end.lstrip()):
            text = text.lstrip()[len(end.lstrip()) :]
            break
    return text.lstrip()[len(start) :] if start and text.lstrip().startswith(start) else text


def _spellings(exits: dict[bytes, Section]) -> dict[bytes, Section]:
    """Return a map from markers to sections that also has each marker without leading whitespace.

    A junction skips such whitespace before it looks for a marker. Blank markers are dropped.
    """
    return {
        spelling: target
        for marker, target in exits.items()
        for spelling in (marker, marker.lstrip())
        if marker.strip()
    }


def _watch(markers: Iterable[bytes]) -> re.Pattern[bytes] | None:
    """Compile a regex that finds any of `markers`, or an unfinished one at the end of the text."""
    whole = [re.escape(marker) for marker in markers]
    starts = {re.escape(m[:end]) + rb"\Z" for m in markers for end in range(1, len(m))}
    return re.compile(b"|".join([*whole, *sorted(starts)])) if whole else None


def _first_marker(section: Section, data: bytes) -> tuple[int, bytes | None]:
    """Return the offset and the bytes of the first marker in `data` that ends `section`.

    The bytes are None if that marker is unfinished. With no marker, the result is the length of
    `data` and None.
    """
    match = section.watch and section.watch.search(data)
    if not match:
        return len(data), None
    # The marker that ends first wins, as it would if the bytes came one by one.
    found = [(at + len(m), at, m) for m in section.exits if (at := data.find(m)) >= 0]
    return min(found)[1:] if found else (match.start(), None)
