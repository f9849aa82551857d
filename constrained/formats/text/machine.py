"""A format as a state machine over characters, and the same machine over UTF-8 bytes."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ..patterns.characters import Characters, rank

_MAX_MOVES = 100_000
_DEAD = -1


class Machine(Protocol):
    """A deterministic machine over characters, which threads share.

    Its states are hashable, and never None.
    """

    @property
    def start(self) -> Hashable:
        """The state before the first character."""

    @property
    def classes(self) -> list[tuple[Characters, str]]:
        """The classes of characters that act alike, each with its most readable character."""

    @property
    def longest_ending(self) -> float:
        """An upper bound on the characters of any state's ending."""

    def step(self, state: Any, character: str) -> Hashable | None:
        """Return the state after `character`, or None if the format does not allow it."""

    def accepts(self, state: Any) -> bool:
        """Tell whether the text may end in `state`."""

    def ending(self, state: Any) -> str | None:
        """Return a shortest text that completes a match from `state`, or None if none is known.

        After any prefix of that text, the state reached gives the rest of it as its own ending.
        """


@dataclass(frozen=True, eq=False)
class Partial:
    """The first bytes of a UTF-8 character. Beginnings that can go on in the same ways share one.

    The `missing` bytes encode a number. From each of `offsets` on, that number gives a character of
    the class at the same index of `classes`.
    """

    missing: int
    offsets: tuple[int, ...]
    classes: tuple[int, ...]


class Position(NamedTuple):
    """A state of a `ByteMachine`: a state over characters, and the character that is
    begun, if any.
    """

    state: Hashable
    partial: Partial | None = None


class Utf8Usage(NamedTuple):
    """The bytes that a class of characters uses in UTF-8, and the number of states
    inside its characters.
    """

    used: set[int]
    states: int


class ByteMachine:
    """Runs a `Machine` over UTF-8 bytes, since a token may end inside a character."""

    def __init__(self, machine: Machine):
        self.machine = machine
        self.start = Position(machine.start)
        self._fillers = [filler for _, filler in machine.classes]
        # At least the bytes of any ending, which may begin inside a character.
        self.longest_ending = 3 + machine.longest_ending * max(
            (len(f.encode()) for f in self._fillers), default=0
        )
        changes = {
            last + 1: _DEAD for members, _ in machine.classes for _, last in members.ranges()
        }
        for index, (members, _) in enumerate(machine.classes):
            changes.update((first, index) for first, _ in members.ranges())
        changes.setdefault(0, _DEAD)
        offsets, classes = zip(*sorted(changes.items()), strict=True)
        self._all = Partial(4, offsets, classes)
        self._partials: dict[object, Partial] = {}
        self._decoded: dict[tuple[Partial | None, int], Partial | int] = {}
        self._moves: dict[tuple[Position, int], Position | None] = {}

    def accepts(self, position: Position) -> bool:
        """Tell whether the text may end at `position`."""
        return position.partial is None and self.machine.accepts(position.state)

    def step(self, position: Position, byte: int) -> Position | None:
        """Return the position after `byte`, or None if it is illegal. The result is cached."""
        try:
            return self._moves[position, byte]
        except KeyError:
            if len(self._moves) > _MAX_MOVES:
                self._moves = {}
            target = self._moves[position, byte] = self._step(position, byte)
            return target

    def walk(self, position: Position, data: bytes) -> list[Position]:
        """Return the position after each byte of `data`, as far as the bytes are legal."""
        path = []
        for byte in data:
            if (target := self.step(position, byte)) is None:
                break
            path.append(position := target)
        return path

    def ending(self, position: Position) -> bytes | None:
        """Return the shortest bytes that finish the begun character and then the text, or None."""
        state, partial = position
        if partial is None:
            text = self.machine.ending(state)
            return None if text is None else text.encode()
        options = []
        for offset, index in zip(partial.offsets, partial.classes, strict=True):
            target = self._after(state, index)
            if target is not None and (text := self.machine.ending(target)) is not None:
                options.append((len(text), rank(self._fillers[index]), offset, text))
        if not options:
            return None
        *_, offset, text = min(options)
        places = reversed(range(partial.missing))
        return bytes(0x80 | offset >> 6 * place & 0x3F for place in places) + text.encode()

    def spellings(self, index: int) -> Utf8Usage:
        """Return the bytes that UTF-8 uses for the set of characters `machine.classes[index]`.

        The result also counts the states that lie in the middle of those characters.
        """
        used: set[int] = set()
        partials: list[Partial | None] = [None]
        for partial in partials:
            for byte in range(256) if partial is None else range(0x80, 0xC0):
                decoded = self._decode(partial, byte)
                if index in ((decoded,) if isinstance(decoded, int) else decoded.classes):
                    used.add(byte)
                    if isinstance(decoded, Partial) and decoded not in partials:
                        partials.append(decoded)
        return Utf8Usage(used, len(partials) - 1)

    def _step(self, position: Position, byte: int) -> Position | None:
        """Compute the position after `byte`, which may finish a character or leave it begun."""
        state, partial = position
        decoded = self._decode(partial, byte)
        if isinstance(decoded, int):
            target = self._after(state, decoded)
            return None if target is None else Position(target)
        live = any(self._after(state, index) is not None for index in set(decoded.classes))
        return Position(state, decoded) if live else None

    def _after(self, state: Hashable, index: int) -> Hashable | None:
        """Return the state after any character of the set `machine.classes[index]`, or None."""
        return None if index == _DEAD else self.machine.step(state, self._fillers[index])

    def _decode(self, partial: Partial | None, byte: int) -> Partial | int:
        """Add `byte` to `partial`, the bytes read so far of a UTF-8 character, using a cache.

        An unfinished character gives a `Partial`. A finished one gives the index of its set in
        `machine.classes`, or -1 if it is in no set or is not valid UTF-8.
        """
        decoded = self._decoded.get((partial, byte))
        if decoded is None:
            decoded = self._decoded[partial, byte] = self._decode_afresh(partial, byte)
        return decoded

    def _decode_afresh(self, partial: Partial | None, byte: int) -> Partial | int:
        """Add `byte` to `partial`, the bytes read so far of a UTF-8 character, without a cache.

        An unfinished character gives a `Partial`. A finished one gives the index of its set in
        `machine.classes`, or -1 if it is in no set or is not valid UTF-8.
        """
        if partial is not None:
            continues = 0x80 <= byte < 0xC0
            return self._narrow(partial, byte & 0x3F, partial.missing - 1) if continues else _DEAD
        if byte < 0x80:
            return self._narrow(self._all, byte, 0)
        if not 0xC2 <= byte <= 0xF4:
            return _DEAD
        missing = 1 + (byte >= 0xE0) + (byte >= 0xF0)
        # These two leading bytes could also begin a longer spelling of a smaller character.
        overlong = {0xE0: 0x800, 0xF0: 0x10000}.get(byte, 0)
        return self._narrow(self._all, byte & 0x3F >> missing, missing, overlong)

    def _narrow(self, wider: Partial, bits: int, missing: int, skip: int = 0) -> Partial | int:
        """Narrow `wider`, the characters that a UTF-8 prefix may become, by one byte's `bits`.

        `missing` bytes are still to come, and the first `skip` code points are ruled out as
        overlong. With none missing, the result is the index of the character's set in
        `machine.classes`.
        """
        base = bits << 6 * missing
        first = bisect_right(wider.offsets, base + skip) - 1
        if not missing:
            return wider.classes[first]
        stop = bisect_left(wider.offsets, base + (1 << 6 * missing))
        offsets = (skip, *(offset - base for offset in wider.offsets[first + 1 : stop]))
        classes = wider.classes[first:stop]
        if skip:
            offsets, classes = (0, *offsets), (_DEAD, *classes)
        key = (missing, offsets, classes)
        return self._partials.setdefault(key, Partial(*key))
