"""Sharing `max_tokens` between the thought and the answer."""

from __future__ import annotations

import math

from ..errors import BudgetError
from ..formats.compile import CompiledFormat
from ..profiles.scanner import Scan
from .request import Request

_MARGIN = 2
"""The thought's last token may leave half a marker, which takes more tokens to finish."""
_LONGEST_SENTENCE = 32
"""A thought is cut up to this many tokens early, if a sentence ends there."""


class Budget:
    """The limits of one reply, in tokens. There are none until `limit` sets them."""

    def __init__(self, request: Request, gap_limit: int | None):
        self._request = request
        self._gap_limit = gap_limit
        self.cap: float = math.inf
        self.thought: float = math.inf
        """The most reasoning tokens."""
        self.reserve = -math.inf
        """A thought has to be over once only this many tokens are left."""
        self.answer: int | None = None
        """The tokens of the shortest answer and its end token, if the answer must end in time."""
        self.wrap_up = b""
        """What ends a thought that is cut. Empty where it would take most of that thought."""
        self.wrap_up_tokens: float = 0
        self.leeway: float = 0
        """How many tokens early a thought is cut, at the end of a sentence."""
        self.closing = self.route(request.scanner.start("reasoning")) or b""

    def limit(self, cap: int | None) -> None:
        """Share out `cap`."""
        settings, format = self._request.settings, self._request.format
        self.cap = math.inf if cap is None else cap
        self.thought = math.inf if settings.think_budget is None else settings.think_budget
        if format is not None and cap is not None:
            shortest = self._shortest(format, cap) + 1
            self.answer = shortest if settings.close_answer else None
            if settings.close_thinking and self._request.profile.closings:
                closing = self.cost(self.closing) + _MARGIN
                self.reserve = closing + shortest
                if self.thought + self.reserve > cap:
                    share = min(max(min(cap // 2, 256), cap // 4), format.roomy_tokens)
                    self.reserve = closing + max(share, 2 * shortest)
        allowance = max(min(self.thought, self.cap - self.reserve), 0)
        if allowance < math.inf and self._request.profile.closings:
            text, cost = self._request.wrap_up
            self.wrap_up, self.wrap_up_tokens = (text, cost) if 2 * cost <= allowance else (b"", 0)
            self.leeway = min(_LONGEST_SENTENCE, allowance // 8)

    def check(self, start: Scan, ending: bytes | None) -> None:
        """Raise `BudgetError` if no answer fits after `start`. `ending` completes a begun one."""
        if self.answer is None:
            return
        # An answer may always do without a header, but not without the end of its thought.
        route = b"" if start.place.junction else self.route(start)
        need = self.cost(route and route.strip()) + self.answer
        if ending is not None:
            need = self.cost(ending) + 1
        if self.cap < need < math.inf:
            raise BudgetError(
                f"max_tokens={self.cap} is too small: the shortest valid answer takes {need} "
                "tokens, with its markers and end token"
            )

    def route(self, scan: Scan) -> bytes | None:
        """The bytes from `scan` to the answer, without whitespace that would not be allowed."""
        scanner = self._request.scanner
        route = scanner.route(scan)
        if not route:
            return route
        after = scanner.feed(scan, route)
        while after.answer.strip():
            # What the model had written was already part of the closing.
            after = scanner.feed(scan, route := route[:-1])
        too_wide = self._gap_limit is not None and after.gap > self._gap_limit
        return route.rstrip() if too_wide or after.answer or after.held else route

    def cost(self, route: bytes | None) -> float:
        ids = None if route is None else self._request.vocabulary.spell(route, special=True)
        return math.inf if ids is None else len(ids)

    def _shortest(self, format: CompiledFormat, cap: int) -> int:
        """The tokens of the shortest answer, or a bound where the cap is too far off to matter."""
        small = (cap - 256) // 16 if self.thought == math.inf else 0
        if small > 0 and format.bound is not None and (bound := format.bound()) < small:
            return int(bound)
        if format.shortest is None and self._request.settings.close_answer:
            raise BudgetError(f"no valid answer was found that fits max_tokens={cap}")
        size = len(format.shortest or b"")
        return size if size < small else format.shortest_tokens
