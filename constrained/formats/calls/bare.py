"""The `Matcher` for a bare string: one between tags or Python's quotes, and not in JSON's.

Its closing delimiter is no part of it, but the next part of the call.
"""

from __future__ import annotations

import json
import math
import string
from collections.abc import Iterator

from ...caching import cached_property
from ...masks import Mask
from ...vocabulary import unions
from ..json.endings import rests_of
from ..json.grouping import group_tokens
from ..json.trie import Branch
from ..matcher import Matcher
from ..quotes.spans import QuoteState
from ..string_state import StringState
from .quoting import Quoting

_LONGEST_ESCAPE = 12


def bare_matcher(
    quoting: Quoting, progress: StringState, pending: bytes = b"", held: bytes = b""
) -> BareMatcher:
    """Return the matcher of a bare string whose characters so far have led to `progress`.

    Equal states get the same object, and so share their masks, except in a quote from the source.
    """
    key = progress, pending, held
    if isinstance(progress, QuoteState):  # A source text stays out of shared caches.
        return BareMatcher(quoting, *key)
    matcher: BareMatcher = quoting.matchers.fetch(key, lambda: BareMatcher(quoting, *key))
    return matcher


class BareMatcher(Matcher):
    """The state inside a bare string, whose characters so far have led to `progress`.

    `pending` holds the bytes of an unfinished character or escape. `held` is the end of the text,
    if that may be the start of the closing delimiter.
    """

    def __init__(self, quoting: Quoting, progress: StringState, pending: bytes, held: bytes):
        self._quoting, self._vocabulary = quoting, quoting.vocabulary
        self._progress, self._pending, self._held = progress, pending, held
        self._in_escape = pending.startswith(b"\\")
        self.complete = self.ending() == b""

    def after(self, data: bytes) -> BareMatcher | None:
        """Return the matcher after `data`, or None if the string cannot go on with it or `data`
        completes the closing delimiter.
        """
        cuts, is_closed = self._quoting.cuts(text := self._pending + self._held + data)
        read = None if is_closed else self._quoting.read(self._pending + data)
        if read is None or (progress := self._progress.after(read[0])) is None:
            return None
        matcher = bare_matcher(self._quoting, progress, read[1], text[cuts[0] :] if cuts else b"")
        return None if matcher.ending() is None else matcher

    def cuts(self, data: bytes) -> Iterator[int]:
        """Yield each offset in `data` at which the string is valid as it stands, and its closing
        delimiter may begin.
        """
        before = self._pending + self._held
        for cut in self._quoting.cuts(before + data)[0]:
            ended = self.after(data[: cut - len(before)]) if cut >= len(before) else None
            if ended and ended.complete:
                yield cut - len(before)

    def as_json(self, written: bytes, *, final: bool = True) -> str:
        """Return the `written` string as JSON. If not `final`, a half escape is left out."""
        text, _ = self._quoting.read(written, final=final) or ("", b"")
        return json.dumps(text, ensure_ascii=False)

    def ending(self) -> bytes | None:
        """Return the shortest bytes that make the string valid, without its closing delimiter, or
        None if there are none.
        """
        return self._ending

    def escape(self, repeated: bytes) -> bytes | None:
        """Return the bytes that finish the string after the model has looped over `repeated`, or
        None if the schema requires or limits that repetition.
        """
        moved = self.after(repeated)
        ending = moved.ending() if moved and moved._progress.may_loop else None
        return ending if ending is not None and len(ending) < len(repeated) else None

    def mask(self) -> Mask:
        """Return the tokens that stay inside the string, as far as the token tables cover them.

        The call's mask adds those that reach the closing delimiter or must be tried one by one.
        """
        return self.inside(b"", math.inf)

    def inside(self, start: bytes, room: float) -> Mask:
        """Return the tokens that begin with the bytes `start` and then stay inside the string.

        `start` is the part of the token that comes before the string. A token is kept only if at
        most `room` more tokens can then make the string valid.
        """
        join, progress = self._vocabulary.table(unions), self._grouped
        if progress is None:
            return join[(), ()]
        plain, odd, staying, _ = self._quoting.tables(start)

        def fits(group: Mask, besides: Mask) -> bool:
            token = group.first(besides)
            data = b"" if token is None else self._vocabulary.tokens[token]
            moved = bare_matcher(self._quoting, progress).after(data[len(start) :])
            return bool(data and moved and self._vocabulary.count(moved.ending() or b"") <= room)

        parts = []
        for scalars, besides in ((plain, odd), (staying, join[(), ()])):
            tokens = group_tokens(scalars, (progress,), False)
            groups = [tokens.inner]
            if room < math.inf:
                groups = [group for group in tokens.alike(self._vocabulary) if fits(group, besides)]
            parts.append(join[tuple(groups), besides])
        return join[tuple(parts), self.barred]

    def closers(self, start: bytes) -> list[Branch]:
        """Return the tokens that begin with the bytes `start`, finish the string validly and reach
        its closing delimiter.

        They come as tries of their bytes from the delimiter on, which the caller still has to
        check.
        """
        if (progress := self._grouped) is None:
            return []
        tokens = group_tokens(self._quoting.tables(start).closing, (progress,), False)
        return [branch for _, branch in tokens.closing]

    @cached_property
    def barred(self) -> tuple[int, ...]:
        """The tokens that must be removed from a precomputed mask here, because they would complete
        a half-written closing delimiter or change the meaning of a begun escape.
        """
        closing, held = self._quoting.closing, self._held
        rests = [
            closing[size:] for size in range(1, len(held) + 1) if held.endswith(closing[:size])
        ]
        rests += [closing, b"\\"] * self._in_escape
        return tuple(token for rest in rests for token in self._vocabulary.starting_with(rest))

    @cached_property
    def ungrouped(self) -> list[int]:
        """The tokens that no precomputed mask covers here, so that each has to be tried by itself.

        They are the control tokens that may begin the closing delimiter, and the tokens that start
        an escape or continue an unfinished escape or character.
        """
        vocabulary, found = self._vocabulary, list(self._quoting.controls)
        if self._in_escape:
            found += (i for byte in range(256) for i in vocabulary.ids_of(bytes([byte])))
            found += self.barred
        elif self._pending:
            found += (
                i for byte in range(128, 192) for i in vocabulary.starting_with(bytes([byte]))
            )
        elif self._quoting.escapes:
            found += vocabulary.ids_of(b"\\")
        return found

    @cached_property
    def _grouped(self) -> StringState | None:
        """The string's state by which to look up precomputed groups of tokens, or None if those do
        not apply here.

        They apply between characters, and inside an escape of unrestricted text that is far from
        its length limit.
        """
        progress = self._progress
        is_harmless = self._in_escape and progress.is_free and progress.is_whole
        is_harmless &= progress.most > self._vocabulary.longest + _LONGEST_ESCAPE
        return progress if is_harmless or not self._pending else None

    @cached_property
    def _ending(self) -> bytes | None:
        """The fewest bytes that finish any pending character, and then make the string valid."""
        progress, pending = self._progress, self._pending
        if pending.endswith(b"\\"):
            moves = ((byte, self.after(byte)) for byte in (b"\\", b"'", b"n", b"t", b"r"))
            return next((byte + (it.ending() or b"") for byte, it in moves if it), None)
        if self._in_escape:
            moved = progress.after(pending.decode())
            text = moved.ending if moved else None
        else:
            text = next(rests_of(progress, pending), None) if pending else progress.ending
        if text and self._quoting.escapes:
            text = text.replace("\\", "\\\\").replace("'", "\\'")
            if self._in_escape and text[0] in string.hexdigits:  # Or it would join the escape.
                text = f"\\x{ord(text[0]):02x}{text[1:]}"
        return None if text is None else text.encode()[0 if self._in_escape else len(pending) :]
