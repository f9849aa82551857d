"""The masks that hold before a matcher is bound: in the thought, and at a junction.

A junction is a place between two sections, where a marker or the answer has to start.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from ..caching import Cache
from ..formats.calls.format import CallFormat
from ..formats.matcher import Matcher
from ..masks import Mask
from ..profiles.scanner import WHITESPACE, Scan, Section
from ..vocabulary import Vocabulary, unions
from .budget import Budget
from .setup import Setup

_MOST_TRIED = 2048
"""At most so many tokens that start with whitespace are tried one by one at a junction."""


class _JunctionTables:
    """One vocabulary's tables and caches. Get them with `vocabulary.table(_JunctionTables)`."""

    def __init__(self, vocabulary: Vocabulary):
        self.first_bytes = np.array([data[0] if data else 0 for data in vocabulary.tokens])
        self.nothing = Mask.allowing(len(vocabulary), ())
        self.spaced = functools.cache(functools.partial(_SpacedTokens, vocabulary))
        self.straddling: Cache[Hashable, set[bytes]] = Cache(2000)
        self.widened: Cache[Hashable, tuple[Mask, list[int]]] = Cache(2000)


class _SpacedTokens:
    """The tokens that start with whitespace from `blank`, sorted by the first byte after it.

    For each of the `ids`, `widths` has the bytes of that whitespace, `stems` the longest token that
    starts the rest, and `whole` whether that token is all of the rest.
    """

    def __init__(self, vocabulary: Vocabulary, blank: bytes):
        entries = []
        for token, data in enumerate(vocabulary.tokens):
            rest = data.lstrip(blank)
            if len(rest) < len(data) and token not in vocabulary.special_ids:
                starts = vocabulary.ids_of(rest) or vocabulary.prefixes_of(rest)
                stem = next((i for i in starts[::-1] if i not in vocabulary.special_ids), -1)
                whole = stem >= 0 and vocabulary.tokens[stem] == rest
                entries.append((rest[0] if rest else -1, token, len(data) - len(rest), stem, whole))
        table = np.array(sorted(entries), dtype=np.intp).reshape(-1, 5).T.copy()
        firsts, self.ids, self.widths, self.stems, wholes = table
        self.whole = wholes.astype(np.bool_)
        self.partial = self.ids[~self.whole & (firsts >= 0)]
        self._bounds = firsts.searchsorted(np.arange(-1, 257)).tolist()

    def followed_by(self, byte: int) -> slice:
        """Return the slice of `ids` for tokens made of whitespace, then `byte`, then anything.

        A `byte` of -1 selects the tokens that are only whitespace.
        """
        return slice(self._bounds[byte + 1], self._bounds[byte + 2])


def _finishing_marker(
    vocabulary: Vocabulary, scan: Scan, markers: Iterable[bytes]
) -> Iterator[int]:
    """Yield the tokens that hold one of `markers`, or finish one that `scan` has begun."""
    for marker in markers:
        yield from vocabulary.containing(marker)
        for start in range(len(scan.held)):
            if marker.startswith(part := scan.held[start:]):
                yield from vocabulary.starting_with(marker[len(part) :])


class OpenerGate:
    """Lets a call's opener be finished only where that call is allowed, and can end in time."""

    def __init__(self, setup: Setup, calls: CallFormat):
        self._scanner, self._vocabulary, self._calls = setup.scanner, setup.vocabulary, calls
        # The last answer, and the fewest tokens left that it holds for. Most steps ask the same.
        self._last: tuple[Section | None, bytes, float, tuple[int, ...]] = None, b"", 0, ()

    def refused(self, scan: Scan, left: float) -> tuple[int, ...]:
        """Return the tokens that would begin a call which is not allowed or does not fit `left`."""
        section, held, least, uncapped = self._last
        if section is scan.section and held == scan.held and left >= least:
            return uncapped
        # Less room refuses no fewer tokens, so a power of two answers for the counts above it.
        least = left if left == math.inf else 2 ** (int(left).bit_length() - 1)
        uncapped = self._refused_at(scan, math.inf)
        if self._refused_at(scan, least) != uncapped:
            return self._refused_at(scan, left)
        self._last = scan.section, scan.held, least, uncapped
        return uncapped

    def _refused_at(self, scan: Scan, left: float) -> tuple[int, ...]:
        """Return the tokens that would begin a forbidden call, or one longer than `left` tokens.

        Each token that completes a call's opener at `scan` is tried, and the result is cached.
        """
        scanner, vocabulary, calls = self._scanner, self._vocabulary, self._calls

        def find() -> tuple[int, ...]:
            """Try each token that completes a call's opener, and return those that are refused."""
            openers = (marker for marker, to in scan.section.exits.items() if to is scanner.call)
            finishing = set(_finishing_marker(vocabulary, scan, openers)) - vocabulary.eos_ids
            refused, dead = [], tuple[bytes, ...]()
            for data, token in sorted((vocabulary.tokens[token], token) for token in finishing):
                if data.startswith(dead):
                    refused.append(token)
                elif (text := scanner.feed(scan, data).tool) and not calls.may_begin(
                    text, left - 1
                ):
                    refused.append(token)
                    dead = (data,) * (left == math.inf)  # Near the cap, a longer one may fit.
            return tuple(sorted(refused))

        refused: tuple[int, ...] = calls.derived.fetch((scan.section, scan.held, left), find)
        return refused


class MarkerMasks:
    """Builds the masks before the answer of one reply, whose format's first matcher is `start`."""

    def __init__(self, setup: Setup, start: Matcher, budget: Budget):
        assert setup.format is not None
        self._setup, self._start, self._budget, self._calls = setup, start, budget, setup.calls
        self._vocabulary, self._scanner = setup.vocabulary, setup.scanner
        self._known = setup.format.derived
        self._limit = math.inf if budget.gap_limit is None else budget.gap_limit
        self._tables = setup.vocabulary.table(_JunctionTables)

    def thought(self, scan: Scan, left: float) -> Mask:
        """Return the mask inside a thought, with `left` tokens to go.

        It allows all but an end token, a call where there are no tools, and a token that finishes
        the closing and runs on into an invalid answer.
        """
        key = scan.section, scan.held, self._limit, self._setup.settings.close_thinking
        mask: Mask
        mask, leads_on = self._known.get(key) or self._known.put(key, self._thought(scan))
        return self._thought(scan, left)[0] if leads_on and self._budget.answer else mask

    def junction(self, scan: Scan, holds_control: bool) -> Mask:
        """Return the mask at a junction: whitespace, a marker, or the start of a valid answer."""
        key = scan.section, scan.held, holds_control, self._limit, scan.gap
        mask: Mask = self._known.fetch(key, lambda: self._junction(scan, holds_control, math.inf))
        return mask

    def fitting_junction(self, scan: Scan, holds_control: bool, left: float) -> Mask | None:
        """Return the tokens allowed at a junction after which the reply can end in `left` tokens.

        The result is None if the cap is so far off that it removes no token.
        """
        assert self._budget.answer is not None
        detour = max(map(len, scan.section.exits), default=0) + len(self._scanner.thought.route)
        call = len(self._setup.calls.shortest[-1]) if self._setup.calls else 0
        if left > max(self._budget.answer, call) + 2 * detour + 1:
            matcher = self._matcher_after(scan.held)
            if matcher is None or matcher.fitting(int(left) - 2) is None:
                # The matcher vouches only for tokens, and ` [{"` may reach further than any.
                starts = self._straddling_starts(scan, holds_control)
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

    def _straddling_starts(self, scan: Scan, holds_control: bool) -> set[bytes]:
        """Return the first bytes of an answer that can share one token with what precedes them.

        Such a token is allowed at the junction `scan`, and starts with whitespace or a marker.
        """

        def find() -> set[bytes]:
            """Feed each such token to the scanner, and collect the answer's bytes in it."""
            tokens = self._vocabulary.tokens
            crossing = mask.among(self._tables.spaced(self._scanner.blank).partial).tolist()
            crossing += filter(mask.__contains__, self._continuing_marker(scan.section, scan.held))
            return {self._scanner.feed(scan, tokens[token]).answer for token in crossing} - {b""}

        scan = scan._replace(gap=0)
        mask = self.junction(scan, holds_control)
        return self._tables.straddling.fetch((mask, scan.section, scan.held), find)

    def _thought(self, scan: Scan, left: float = math.inf) -> tuple[Mask, bool]:
        """Build a thought's mask, and tell whether a token in it runs on past the closing."""
        vocabulary, setup = self._vocabulary, self._setup
        banned = set(vocabulary.eos_ids) if setup.settings.close_thinking else set()
        if setup.calls is None:
            calls = (vocabulary.ids_of(opener.encode()) for opener in setup.profile.tool_openers)
            banned |= vocabulary.special_ids.intersection(i for ids in calls for i in ids)
        leads_on = False
        for token in (
            set(_finishing_marker(vocabulary, scan, scan.section.exits)) - vocabulary.eos_ids
        ):
            after = self._scanner.feed(scan, vocabulary.tokens[token])
            if after.section is not scan.section and (after.answer or after.held or after.gap):
                if self._allows(scan, False, token, left):
                    leads_on = True
                else:
                    banned.add(token)
        return Mask.banning(len(vocabulary), banned), leads_on

    def _junction(self, scan: Scan, holds_control: bool, left: float) -> Mask:
        """Build a junction's mask, of the tokens after which the reply can end in `left`."""
        vocabulary, matcher = (
            self._vocabulary,
            None if holds_control else self._matcher_after(scan.held),
        )
        starts, ends = self._tables.nothing, list[int]()
        if matcher is not None:
            fitting = None if left == math.inf else matcher.fitting(int(left) - 2)
            starts = fitting or matcher.mask()
            ends += vocabulary.eos_ids if matcher.complete else ()
        tried = set(self._continuing_marker(scan.section, scan.held))
        if not scan.held:
            starts, unsure = self._with_whitespace(starts, scan, left)
            tried.update(unsure)
        allowed = {token for token in tried if self._allows(scan, holds_control, token, left)}
        parts = starts, *ends, *sorted(allowed)
        return vocabulary.table(unions)[parts, tuple(sorted(tried - allowed))]

    def _continuing_marker(self, section: Section, held: bytes) -> Iterator[int]:
        """Yield the tokens that go on from the `held` bytes with a marker of `section`."""
        for marker in section.exits:
            if marker.startswith(held):
                yield from self._vocabulary.prefixes_of(marker[len(held) :])
                yield from self._vocabulary.starting_with(marker[len(held) :])

    def _with_whitespace(self, starts: Mask, scan: Scan, left: float) -> tuple[Mask, list[int]]:
        """Widen `starts`, the mask of an answer's first tokens, to allow leading whitespace.

        It gains tokens of pure whitespace, and those that are whitespace followed by an allowed
        token. Also returns the undecided tokens, which the caller has to try one by one.
        """
        spaced, width = self._tables.spaced(self._scanner.blank), self._limit - scan.gap
        pads = self._markers_fit(scan._replace(gap=1), left - 1)
        markers = frozenset(marker.lstrip(WHITESPACE)[0] for marker in scan.section.exits)

        def widen() -> tuple[Mask, list[int]]:
            """Build the wider mask, and list the tokens that have to be tried one by one."""
            flags, blank = starts.flags(), spaced.followed_by(-1)
            flags[spaced.ids[blank][spaced.widths[blank] <= width]] |= pads
            unknown: list[int] = []
            for byte in set(self._tables.first_bytes[starts.allowed()].tolist()) - markers:
                group = spaced.followed_by(byte)
                ids, stems, whole = spaced.ids[group], spaced.stems[group], spaced.whole[group]
                # Most are some token with a space before it, and share that token's fate.
                hopeful = (spaced.widths[group] <= width) & (flags[stems] | (stems < 0))
                flags[ids] = hopeful & whole
                unknown += ids[hopeful & ~whole].tolist()
            marking = (
                token for byte in markers for token in spaced.ids[spaced.followed_by(byte)].tolist()
            )
            return Mask.from_flags(flags), [*marking, *sorted(unknown)[:_MOST_TRIED]]

        return self._tables.widened.fetch((starts, spaced, width, pads, markers), widen)

    def _allows(self, scan: Scan, holds_control: bool, token: int, left: float) -> bool:
        """Return whether one `token` may come at `scan`, and lets the reply end in `left`."""
        data = self._vocabulary.tokens[token]
        after = self._scanner.feed(scan, data)
        special = token in self._vocabulary.special_ids
        # A marker's own leading space is not held against the limit.
        if after.gap > self._limit + bool(after.held and (scan.held or data.startswith(b" "))):
            return False
        if after.answer:
            return not (special or holds_control) and self._answer_fits(after.answer, left - 1)
        if self._markers_fit(after, left - 1):
            return True
        may_be_answer = after.section.junction and not (special or holds_control)
        return may_be_answer and self._answer_fits(after.held, left - 1)

    def _markers_fit(self, scan: Scan, left: float) -> bool:
        """Return whether the reply can get from `scan` to a valid end within `left` tokens.

        It can if the route to the answer and the shortest answer fit, or a call that has begun
        does.
        """
        if left == math.inf:
            return True
        if self._budget.cost(self._budget.route(scan)) + (self._budget.answer or 0) <= left:
            return True
        text = scan.tool or scan.held
        return bool(text) and self._calls is not None and self._calls.may_begin(text, left)

    def _answer_fits(self, start: bytes, left: float) -> bool:
        """Return whether a valid answer can begin with `start`, and end in `left` more tokens."""
        matcher = self._matcher_after(start)
        if matcher is None or left == math.inf or matcher.has_room(left - 1):
            return matcher is not None
        ending = matcher.ending()
        return ending is not None and self._vocabulary.count(ending) < left

    def _matcher_after(self, start: bytes) -> Matcher | None:
        """Return the matcher after the answer's first bytes, or None if they are not valid."""
        return self._start.after(start) if start else self._start
