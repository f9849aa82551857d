"""The matcher for JSON: llguidance's masks, with our guards and endings on top."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from functools import partial
from itertools import chain, islice

from ...masks import Mask, as_ids
from ..schema.shapes import Array, Object
from ..schema.strings import String
from .digits import DigitCap
from .hazards import Risk, risk
from .position import CONTINUATION_BYTES, IN_KEY, IN_SCALAR, IN_STRING, Frame, Position, encode
from .rules import Rules
from .sieve import Sieve, known_to_fit

MAX_REPEATED_NESTING = 256
"""Containers that open in a regular pattern are a loop only beyond this depth."""

_ESCAPE_ENDINGS = b'"\\n0u123456789dcabefDCABEFtr/'


class JsonMatcher:
    """A `Matcher` that keeps a `Position` in step with the grammar."""

    def __init__(self, rules: Rules, digits: DigitCap | None):
        self._rules = rules
        self._digits = digits
        self._grammar = rules.grammar.cursor()
        self._positions = [rules.walker.start()]
        self._offsets = [0]
        self._mask: Mask | None = None

    def push(self, data: bytes, token: int | None = None) -> bool:
        if token is not None and self._mask is not None and token in self._mask:
            self._grammar.push_allowed(token)
        elif not self._grammar.push(data):
            return False
        position = self._rules.walker.advance(self._positions[-1], data)
        if position is None:
            self._grammar.pop(1)
            return False
        self._positions.append(position)
        self._offsets.append(self._offsets[-1] + len(data))
        self._mask = None
        return True

    def pop(self, count: int) -> None:
        if count:
            self._grammar.pop(count)
            del self._positions[-count:], self._offsets[-count:]
            self._mask = None

    def accepts(self, data: bytes) -> bool:
        walk = self._rules.walker.advance
        return self._grammar.accepts(data) and walk(self._positions[-1], data) is not None

    def complete(self) -> bool:
        return self._positions[-1].frame.parent is None and self._grammar.complete()

    def mask(self) -> Mask:
        if self._mask is None:
            self._mask = self._guarded(self._grammar_mask())
        return self._mask

    def forced(self) -> bytes:
        return self._grammar.forced()

    def in_layout(self) -> bool:
        """Whether whitespace here would be no part of a value."""
        return self._positions[-1].mode < IN_STRING

    def before_scalar(self, data: bytes) -> bytes:
        """The start of `data` that writes no part of a scalar: keys, punctuation and layout."""
        position: Position | None = self._positions[-1]
        for at in range(len(data) if self.accepts(data) else 0):
            in_string = position is not None and position.mode == IN_STRING
            position = position and self._rules.walker.advance(position, data[at : at + 1])
            if in_string or position is None or position.mode in (IN_SCALAR, IN_STRING):
                return data[:at]
        return data

    def ending(self) -> bytes | None:
        ending = self._ending_after(b"")
        return ending if ending is not None and self._grammar.accepts(ending) else None

    def fitting(self, room: int) -> Mask | None:
        rules, position = self._rules, self._positions[-1]
        if rules.vocabulary.spells_every_byte and rules.reach.within(position.frame, room):
            return None
        mask = self.mask()
        if known_to_fit(position, mask, room):
            return None
        fitting = Sieve(rules, position, self._ending_after, room).sift(mask)
        return None if fitting is mask else fitting

    def within_digit_cap(self, mask: Mask) -> Mask:
        """`mask` less the tokens that would make a number too long, unless the schema needs it."""
        excess = self._digits.excess(self._positions[-1]) if self._digits else None
        if excess is None:
            return mask
        capped = self._rules.tokens.without(mask, excess)
        if capped is not mask and (ending := self.ending() or b"")[:1].isdigit():
            return capped.plus(i for i in self._rules.vocabulary.prefixes_of(ending) if i in mask)
        return capped

    def escape(self, span: int) -> bytes | None:
        now = self._positions[-1]
        then = self._positions[bisect_left(self._offsets, self._offsets[-1] - span)]
        if now.mode >= IN_STRING and now.frame is then.frame:
            looping = self._is_endless_string(now, span)
            return self._ending_until(now.frame, string_only=True) if looping else None
        # A frame's parent stays the same object for as long as its container is open.
        earlier = {frame.parent: frame for frame in then.frame.outward()}
        frame = next(frame for frame in now.frame.outward() if frame.parent in earlier)
        repeats_members = frame.count - earlier[frame.parent].count >= 2
        if repeats_members and any(_is_endless(option.shape, frame) for option in frame.options):
            return self._ending_until(frame)
        return self._ending_until(frame) if now.frame.depth > MAX_REPEATED_NESTING else None

    def _grammar_mask(self) -> Mask:
        return self._rules.recall.mask(self._positions[-1], self._grammar)

    def _guarded(self, mask: Mask) -> Mask:
        rules, position = self._rules, self._positions[-1]
        frame, mode = position.frame, position.mode
        if frame.guarded:
            mask = self._without_dead_ends(mask, position)
        counted = rules.looks_ahead or bool(rules.patterned_keys)
        suspects = rules.tokens.tangled(mask, mode >= IN_STRING, counted)
        if mode == IN_KEY:
            suspects += self._closing_a_used_string(position, mask)
            if rules.patterned_keys:
                mask = self._without_disguises(mask, position)
        elif mode == IN_STRING and frame.seen.recent and not (frame.is_object or frame.guarded):
            suspects += self._closing_a_used_string(position, mask)
        if not suspects:
            return mask
        return rules.tokens.without(mask, as_ids(filter(self._is_dead, suspects)))

    def _without_dead_ends(self, mask: Mask, position: Position) -> Mask:
        rules, frame, mode = self._rules, position.frame, position.mode
        danger = risk(frame)
        if danger is Risk.ANY:
            return Sieve(rules, position, partial(self._ending_after, whole=False), None).sift(mask)
        closings = rules.tokens.closings(mask, mode >= IN_STRING)
        if danger is Risk.REPEAT or mode == IN_KEY or len(frame.options) > 1:
            return rules.tokens.without(mask, as_ids(filter(self._is_dead, closings)))
        verdicts = rules.endings.memo(frame).setdefault(("closings", mode, position.gap), {})
        for token, text in closings.items():
            if text not in verdicts:
                verdicts[text] = self._is_dead(token)
        return rules.tokens.without(mask, as_ids(i for i in closings if verdicts[closings[i]]))

    def _without_disguises(self, mask: Mask, position: Position) -> Mask:
        """The grammar matches a pattern against a key as spelled, which an escape would dodge."""
        tokens = self._rules.tokens
        if self._rules.patterned_keys.isdisjoint(option.shape for option in position.frame.options):
            return mask
        return tokens.without(mask, tokens.disguise_ends if position.escaped else tokens.disguises)

    def _is_dead(self, token: int) -> bool:
        data = self._rules.vocabulary.tokens[token]
        after = self._rules.walker.advance(self._positions[-1], data)
        if after is None or risk(after.frame) < Risk.ANY:
            return after is None
        return self._ending_after(data, whole=False) is None

    def _closing_a_used_string(self, position: Position, mask: Mask) -> list[int]:
        """The tokens that might end a key or item as one that is taken, or a disguised name."""
        tokens, frame = self._rules.tokens, position.frame
        escapes = position.head is not None or b"\\" in position.tail
        if not (escapes or frame.seen.recent):
            return []
        written, pending = position.text()
        if frame.seen.older and not (escapes or pending):
            stems = [stem for stem in tokens.stems if frame.seen.has(written + stem)]
        else:
            taken = chain(frame.seen.each(), *(_declared(frame) if escapes else ()))
            stems = [key[len(written) :] for key in taken if key.startswith(written)]
        if pending and stems:
            closing = tokens.quoted
        else:
            closing = [token for stem in stems for token in tokens.stems.get(stem, ())]
        return mask.among(as_ids(closing)).tolist() if closing else []

    def _ending_after(
        self, data: bytes, start: Position | None = None, *, whole: bool = True
    ) -> bytes | None:
        walk = self._rules.walker.advance
        position, rest = walk(start or self._positions[-1], data), b""
        while position is not None and (pending := position.pending()):
            # Only the grammar knows which characters the string's patterns allow.
            choices = _ESCAPE_ENDINGS if pending.startswith(b"\\") else CONTINUATION_BYTES
            options = (choices[at : at + 1] for at in range(len(choices)))
            byte = next((b for b in options if self._grammar.accepts(data + rest + b)), None)
            if byte is None:
                return None
            position, rest = walk(position, byte), rest + byte
        ending = position and self._rules.endings.find(position, whole=whole)
        return None if ending is None else rest + ending

    def _ending_until(self, frame: Frame, *, string_only: bool = False) -> bytes | None:
        """The start of the ending, up to where it closes `frame`, or the string open in it."""
        ending = self.ending() or b""
        position: Position | None = self._positions[-1]
        for end in range(1, len(ending) + 1):
            position = position and self._rules.walker.advance(position, ending[end - 1 : end])
            if position and (
                position.mode < IN_SCALAR if string_only else position.frame.depth < frame.depth
            ):
                return ending[:end]
        return ending or None

    def _is_endless_string(self, position: Position, span: int) -> bool:
        """Whether the schema neither asks for more of this string nor sets it a limit."""
        text, options = position.text()[0], position.frame.options
        shapes: list[object] = [shape for option in options for shape in option.value.shapes]
        if position.mode == IN_KEY:
            objects = (option.shape for option in options if isinstance(option.shape, Object))
            shapes = [names for shape in objects for names, _ in shape.extras]
        for shape in shapes:
            if isinstance(shape, String) and shape.max_length is None:
                rests = islice(shape.completions(text), 1)
                nearly_done = any(len(encode(rest)) < span for rest in rests)
                if nearly_done and len(text) >= shape.min_length and not shape.is_finite:
                    return True
        return False


def _declared(frame: Frame) -> list[Iterable[str]]:
    return [shape.properties for shape, _, _ in frame.options if isinstance(shape, Object)]


def _is_endless(shape: Array | Object | None, frame: Frame) -> bool:
    """Whether the schema neither asks for more members nor limits their number."""
    if isinstance(shape, Array):
        open_ended = shape.max_items is None and bool(shape.items.shapes)
        return open_ended and frame.count >= max(shape.min_items, len(shape.prefix))
    return (
        shape is not None
        and shape.max_properties is None
        and bool(shape.extras)
        and frame.count >= shape.min_properties
    )
