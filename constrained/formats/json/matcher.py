"""The `Matcher` for JSON under a schema."""

from __future__ import annotations

from itertools import islice, takewhile
from os.path import commonprefix

from ...caching import charge
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..matcher import FormatSettings, Matcher, ValueSpan
from ..patterns.numerals import Numeral
from ..schema import Schema
from ..schema.shapes import Array, Object
from .bounds import Bounds
from .costs import EndingCosts
from .digits import Digits
from .endings import Endings
from .escapes import Stretch, is_plain, is_plain_bytes
from .frames import Frame, Syntax
from .guessing import guess
from .masking import Masks
from .spans import json_spans
from .states import (
    AFTER,
    IN_BARE,
    IN_STRING,
    KEY,
    SEPARATOR,
    VALUE,
    InScalar,
    JsonState,
    between,
    is_free,
    walk,
)
from .trie import root

MAX_REPEATED_NESTING = 256
"""Containers that open in a regular pattern are a loop only beyond this depth."""

_MOST_FORCED = 256  # Longer forced text is handed out in pieces.
# The likely ones first, as two that are legal end the search for a forced one.
_BYTES = [bytes([byte]) for byte in sorted(range(256), key=lambda b: chr(b) not in ' ,:"0123\\')]


class JsonFormat:
    """One schema compiled for one vocabulary.

    Replies begin at `start`, and share the states that they reach.
    """

    def __init__(self, schema: Schema, vocabulary: Vocabulary, settings: FormatSettings):
        syntax = Syntax(settings)
        self.vocabulary = vocabulary
        self.digit_caps = settings.max_digits
        self.digits = vocabulary.table(Digits)
        self.safe_digits = min((settings.max_digits or (0,))[:2]) - self.digits.longest
        """The length up to which no token can take a number with no exponent past `max_digits`."""
        self.endings = Endings(syntax, has_unique_items=schema.has_unique_items)
        self.bounds = Bounds(syntax, vocabulary.table(root).openings)
        self.costs = EndingCosts(syntax, self.endings, self.bounds, vocabulary)
        is_private = schema.holds_quote is not None
        self.masks = Masks(syntax, self.endings, self.costs, vocabulary, is_private=is_private)
        self._matchers: dict[JsonState, JsonMatcher] = {}
        self.moves: dict[tuple[int, bytes], JsonMatcher] = {}
        """The cached transitions, by a matcher's id and the bytes.

        One table with plain keys leaves the garbage collector little to do.
        """
        self.start = self.matcher(between(Frame.top(syntax, schema.root), VALUE))

    def matcher(self, state: JsonState) -> JsonMatcher:
        """Return the one matcher of `state`, creating it on first use."""
        known = self._matchers
        return known.get(state) or known.setdefault(state, JsonMatcher(self, state))


class JsonMatcher(Matcher):
    """A JSON state behind the `Matcher` interface, with its mask and forced bytes cached."""

    __slots__ = (
        *("_forced", "_format", "_in_quote", "_is_free", "_mask", "_state"),
        *("complete", "in_layout"),
    )

    def __init__(self, format: JsonFormat, state: JsonState):
        self._format, self._state = format, state
        self._forced: bytes | None = None
        self._mask: Mask | None = None
        is_top, mode = state.frame.parent is None, state.mode
        may_end = is_top and isinstance(state, InScalar) and mode == IN_BARE and state.closed()
        self.complete = bool(may_end) or (is_top and mode == AFTER)
        self._is_free = type(state) is InScalar and state.is_free
        self._in_quote = type(state) is InScalar and state.is_in_quote
        self.in_layout = mode < IN_STRING and not state.frame.syntax.is_fixed

    def after(self, data: bytes) -> JsonMatcher | None:
        """Return the matcher after `data`, or None if it is illegal. Transitions are cached."""
        if self._is_free and is_plain_bytes(data):
            return self
        format, move = self._format, (id(self), data)
        if self._in_quote:
            return self._after_in_quote(data)
        matcher = format.moves.get(move)
        if matcher is None and (state := format.masks.after(self._state, data)) is not None:
            matcher = format.matcher(state)
            if matcher is not self:  # Free text would only fill the table.
                charge(600 + len(getattr(state, "text", "")))
                format.moves[move] = matcher
        return matcher

    def mask(self) -> Mask:
        """Return the tokens that may come next, computing them on first use."""
        if self._mask is None:
            self._mask = self._format.masks.mask(self._state)
        return self._mask

    def ending(self) -> bytes | None:
        """Return the shortest known bytes that complete the JSON text."""
        return self._format.endings.find(self._state)

    def ending_bound(self, room: float) -> float:
        """Return a quick upper bound on the tokens that end the JSON text after any token."""
        return self._format.costs.after_any_token(self._state.frame, room)

    def fitting(self, room: int) -> Mask | None:
        """Return the tokens after which an ending fits in `room` tokens, or None for all."""
        return None if self.has_room(room) else self._format.masks.fitting(self._state, room)

    def capped(self, mask: Mask) -> Mask:
        """Remove from `mask` the tokens that give a number more digits than `max_digits`."""
        state, caps, digits = self._state, self._format.digit_caps, self._format.digits
        if caps is None or state.mode > IN_BARE:
            return mask
        number = ""
        if isinstance(state, InScalar):
            number = next((it.text for _, it in state.described if isinstance(it, Numeral)), "")
        if len(number) <= self._format.safe_digits and "e" not in number and "E" not in number:
            return mask
        capped = digits.capped(mask, number, caps)
        if capped is not mask and (ending := self.ending() or b"")[:1].isdigit():
            # The schema asks for the digits.
            return capped.plus(i for i in self._format.vocabulary.prefixes_of(ending) if i in mask)
        return capped

    def forced(self) -> bytes:
        """Return the bytes that every continuation starts with, such as a required key."""
        if self._forced is None:
            matcher: JsonMatcher | None = self
            forced = b""
            while matcher and len(forced) < _MOST_FORCED and (more := matcher._next_forced()):
                forced, matcher = forced + more, matcher.after(more)
            self._forced = forced
        return self._forced

    def likely(self, head: bytes) -> bytes:
        """Guess the keys and punctuation up to the next value, in the layout of `head`."""
        return guess(self._state, head) if self.in_layout else b""

    def before_scalar(self, data: bytes) -> bytes:
        """Return the start of `data` that writes only keys, punctuation and whitespace."""
        state: JsonState | None = self._state
        for at in range(len(data) if self.after(data) else 0):
            in_string = state is not None and state.mode == IN_STRING
            state = walk(state, data[at : at + 1])
            if in_string or state is None or state.mode in (IN_BARE, IN_STRING):
                return data[:at]
        return data

    def escape(self, repeated: bytes) -> bytes | None:
        """Return the bytes that close the string or container in which the model is looping.

        `repeated` is the looping text, which follows this matcher. The result is None if the schema
        requires or limits that repetition.
        """
        states = [self._state]
        for at in range(len(repeated)):
            states.append(walk(states[-1], repeated[at : at + 1]) or states[-1])
        now, depth = states[-1], min(state.frame.depth for state in states)
        matcher = self._format.matcher(now)
        if isinstance(now, InScalar) and all(state.mode == now.mode > IN_BARE for state in states):
            return matcher._ending_until(None) if _is_endless_string(now, len(repeated)) else None
        frame = next(level for level in now.frame.outward() if level.depth == depth)
        commas = sum(
            byte == 0x2C and state.frame.depth == depth and state.mode in (KEY, VALUE, SEPARATOR)
            for byte, state in zip(repeated, states[1:], strict=True)
        )
        is_free = commas >= 2 and any(
            _is_endless(it.shape, frame.count) for it in frame.alternatives
        )
        is_deep = now.frame.depth > MAX_REPEATED_NESTING
        return matcher._ending_until(depth) if is_free or is_deep else None

    def value_spans(self, text: bytes) -> list[ValueSpan]:
        """Return the pointer and the place of each scalar in `text`."""
        return json_spans(text)

    def _after_in_quote(self, data: bytes) -> JsonMatcher | None:
        """Return the matcher after `data` inside a string that is copied from the source, or None
        if `data` is illegal.

        The transition is not cached, as the states inside a quote seldom recur.
        """
        format, state = self._format, self._state
        if type(state) is InScalar and is_plain_bytes(data):
            inside = state.extended(Stretch(data.decode()))
            return None if inside is None else JsonMatcher(format, inside)
        moved = format.masks.after(state, data)
        return None if moved is None else format.matcher(moved)

    def _next_forced(self) -> bytes:
        """Return the next few bytes that every continuation starts with, or none if
        there is a choice.
        """
        state = self._state
        if self.complete:
            return b""
        if isinstance(state, InScalar) and state.mode > IN_BARE:
            if state.pending or any(is_free(it) and it.most for _, it in state.described):
                return b""
            if not state.described:
                texts = (it for _, names, chosen in state.listed for it in names.among(chosen))
                shared = commonprefix(list(texts))[len(state.text) :]  # noqa: RUF071
                plain = "".join(takewhile(is_plain, shared))
                if plain:
                    return plain.encode()
        legal = list(islice((byte for byte in _BYTES if self.after(byte)), 2))
        return legal[0] if len(legal) == 1 else b""

    def _ending_until(self, depth: int | None) -> bytes | None:
        """Return the start of the ending that closes the container at `depth`, or the open string
        if that is None.
        """
        ending, state = self.ending() or b"", walk(self._state, b"")
        for end in range(1, len(ending) + 1):
            state = walk(state, ending[end - 1 : end])
            if state and (state.mode < IN_BARE if depth is None else state.frame.depth < depth):
                return ending[:end]
        return ending or None


def _is_endless_string(state: InScalar, span: int) -> bool:
    """Tell whether the open string could repeat itself without limit, and could also end in fewer
    than `span` characters.
    """
    return any(
        not isinstance(it, Numeral) and it.may_loop and len(it.ending or "") < span
        for _, it in state.described
    )


def _is_endless(shape: Array | Object | None, count: int) -> bool:
    """Tell whether a container with `count` members neither needs more of them nor
    limits their number.
    """
    if isinstance(shape, Array):
        open_ended = shape.max_items is None and bool(shape.items.shapes)
        return open_ended and count >= max(shape.min_items, len(shape.prefix))
    if shape is None or shape.max_properties is not None:
        return False
    return bool(shape.extras) and count >= shape.min_properties
