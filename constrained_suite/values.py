"""Taking values out of an answer in which anything may be missing or of the wrong type."""

from __future__ import annotations

from typing import Any

# Beyond any coordinate or price, and small enough that no product of them overflows.
_LARGEST = 1e12


def member(value: Any, *path: str) -> Any:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def items(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def number(value: Any) -> float | None:
    usable = isinstance(value, int | float) and not isinstance(value, bool)
    return float(value) if usable and abs(value) <= _LARGEST else None


def numbers(value: Any, count: int) -> list[float] | None:
    """Exactly `count` numbers, or None."""
    found = [n for n in map(number, items(value)) if n is not None]
    return found if len(found) == len(items(value)) == count else None


def near(value: Any, truth: float, tolerance: float = 0.0) -> bool:
    found = number(value)
    return found is not None and abs(found - truth) <= tolerance


def word(value: Any) -> str:
    """A string as it is compared, which ignores case and spacing. Empty for any other type."""
    return " ".join(value.split()).casefold() if isinstance(value, str) else ""
