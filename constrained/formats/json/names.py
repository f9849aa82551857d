"""What single tokens can tell of an object's declared names."""

from __future__ import annotations

from collections.abc import Hashable
from functools import cached_property

from ..schema.keys import takes_any_key
from ..schema.shapes import Object
from .horizon import Horizon
from .outline import ANY_STRING, Order
from .position import encode
from .tokens import JsonTokens


class Names:
    """`next_name` is always the position of the first declared property that may still come."""

    def __init__(self, shape: Object, order: Order, tokens: JsonTokens, horizon: Horizon):
        self._tokens = tokens
        self._horizon = horizon
        self._order = order
        self._has_extras = bool(shape.extras)
        self._usable = [bool(value.shapes) for value in shape.properties.values()]
        self._spelled = spelled = list(map(encode, order.names))
        self._identity = object()  # The shape itself would keep its schema alive in a shared key.
        self.positions = {name: at for at, name in enumerate(spelled)}
        self.plain = not horizon.crosses_keys and all(k == ANY_STRING for k, _ in shape.extras)
        """False if a key's pattern or its value can matter to the token that starts it."""
        self.any_key = takes_any_key(shape) and all(value.shapes for _, value in shape.extras)
        starts = [(name + b'"')[0] for name in spelled]
        self._unseen = self.plain and horizon.key_starts.isdisjoint(starts)

    def may_close(self, next_name: int) -> bool:
        return self._order.next_required[next_name] == len(self._spelled)

    def is_open(self, next_name: int) -> bool:
        """Whether a key that is not declared may come."""
        return self._has_extras and self.may_close(next_name)

    def is_extra(self, start: bytes, next_name: int) -> bool:
        """Whether a key that starts so is undeclared, and no token could reach the next one."""
        if self._horizon.crosses_keys or not self.is_open(next_name):
            return False
        return not any(name.startswith(start) for name in self._spelled)

    def barred(self, start: bytes, next_name: int) -> list[bytes]:
        """What is left of each name that starts so, and may not come."""
        return [
            name[len(start) :]
            for at, name in enumerate(self._spelled)
            if name.startswith(start) and not self.may_come(at, next_name)
        ]

    def may_come(self, at: int, next_name: int) -> bool:
        return next_name <= at <= self._order.next_required[next_name] and self._usable[at]

    def before_comma(self, next_name: int) -> Hashable:
        """What a token can see of the next key from before its comma, or the object's brace."""
        if not self._unseen:
            return self._identity, next_name
        return self.is_open(next_name), True in self._usable[next_name:]

    def before_key(self, next_name: int) -> Hashable:
        """What a token can see of the next key from just before its opening quote."""
        if not self._opens_plainly:
            return self._identity, next_name
        if self.is_open(next_name):
            return None
        return frozenset(self._openings[next_name : self._order.next_required[next_name] + 1])

    def rests(self, start: bytes, next_name: int) -> list[bytes]:
        """What is left of each name that may come and is longer than `start`."""
        end = self._order.next_required[next_name] + 1
        return [
            name[len(start) :]
            for at, name in enumerate(self._spelled[next_name:end], next_name)
            if name.startswith(start) and name != start and self._usable[at]
        ]

    @cached_property
    def nearly(self) -> set[bytes]:
        """The starts of names that one token could both finish and close."""
        tokens = self._tokens
        return {
            encode(name[:end])
            for name in self._order.names
            if name[-1:] in tokens.stem_ends
            for end in range(max(len(name) - tokens.longest_stem, 0), len(name))
            if name[end:] in tokens.stems
        }

    @cached_property
    def _opens_plainly(self) -> bool:
        return self.plain and not self._horizon.spans_any(self._spelled)

    @cached_property
    def _openings(self) -> list[bytes | None]:
        named = zip(self._spelled, self._usable, strict=True)
        return [self._horizon.opening(name) if usable else None for name, usable in named]
