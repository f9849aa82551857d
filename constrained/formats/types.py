"""The formats whose answer is plain text instead of JSON: `Regex`, `Choice` and `Grammar`."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice

from ..errors import FormatError

MAX_OPTIONS = 50_000
MAX_CHOICE = 1_000_000


@dataclass(frozen=True, init=False)
class Regex:
    """A format for an answer that `re.fullmatch(pattern, answer)` accepts.

    Args:
        pattern: A regular expression in Python's syntax. A compiled one keeps its flags.

    Raises:
        FormatError: The pattern is malformed, or is not text.

    Examples:
        >>> Regex(re.compile("19[0-9]{2}s?", re.IGNORECASE)).pattern
        '(?i)19[0-9]{2}s?'
    """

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
    """A format for an answer that is exactly one of some strings, with no quotes around it.

    Args:
        options: The strings, or a dict from each string to a description that the model is shown.
            The members of an `Enum` stand for their values.

    Attributes:
        options: The distinct strings, in the order given.
        descriptions: The description of each option, or `""`. Empty if a list was given.

    Raises:
        FormatError: There is no option, one is not a string, or they pass the limit of 50,000
            options or a million characters.

    Examples:
        >>> Choice({"refund": "Wants money back", "other": "Anything else"}).options
        ('refund', 'other')
    """

    options: tuple[str, ...]
    descriptions: tuple[str, ...] = field(default=(), repr=False)

    def __init__(self, options: Iterable[str | Enum] | Mapping[str, str | None]):
        if isinstance(options, str | bytes) or not isinstance(options, Iterable):
            raise FormatError('Choice takes a list of strings, as in Choice(["yes", "no"])')
        given = list(islice(options, MAX_OPTIONS + 1))
        if len(given) > MAX_OPTIONS:
            raise FormatError(f"a Choice may have at most {MAX_OPTIONS:,} options")
        values = (option.value if isinstance(option, Enum) else option for option in given)
        texts = [_text(value, "a Choice option") for value in values]
        distinct, descriptions = tuple(dict.fromkeys(texts)), {}
        if isinstance(options, Mapping):
            notes = ("" if note is None else note for note in options.values())
            described = (_text(note, "a Choice description") for note in notes)
            descriptions = dict(zip(texts, described, strict=True))
        if sum(map(len, [*distinct, *descriptions.values()])) > MAX_CHOICE:
            raise FormatError(f"a Choice may have at most {MAX_CHOICE:,} characters in all")
        if not distinct:
            raise FormatError("Choice needs at least one option")
        object.__setattr__(self, "options", distinct)
        object.__setattr__(self, "descriptions", tuple(descriptions.values()))


@dataclass(frozen=True)
class Grammar:
    """A format for an answer that a context-free grammar accepts.

    Args:
        text: The grammar, in Lark's notation with a `start` rule, or in GBNF with a `root` rule.

    Raises:
        FormatError: The text is empty, or is no string. Its rules are checked on first use.

    Examples:
        >>> sums = Grammar('start: INT ("+" INT)* \\n %import common.INT')
    """

    text: str

    def __post_init__(self) -> None:
        text = _text(self.text, "a Grammar").removeprefix("\ufeff").replace("\r\n", "\n")
        if not text.strip():
            raise FormatError("the Grammar is empty")
        object.__setattr__(self, "text", text)


def _text(value: object, what: str) -> str:
    """Return `value` as a plain string, or raise a `FormatError` that calls it `what`."""
    if not isinstance(value, str):
        raise FormatError(f"{what} must be a string, not {type(value).__name__}")
    try:
        # The round trip also turns a member of a string enum into its value.
        return value.encode().decode()
    except UnicodeEncodeError:
        raise FormatError(f"{what} holds a lone surrogate, which no answer can spell") from None


def _with_inline_flags(compiled: re.Pattern[str]) -> str:
    """Return the source of a compiled pattern, with its flags written at the start."""
    letters = {"a": re.ASCII, "i": re.IGNORECASE, "m": re.MULTILINE, "s": re.DOTALL, "x": re.X}
    flags = "".join(letter for letter, flag in letters.items() if compiled.flags & flag)
    return f"(?{flags}){compiled.pattern}" if flags else compiled.pattern
