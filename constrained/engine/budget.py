"""Sharing `max_tokens` between the thought and the answer."""

from __future__ import annotations

import math

from ..errors import BudgetError
from ..formats.compile import CompiledFormat
from ..profiles.scanner import Scan
from .setup import Setup

_MARGIN = 2
"""The thought's last token may leave half a marker, which takes more tokens to finish."""
_LONGEST_SENTENCE = 32
"""A thought is cut up to this many tokens early, if a sentence ends there."""


class Budget:
    """The token limits of one reply, under a `cap` that may be None.

    The thought is closed early enough to leave a `reserve` for its closing and an answer.
    """

    def __init__(self, setup: Setup, gap_limit: int | None, cap: int | None):
        settings, format, closes = setup.settings, setup.format, bool(setup.profile.closings)
        self._setup = setup
        self.gap_limit = gap_limit
        """The most whitespace before the answer, in bytes."""
        self.closing = self.route(setup.scanner.start("reasoning")) or b""
        """The markers that lead from an open thought to the answer."""
        self.cap = math.inf if cap is None else cap
        self.must_end = cap is not None and settings.close_answer
        """Whether a guard makes the answer or the calls end within the cap."""
        self.thought = math.inf if settings.think_budget is None else settings.think_budget
        """The most reasoning tokens."""
        self.reserve = -math.inf
        """A thought has to be over once only this many tokens are left."""
        self.answer: int | None = None
        """The tokens of the shortest answer and its end token, if the answer must end in time."""
        if format is not None and cap is not None:
            shortest = self._shortest(format, cap) + 1
            self.answer = shortest if settings.close_answer else None
            if settings.close_thinking and closes:
                closing = self.cost(self.closing) + _MARGIN
                self.reserve = closing + shortest
                if self.thought + self.reserve > cap:
                    share = min(max(min(cap // 2, 256), cap // 4), format.roomy_tokens)
                    self.reserve = closing + max(share, 2 * shortest)
        allowance = max(min(self.thought, self.cap - self.reserve), 0)
        is_cut = allowance < math.inf and closes
        fits = is_cut and 2 * setup.wrap_up[1] <= allowance
        self.wrap_up, self.wrap_up_tokens = setup.wrap_up if fits else (b"", 0)
        """The sentence that ends a cut thought, or none if it would take most of the thought."""
        self.leeway = min(_LONGEST_SENTENCE, allowance // 8) if is_cut else 0
        """How many tokens early a thought is cut, at the end of a sentence."""

    def closing_after(self, scan: Scan, count: int) -> bytes:
        """Return the markers to force so that an open thought ends and the answer can start.

        `scan` is the scanner's state, and `count` the tokens generated so far. If the usual markers
        would leave no room for an answer within the cap, the cheapest form is returned.
        """
        route = self.route(scan)
        if self.cost(route) + (self.answer or 0) > self.cap - count:
            route = min(route, self.closing, self.closing.strip(), key=self.cost)
        return route or b""

    def check(self, start: Scan, ending: bytes | None) -> None:
        """Raise `BudgetError` if no valid answer fits in the cap after `start`.

        If a prefill has begun the answer, `ending` is what completes it.
        """
        if self.answer is None:
            return
        # An answer may always do without a header, but not without the end of its thought.
        route = b"" if start.section.junction else self.route(start)
        need = self.cost(route and route.strip()) + self.answer
        if ending is not None:
            need = self.cost(ending) + 1
        if self.cap < need < math.inf:
            raise BudgetError(
                f"max_tokens={self.cap} is too small: the shortest valid answer takes {need} "
                "tokens, with its markers and end token"
            )

    def route(self, scan: Scan) -> bytes | None:
        """Return the markers that lead from `scan` to the start of the answer, or None if none do.

        Whitespace at their end is left out where the mask would not allow it.
        """
        scanner = self._setup.scanner
        route = scanner.route(scan)
        if not route:
            return route
        after = scanner.feed(scan, route)
        while after.answer.strip():
            # What the model had written was already part of the closing.
            after = scanner.feed(scan, route := route[:-1])
        too_wide = self.gap_limit is not None and after.gap > self.gap_limit
        return route.rstrip() if too_wide or after.answer or after.held else route

    def cost(self, route: bytes | None) -> float:
        """Return how many tokens spell `route`, or infinity if it is None or cannot be spelled."""
        return 0 if route == b"" else len(self._setup.spell(route or b"")) or math.inf

    def _shortest(self, format: CompiledFormat, cap: int) -> int:
        """Return the token count of the shortest valid answer, or an upper bound under a large cap.

        Raises `BudgetError` if the answer must end within the cap and no valid answer is known.
        """
        small = (cap - 256) // 16 if self.thought == math.inf else 0
        if small > 0 and format.bound is not None and (bound := format.bound()) < small:
            return int(bound)
        if format.shortest is None and self._setup.settings.close_answer:
            raise BudgetError(f"no valid answer was found that fits max_tokens={cap}")
        size = len(format.shortest or b"")
        return size if size < small else format.shortest_tokens
