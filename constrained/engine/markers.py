"""The masks that hold before the answer: in the thought, and where a marker may start."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from ..caching import Cache
from ..formats.matcher import Matcher
from ..masks import Mask
from ..profiles.scanner import WHITESPACE, Scan, Section
from ..vocabulary import Vocabulary, unions
from .budget import Budget
from .setup import Setup

_MOST_TRIED = 2048


class _Spacing:
    """Get it with `vocabulary.table(_Spacing)`."""

    def __init__(self, vocabulary: Vocabulary):
        self.first_bytes = np.array([data[0] if data else 0 for data in vocabulary.tokens])
        self.nothing = Mask.allowing(len(vocabulary), ())
        self.led = functools.cache(functools.partial(_Led, vocabulary))
        self.straddling: Cache[Hashable, set[bytes]] = Cache(2000)
        self.widened: Cache[Hashable, tuple[Mask, list[int]]] = Cache(2000)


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


def _completing(vocabulary: Vocabulary, scan: Scan, markers: Iterable[bytes]) -> Iterator[int]:
    """The tokens that finish one of `markers`."""
    for marker in markers:
        yield from vocabulary.containing(marker)
        for start in range(len(scan.held)):
            if marker.startswith(part := scan.held[start:]):
                yield from vocabulary.starting_with(marker[len(part) :])


def refused_openers(setup: Setup, scan: Scan, left: float) -> tuple[int, ...]:
    """Return the tokens that would begin a call which is not allowed, or does not fit in `left`."""
    scanner, vocabulary, calls = setup.scanner, setup.vocabulary, setup.calls
    assert calls is not None

    def find(left: float) -> tuple[int, ...]:
        openers = (marker for marker, to in scan.section.exits.items() if to is scanner.call)
        completing = set(_completing(vocabulary, scan, openers)) - vocabulary.eos_ids
        refused, dead = [], tuple[bytes, ...]()
        for data, token in sorted((vocabulary.tokens[token], token) for token in completing):
            if data.startswith(dead):
                refused.append(token)
            elif (text := scanner.feed(scan, data).tool) and not calls.may_begin(text, left - 1):
                refused.append(token)
                dead = (data,) * (left == math.inf)  # Near the cap, a longer one may fit.
        return tuple(sorted(refused))

    def refused_at(left: float) -> tuple[int, ...]:
        key = scan.section, scan.held, left
        refused: tuple[int, ...] = calls.derived.fetch(key, lambda: find(left))
        return refused

    uncapped = refused_at(math.inf)
    # Less room refuses no fewer tokens, so a power of two answers for the many counts above it.
    if left == math.inf or refused_at(1 << int(left).bit_length() - 1) == uncapped:
        return uncapped
    return refused_at(left)


class MarkerMasks:
    """For a reply that has a format, which begins at `start`."""

    def __init__(self, setup: Setup, start: Matcher, budget: Budget):
        assert setup.format is not None
        self._setup, self._start, self._budget, self._calls = setup, start, budget, setup.calls
        self._vocabulary, self._scanner = setup.vocabulary, setup.scanner
        self._known = setup.format.derived
        self._limit = math.inf if budget.gap_limit is None else budget.gap_limit
        self._spacing = setup.vocabulary.table(_Spacing)

    def thought(self, scan: Scan, left: float) -> Mask:
        """Anything but a closing that runs on into a wrong answer, or an unwanted end or call."""
        key = scan.section, scan.held, self._limit, self._setup.settings.close_thinking
        mask: Mask
        mask, leads_on = self._known.get(key) or self._known.put(key, self._thought(scan))
        return self._thought(scan, left)[0] if leads_on and self._budget.answer else mask

    def junction(self, scan: Scan, holds_control: bool) -> Mask:
        """Whitespace, a marker, or the start of an answer."""
        key = scan.section, scan.held, holds_control, self._limit, scan.gap
        mask: Mask = self._known.fetch(key, lambda: self._junction(scan, holds_control, math.inf))
        return mask

    def fitting_junction(self, scan: Scan, holds_control: bool, left: float) -> Mask | None:
        """The part of `junction()` that leaves room for an answer; None if that is all of it."""
        assert self._budget.answer is not None
        detour = max(map(len, scan.section.exits), default=0) + len(self._scanner.thought.route)
        call = len(self._setup.calls.shortest[-1]) if self._setup.calls else 0
        if left > max(self._budget.answer, call) + 2 * detour + 1:
            matcher = self._after(scan.held)
            if matcher is None or matcher.fitting(int(left) - 2) is None:
                # The matcher vouches only for tokens, and ` [{"` may reach further than any.
                starts = self._straddling(scan, holds_control)
                if all(self._answer_fits(start, left - 1) for start in starts):
                    return None
        if self._calls is not None:
            return self._junction(scan, holds_control, left)
        key = (
            scan.section,
            scan.held,
            holds_control,
            self._limit,
            scan.gap,
            left,
            self._budget.answer,
        )
        mask: Mask = self._known.fetch(key, lambda: self._junction(scan, holds_control, left))
        return mask

    def _straddling(self, scan: Scan, holds_control: bool) -> set[bytes]:
        """The starts of an answer that a token writes after whitespace or a marker."""

        def find() -> set[bytes]:
            tokens = self._vocabulary.tokens
            crossing = mask.among(self._spacing.led(self._scanner.blank).partial).tolist()
            crossing += filter(mask.__contains__, self._continuing(scan.section, scan.held))
            return {self._scanner.feed(scan, tokens[token]).answer for token in crossing} - {b""}

        scan = scan._replace(gap=0)
        mask = self.junction(scan, holds_control)
        return self._spacing.straddling.fetch((mask, scan.section, scan.held), find)

    def _thought(self, scan: Scan, left: float = math.inf) -> tuple[Mask, bool]:
        """The mask, and whether it allows a token that closes the thought and starts the answer."""
        vocabulary, setup = self._vocabulary, self._setup
        banned = set(vocabulary.eos_ids) if setup.settings.close_thinking else set()
        if setup.calls is None:
            calls = (vocabulary.ids_of(opener.encode()) for opener in setup.profile.tool_openers)
            banned |= vocabulary.special_ids.intersection(i for ids in calls for i in ids)
        leads_on = False
        for token in set(_completing(vocabulary, scan, scan.section.exits)) - vocabulary.eos_ids:
            after = self._scanner.feed(scan, vocabulary.tokens[token])
            if after.section is not scan.section and (after.answer or after.held or after.gap):
                if self._allows(scan, False, token, left):
                    leads_on = True
                else:
                    banned.add(token)
        return Mask.banning(len(vocabulary), banned), leads_on

    def _junction(self, scan: Scan, holds_control: bool, left: float) -> Mask:
        vocabulary, matcher = self._vocabulary, None if holds_control else self._after(scan.held)
        starts, ends = self._spacing.nothing, list[int]()
        if matcher is not None:
            fitting = None if left == math.inf else matcher.fitting(int(left) - 2)
            starts = fitting or matcher.mask()
            ends += vocabulary.eos_ids if matcher.complete else ()
        tried = set(self._continuing(scan.section, scan.held))
        if not scan.held:
            starts, unsure = self._with_whitespace(starts, scan, left)
            tried.update(unsure)
        allowed = {token for token in tried if self._allows(scan, holds_control, token, left)}
        parts = starts, *ends, *sorted(allowed)
        return vocabulary.table(unions)[parts, tuple(sorted(tried - allowed))]

    def _continuing(self, section: Section, held: bytes) -> Iterator[int]:
        """The tokens that go on with a marker at a junction."""
        for marker in section.exits:
            if marker.startswith(held):
                yield from self._vocabulary.prefixes_of(marker[len(held) :])
                yield from self._vocabulary.starting_with(marker[len(held) :])

    def _with_whitespace(self, starts: Mask, scan: Scan, left: float) -> tuple[Mask, list[int]]:
        """`starts` and the tokens that begin with whitespace. Then those that have to be tried."""
        led, width = self._spacing.led(self._scanner.blank), self._limit - scan.gap
        pads = self._fits(scan._replace(gap=1), left - 1)
        markers = frozenset(marker.lstrip(WHITESPACE)[0] for marker in scan.section.exits)

        def widen() -> tuple[Mask, list[int]]:
            flags, blank = starts.flags(), led.before(-1)
            flags[led.ids[blank][led.widths[blank] <= width]] |= pads
            unknown: list[int] = []
            for byte in set(self._spacing.first_bytes[starts.allowed()].tolist()) - markers:
                rows = led.before(byte)
                ids, stems, whole = led.ids[rows], led.stems[rows], led.whole[rows]
                # Most are some token with a space before it, and share that token's fate.
                hopeful = (led.widths[rows] <= width) & (flags[stems] | (stems < 0))
                flags[ids] = hopeful & whole
                unknown += ids[hopeful & ~whole].tolist()
            marking = (token for byte in markers for token in led.ids[led.before(byte)].tolist())
            return Mask.from_flags(flags), [*marking, *sorted(unknown)[:_MOST_TRIED]]

        return self._spacing.widened.fetch((starts, led, width, pads, markers), widen)

    def _allows(self, scan: Scan, holds_control: bool, token: int, left: float) -> bool:
        data = self._vocabulary.tokens[token]
        after = self._scanner.feed(scan, data)
        special = token in self._vocabulary.special_ids
        # A marker's own leading space is not held against the limit.
        if after.gap > self._limit + bool(after.held and (scan.held or data.startswith(b" "))):
            return False
        if after.answer:
            return not (special or holds_control) and self._answer_fits(after.answer, left - 1)
        if self._fits(after, left - 1):
            return True
        may_be_answer = after.section.junction and not (special or holds_control)
        return may_be_answer and self._answer_fits(after.held, left - 1)

    def _fits(self, scan: Scan, left: float) -> bool:
        """Whether the markers and the shortest answer fit in `left` tokens, or else a call."""
        if left == math.inf:
            return True
        if self._budget.cost(self._budget.route(scan)) + (self._budget.answer or 0) <= left:
            return True
        text = scan.tool or scan.held
        return bool(text) and self._calls is not None and self._calls.may_begin(text, left)

    def _answer_fits(self, start: bytes, left: float) -> bool:
        matcher = self._after(start)
        if matcher is None or left == math.inf or matcher.has_room(left - 1):
            return matcher is not None
        ending = matcher.ending()
        return ending is not None and self._vocabulary.count(ending) < left

    def _after(self, start: bytes) -> Matcher | None:
        return self._start.after(start) if start else self._start
