"""Sets of fixed texts of which one must be written: an object's declared keys, or an
enum's values.
"""

from __future__ import annotations

import json
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from ...caching import cached, charge
from ..schema.shapes import Literals, Object
from ..schema.strings import ANY_TEXT


class Names:
    """A list of fixed texts, such as an object's declared keys or an enum's values.

    A subset of it is an integer, with one bit for each text in the order given.
    """

    __slots__ = ("_sorted", "_starting", "bits", "every", "lasts", "memo", "texts")

    def __init__(self, texts: Iterable[str]):
        self.texts = list(dict.fromkeys(texts))
        charge(len(self.texts) * (200 + len(self.texts) // 15))
        self.bits = {text: 1 << at for at, text in enumerate(self.texts)}
        self.every = (1 << len(self.texts)) - 1
        self.lasts = {text[-1:] for text in self.texts}
        self.memo: dict[Any, Any] = {}
        self._sorted = sorted(self.texts)
        self._starting = {"": self.every}

    def matching(self, prefix: str) -> list[str]:
        """Return the texts that start with `prefix`, in sorted order."""
        first = bisect_left(self._sorted, prefix)
        return self._sorted[first : bisect_left(self._sorted, prefix + "\U0010ffff" * 2, first)]

    def starting(self, prefix: str) -> int:
        """Return the bit set of the texts that start with `prefix`."""
        found = self._starting.get(prefix)
        if found is None and (found := sum(map(self.bits.__getitem__, self.matching(prefix)))):
            self._starting[prefix] = found
        return found or 0

    def among(self, chosen: int) -> Iterator[str]:
        """Yield the texts whose bits are set in `chosen`."""
        while chosen:
            lowest = chosen & -chosen
            yield self.texts[lowest.bit_length() - 1]
            chosen ^= lowest


class Keys(Names):
    """An object's declared keys, in the schema's order."""

    __slots__ = ("are_counted", "are_few", "required", "usable")

    def __init__(self, shape: Object):
        super().__init__(shape.properties)
        self.required = sum([self.bits[name] for name in shape.required])
        self.are_counted = shape.min_properties > len(shape.required)
        """Whether `minProperties` asks for more keys than the required ones."""
        self.are_few = any(names.start is not ANY_TEXT for names, _ in shape.extras)
        """Whether a pattern or a length restricts the undeclared keys."""
        self.usable = sum([self.bits[key] for key, it in shape.properties.items() if it.shapes])
        """The bit set of the keys for which some value exists."""


@cached()
def values_of(shape: Literals, quoted: bool) -> Names:
    """Return an enum's strings if `quoted`, or else the spellings of its other values.

    The shortest come first.
    """
    if quoted:
        return Names(sorted((value for value in shape.values if isinstance(value, str)), key=len))
    texts = [json.dumps(value) for value in shape.values if not isinstance(value, str)]
    # JavaScript writes 2.0 as 2, and 1e-07 as 1e-7.
    floats = [value for value in shape.values if isinstance(value, float)]
    texts += [str(int(value)) for value in floats if value.is_integer()]
    texts += [f"{Decimal(repr(value)):f}" for value in floats if not value.is_integer()]
    texts += [repr(value).replace("e-0", "e-") for value in floats]
    return Names(sorted(texts, key=len))
