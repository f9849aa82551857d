"""The masks that hold before the answer: in the thought, and where a marker may start."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..caching import Cache
from ..formats.calls.masking import CallMasks
from ..formats.calls.reading import Reader
from ..formats.matcher import Matcher
from ..masks import Flags, Ids, Mask, as_ids
from ..profiles.scanner import WHITESPACE, Place, Scan
from ..vocabulary import Vocabulary
from .budget import Budget
from .request import Request

_MOST_TRIED = 2048


class _Spacing:
    """The tokens that start with whitespace. Get it with `vocabulary.table(_Spacing)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._vocabulary = vocabulary
        self.first_bytes = np.array([data[0] if data else 0 for data in vocabulary.tokens])
        self._by_blank: Cache[bytes, _Led] = Cache(16)
        self._containing: Cache[bytes, list[int]] = Cache(1024)

    def led(self, blank: bytes) -> _Led:
        return self._by_blank.fetch(blank, lambda: _Led(self._vocabulary, blank))

    def containing(self, marker: bytes) -> list[int]:
        tokens = self._vocabulary.tokens
        return self._containing.fetch(
            marker, lambda: [token for token, data in enumerate(tokens) if marker in data]
        )


class _Led:
    """The tokens that start with bytes of `blank`, and how wide that start is.

    A `stem` is the longest token that begins the rest, and `whole` says that it is all of it.
    """

    def __init__(self, vocabulary: Vocabulary, blank: bytes):
        rows = []
        for token, data in enumerate(vocabulary.tokens):
            rest = data.lstrip(blank)
            if len(rest) < len(data) and token not in vocabulary.special_ids:
                starts = vocabulary.ids_of(rest) or vocabulary.prefixes_of(rest)
                stem = next((i for i in starts[::-1] if i not in vocabulary.special_ids), -1)
                whole = stem >= 0 and vocabulary.tokens[stem] == rest
                rows.append((rest[0] if rest else -1, token, len(data) - len(rest), stem, whole))
        table = np.array(sorted(rows), dtype=np.intp).reshape(-1, 5).T.copy()
        firsts, self.ids, self.widths, self.stems, wholes = table
        self.whole = wholes.astype(np.bool_)
        self.partial = self.ids[~self.whole & (firsts >= 0)]
        self._bounds = firsts.searchsorted(np.arange(-1, 257)).tolist()

    def before(self, byte: int) -> slice:
        """The rows where `byte` follows the whitespace; -1 for nothing."""
        return slice(self._bounds[byte + 1], self._bounds[byte + 2])


def _masks_by_opening(vocabulary: Vocabulary) -> Cache[Hashable, Any]:
    return Cache(256)


def _completing(vocabulary: Vocabulary, scan: Scan, markers: Iterable[bytes]) -> Iterator[int]:
    """The tokens that finish one of `markers`."""
    for marker in markers:
        yield from vocabulary.table(_Spacing).containing(marker)
        for start in range(len(scan.held)):
            if marker.startswith(part := scan.held[start:]):
                yield from vocabulary.starting_with(marker[len(part) :])


class CallGate:
    """Lets a call begin only where it is allowed, and can end valid and in time."""

    def __init__(self, request: Request, reader: Reader):
        assert request.calls is not None
        self._request, self._calls, self._reader = request, request.calls, reader
        self.masks = CallMasks(request.vocabulary, reader)

    def allows(self, text: bytes, left: float) -> bool:
        """Whether a call may start with `text`, with `left` tokens to go after that."""
        if self._calls.choice == "none":
            return False
        if not self._calls.binds(text):
            return True
        return self.masks.fits(self._reader.advance(self._calls.start, text), left)

    def refused(self, scan: Scan, left: float) -> list[int]:
        """The tokens that would begin a call that is not allowed."""
        scanner, vocabulary = self._request.scanner, self._request.vocabulary
        openers = (marker for marker, place in scan.place.exits.items() if place is scanner.call)
        return [
            token
            for token in sorted(set(_completing(vocabulary, scan, openers)) - vocabulary.eos_ids)
            if (text := scanner.feed(scan, vocabulary.tokens[token]).tool)
            and not self.allows(text, left - 1)
        ]


class MarkerMasks:
    """For a generation that has a format. Masks are cached, except near the cap."""

    def __init__(
        self,
        request: Request,
        matcher: Matcher,
        budget: Budget,
        gap_limit: int | None,
        calls: CallGate | None,
    ):
        self._calls = calls
        assert request.format is not None
        self._request = request
        self._vocabulary = request.vocabulary
        self._scanner = request.scanner
        self._own = self._shared = request.format.derived
        self._opening = request.format.opening
        if self._opening is not None:
            self._shared = request.vocabulary.table(_masks_by_opening)
        self._matcher = matcher
        self._budget = budget
        self._limit = math.inf if gap_limit is None else gap_limit
        self._spacing = request.vocabulary.table(_Spacing)
        self._open: dict[bytes, tuple[Mask, bool]] = {}

    def thought(self, scan: Scan, left: float) -> Mask:
        """Anything but a closing that runs on into a wrong answer, or an unwanted end or call."""
        known = self._open.get(scan.held)
        if known is None:
            closes = self._request.settings.close_thinking
            key = self._opening, scan.place, scan.held, self._limit, closes
            known = self._open[scan.held] = self._shared.fetch(key, lambda: self._thought(scan))
        mask, leads_on = known
        return self._thought(scan, left)[0] if leads_on and self._budget.answer else mask

    def junction(self, scan: Scan, marked: bool) -> Mask:
        """Whitespace, a marker, or the start of an answer."""
        # Held bytes and a token together may reach past the format's opening.
        masks = self._own if scan.held else self._shared
        key = self._opening, scan.place, scan.held, marked, self._limit, scan.gap
        mask: Mask = masks.fetch(key, lambda: self._junction(scan, marked, math.inf))
        return mask

    def fitting_junction(self, scan: Scan, marked: bool, left: float) -> Mask | None:
        """The part of `junction()` that leaves room for an answer; None if that is all of it."""
        assert self._budget.answer is not None
        detour = max(map(len, scan.place.exits), default=0) + len(self._scanner.thought.route)
        call = len(self._request.calls.shortest[-1]) if self._request.calls else 0
        if left > max(self._budget.answer, call) + 2 * detour + 1:
            with self._after(scan.held) as viable:
                all_fit = not viable or self._matcher.fitting(int(left) - 2) is None
            key = "straddling", scan.place, scan.held, marked, self._limit
            if all_fit and left - 1 > self._own.fetch(key, lambda: self._straddling(scan, marked)):
                return None
        return self._junction(scan, marked, left)

    def _straddling(self, scan: Scan, marked: bool) -> float:
        """The longest ending after a token whose part of the answer is no token by itself.

        The matcher vouches only for tokens, and ` [{"` may reach further than any of those.
        """
        led, tokens = self._spacing.led(self._scanner.blank), self._vocabulary.tokens
        scan = scan._replace(gap=0)
        mask = self.junction(scan, marked)
        crossing = mask.among(led.partial).tolist()
        longest: float = 0
        for token in {*crossing, *self._continuing(scan.place, scan.held)}:
            if token in mask and (start := self._scanner.feed(scan, tokens[token]).answer):
                with self._after(start):
                    ending = self._matcher.ending()
                longest = max(longest, math.inf if ending is None else len(ending))
        return longest

    def _thought(self, scan: Scan, left: float = math.inf) -> tuple[Mask, bool]:
        """The mask, and whether it allows a token that closes the thought and starts the answer."""
        vocabulary, request = self._vocabulary, self._request
        banned = set(vocabulary.eos_ids) if request.settings.close_thinking else set()
        if request.calls is None:
            calls = (vocabulary.ids_of(opener.encode()) for opener in request.profile.tool_openers)
            banned |= vocabulary.special_ids.intersection(i for ids in calls for i in ids)
        leads_on = False
        for token in set(_completing(vocabulary, scan, scan.place.exits)) - vocabulary.eos_ids:
            after = self._scanner.feed(scan, vocabulary.tokens[token])
            if after.place is self._scanner.thought or not (
                after.answer or after.held or after.gap
            ):
                continue
            if self._allows(scan, False, token, left):
                leads_on = True
            else:
                banned.add(token)
        return Mask.banning(len(vocabulary), banned), leads_on

    def _junction(self, scan: Scan, marked: bool, left: float) -> Mask:
        vocabulary = self._vocabulary
        flags = np.zeros(len(vocabulary), dtype=np.bool_)
        starts = as_ids(())
        with self._after(scan.held) as viable:
            if viable and not marked:
                fitting = None if left == math.inf else self._matcher.fitting(int(left) - 2)
                starts = (self._matcher.mask() if fitting is None else fitting).allowed()
                flags[starts] = True
                flags[list(vocabulary.eos_ids)] = self._matcher.complete()
        tried = set(self._continuing(scan.place, scan.held))
        if not scan.held:
            tried.update(self._add_whitespace(flags, starts, scan, left))
        for token in tried:
            flags[token] = self._allows(scan, marked, token, left)
        return Mask.from_flags(flags)

    def _continuing(self, place: Place, held: bytes) -> Iterator[int]:
        """The tokens that go on with a marker at a junction."""
        for marker in place.exits:
            if marker.startswith(held):
                yield from self._vocabulary.prefixes_of(marker[len(held) :])
                yield from self._vocabulary.starting_with(marker[len(held) :])

    def _add_whitespace(self, flags: Flags, starts: Ids, scan: Scan, left: float) -> list[int]:
        """Flag the tokens that start with whitespace. Returns those that have to be tried."""
        led, width = self._spacing.led(self._scanner.blank), self._limit - scan.gap
        blank = led.before(-1)
        if self._fits(scan._replace(gap=1), left - 1):
            flags[led.ids[blank][led.widths[blank] <= width]] = True
        tried: list[int] = []
        markers = {marker.lstrip(WHITESPACE)[0] for marker in scan.place.exits}
        for byte in markers:
            tried += led.ids[led.before(byte)].tolist()
        unknown: list[int] = []
        for byte in set(self._spacing.first_bytes[starts].tolist()) - markers:
            rows = led.before(byte)
            ids, stems, whole = led.ids[rows], led.stems[rows], led.whole[rows]
            # Most are some token with a space before it, and share that token's fate.
            hopeful = (led.widths[rows] <= width) & (flags[stems] | (stems < 0))
            flags[ids] = hopeful & whole
            unknown += ids[hopeful & ~whole].tolist()
        return tried + sorted(unknown)[:_MOST_TRIED]

    def _allows(self, scan: Scan, marked: bool, token: int, left: float) -> bool:
        data = self._vocabulary.tokens[token]
        after = self._scanner.feed(scan, data)
        special = token in self._vocabulary.special_ids
        # A marker's own leading space is not held against the limit.
        if after.gap > self._limit + bool(after.held and (scan.held or data.startswith(b" "))):
            return False
        if after.answer:
            return not (special or marked) and self._answer_fits(after.answer, left - 1)
        if self._fits(after, left - 1):
            return True
        may_be_answer = after.place.junction and not (special or marked)
        return may_be_answer and self._answer_fits(after.held, left - 1)

    def _fits(self, scan: Scan, left: float) -> bool:
        """Whether the markers and the shortest answer fit in `left` tokens, or else a call."""
        if left == math.inf:
            return True
        if self._budget.cost(self._budget.route(scan)) + (self._budget.answer or 0) <= left:
            return True
        text = scan.tool or scan.held
        return bool(text) and self._calls is not None and self._calls.allows(text, left)

    def _answer_fits(self, start: bytes, left: float) -> bool:
        if left == math.inf:
            return self._matcher.accepts(start)
        with self._after(start) as viable:
            ending = self._matcher.ending() if viable else None
        ids = None if ending is None else self._vocabulary.spell(ending)
        return ids is not None and len(ids) < left

    @contextmanager
    def _after(self, start: bytes) -> Iterator[bool]:
        """Move the matcher past `start` for a moment, if an answer can start so."""
        moved = bool(start) and self._matcher.push(start)
        try:
            yield moved or not start
        finally:
            self._matcher.pop(moved)
