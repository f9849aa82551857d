"""Sharing `max_tokens` between the thought and the answer."""

from __future__ import annotations

import math

from ..errors import BudgetError
from ..formats.compile import CompiledFormat
from ..profiles.scanner import Scan
from .request import Request

_MARGIN = 2
"""The thought's last token may leave half a marker, which takes more tokens to finish."""


class Budget:
    """Raises `BudgetError` if no valid answer fits after `start`."""

    def __init__(self, request: Request, start: Scan, gap_limit: int | None):
        settings, format = request.settings, request.format
        self._request = request
        self._gap_limit = gap_limit
        self.cap = settings.max_tokens or math.inf
        self.thought = math.inf if settings.think_budget is None else settings.think_budget
        """The most reasoning tokens."""
        self.reserve = -math.inf
        """A thought is closed once only this many tokens are left."""
        self.answer: int | None = None
        """The tokens of the shortest answer and its end token, if the answer must end in time."""
        if format is None or settings.max_tokens is None:
            return
        shortest = self._shortest(format, settings.max_tokens) + 1
        if settings.close_answer:
            self.answer = shortest
            # An answer may always do without a header, but not without the end of its thought.
            self._refuse_below(
                shortest + (0 if start.place.junction else self.cost(self.route(start)))
            )
        if settings.close_thinking and request.profile.closings:
            closing = self.cost(self.route(request.scanner.start("reasoning"))) + _MARGIN
            self.reserve = closing + shortest
            if self.thought + self.reserve > self.cap:
                cap = settings.max_tokens
                self.reserve = closing + max(min(cap // 2, 256), cap // 4, 2 * shortest)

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

    def _refuse_below(self, need: float) -> None:
        if self.cap < need < math.inf:
            raise BudgetError(
                f"max_tokens={self.cap} is too small: the shortest valid answer takes {need} "
                "tokens, with its markers and end token"
            )
