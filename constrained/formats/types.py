"""The formats that are not JSON."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from ..errors import FormatError

MAX_OPTIONS = 50_000
MAX_CHOICE = 1_000_000


@dataclass(frozen=True, init=False)
class Regex:
    """An answer that `re.fullmatch(pattern, answer)` accepts."""

    pattern: str

    def __init__(self, pattern: str | re.Pattern[str]):
        if isinstance(pattern, re.Pattern) and isinstance(pattern.pattern, str):
            pattern = _with_inline_flags(pattern)
        pattern = _text(pattern, "a Regex pattern")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", FutureWarning)
                re.compile(pattern)
        except (re.error, ValueError, OverflowError, RecursionError) as error:
            raise FormatError(f"the Regex pattern is malformed: {error}") from None
        object.__setattr__(self, "pattern", pattern)


@dataclass(frozen=True, init=False)
class Choice:
    """An answer that is exactly one of `options`, which are plain text."""

    options: tuple[str, ...]

    def __init__(self, options: Iterable[str]):
        if isinstance(options, str | bytes) or not isinstance(options, Iterable):
            raise FormatError('Choice takes a list of strings, as in Choice(["yes", "no"])')
        given = list(islice(options, MAX_OPTIONS + 1))
        if len(given) > MAX_OPTIONS:
            raise FormatError(f"a Choice may have at most {MAX_OPTIONS:,} options")
        distinct = tuple(dict.fromkeys(_text(option, "a Choice option") for option in given))
        if sum(map(len, distinct)) > MAX_CHOICE:
            raise FormatError(f"a Choice may have at most {MAX_CHOICE:,} characters in all")
        if not distinct:
            raise FormatError("Choice needs at least one option")
        object.__setattr__(self, "options", distinct)


@dataclass(frozen=True)
class Grammar:
    """An answer in a context-free grammar: Lark from `start`, or GBNF from `root`."""

    text: str

    def __post_init__(self) -> None:
        text = _text(self.text, "a Grammar").removeprefix("\ufeff").replace("\r\n", "\n")
        if not text.strip():
            raise FormatError("the Grammar is empty")
        object.__setattr__(self, "text", text)


def _text(value: object, what: str) -> str:
    if not isinstance(value, str):
        raise FormatError(f"{what} must be a string, not {type(value).__name__}")
    try:
        # The round trip also turns a member of a string enum into its value.
        return value.encode().decode()
    except UnicodeEncodeError:
        raise FormatError(f"{what} holds a lone surrogate, which no answer can spell") from None


def _with_inline_flags(compiled: re.Pattern[str]) -> str:
    letters = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.X}
    flags = "".join(letter for letter, flag in letters.items() if compiled.flags & flag)
    return f"(?{flags}){compiled.pattern}" if flags else compiled.pattern
