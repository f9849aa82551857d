"""A set of strings: what llguidance is told to allow, and how any prefix of one can end."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

from ...errors import FormatError
from ..patterns import terms
from ..patterns.automaton import Automaton, State, automaton_of
from ..patterns.characters import Characters
from ..patterns.dialects import Dialect
from ..patterns.endings import Endings, SearchLimitError
from ..patterns.syntax import parse
from ..patterns.terms import ANY, ANYTHING, UNBOUNDED, Kind, Term
from ..patterns.writing import MAX_STATES, plain, write
from .string_formats import FORMATS, UNENFORCEABLE

MAX_MIN_LENGTH = 1_000_000
# No context holds a string this long, and llguidance counts in 32 bits.
_ENDLESS = 2**31 - 1
_SEARCH_SECONDS = 1.0
_NUL = Characters.of("\0")


@dataclass(frozen=True)
class String:
    """Strings in which all `patterns` and no `not_patterns` are found, other than `excluded`.

    Patterns are ECMA-262. A string on which Python would disagree with it is left out, whether
    the pattern is wanted or not. One that cannot be enforced raises FormatError.
    """

    min_length: int = 0
    max_length: int | None = None
    patterns: tuple[str, ...] = ()
    not_patterns: tuple[str, ...] = ()
    excluded: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.min_length > MAX_MIN_LENGTH:
            raise FormatError(f"a minimum length may be at most {MAX_MIN_LENGTH:,}")
        for pattern in self.patterns:
            for part in terms.conjuncts(_matching(pattern)):
                _anchored(part)
        for pattern in self.not_patterns:
            _anchored(_avoiding(pattern))

    @staticmethod
    def of_format(name: str) -> String | None:
        """None for a format that the specification does not define, which is an annotation."""
        if name in UNENFORCEABLE:
            raise FormatError(f"no pattern can enforce the format {name!r}")
        if name not in FORMATS:
            return None
        pattern, max_length = FORMATS[name]
        return String(max_length=max_length, patterns=(f"^{pattern}$",))

    def intersect(self, other: String) -> String:
        limits = [limit for limit in (self.max_length, other.max_length) if limit is not None]
        return String(
            max(self.min_length, other.min_length),
            min(limits, default=None),
            tuple(sorted({*self.patterns, *other.patterns})),
            tuple(sorted({*self.not_patterns, *other.not_patterns})),
            self.excluded | other.excluded,
        )

    def complement(self) -> list[String]:
        """Sets, which may overlap, of the strings that this one refuses."""
        others = [String(not_patterns=(pattern,)) for pattern in self.patterns]
        others += [String(patterns=(pattern,)) for pattern in self.not_patterns]
        if self.min_length:
            others.append(String(max_length=self.min_length - 1))
        if self._most != UNBOUNDED:
            others.append(String(min_length=int(self._most) + 1))
        if self.excluded:
            others.append(String(patterns=(f"^{write(_any_of(self.excluded))}$",)))
        return others

    def without(self, values: Iterable[str]) -> String:
        return replace(self, excluded=self.excluded.union(filter(self.accepts, values)))

    def is_empty(self) -> bool:
        if self.min_length > self._most:
            return True
        if self._term.plain and self.min_length <= self._term.shortest:
            return self._term is terms.NOTHING or self._term.shortest > self._most
        try:
            start = self.automaton.start
            return self._endings.shortest(start, self.min_length, self._most) is None
        except SearchLimitError:
            return False

    @cached_property
    def is_finite(self) -> bool:
        """Whether `max_length` or a pattern bounds the length."""
        return min(self._most, self._term.longest) < UNBOUNDED

    @cached_property
    def is_endless(self) -> bool:
        """Whether it is known to hold infinitely many strings."""
        return self._term.plain and not self.is_finite

    def accepts(self, text: str) -> bool:
        if not self.min_length <= len(text) <= self._most:
            return False
        return self._term is ANYTHING or self.automaton.accepts(self.state_after(text))

    def completions(self, prefix: str) -> Iterator[str]:
        """The distinct suffixes that make `prefix` valid, shortest first."""
        least = max(self.min_length - len(prefix), 0)
        with suppress(SearchLimitError):
            yield from self._endings.all(self.state_after(prefix), least, self._most - len(prefix))

    @cached_property
    def reach(self) -> int:
        """At least the JSON bytes of the first completion of any prefix."""
        if self._term is ANYTHING:
            return self.min_length
        padding = self.min_length if self.min_length > self._term.shortest else 0
        # Where the length gives a bound anyway, a better one is not worth a long exploration.
        limit = MAX_STATES // 10 if self.is_finite else MAX_STATES
        characters = min(padding + self.automaton.reach(limit), self._most)
        return int(min(characters * self.automaton.filler_width, _ENDLESS))

    def to_schema(self) -> dict[str, Any]:
        """The same set, for llguidance. FormatError if its parts are too complex together."""
        term, least, most = _absorbing_lengths(self._term, self.min_length, self._most)
        schema: dict[str, Any] = {"type": "string"}
        if least:
            schema["minLength"] = least
        if most != UNBOUNDED:
            schema["maxLength"] = most
        if term is ANYTHING:
            return schema
        patterns = sorted(map(_anchored, terms.conjuncts(term)))
        if len(patterns) == len(schema) == 1:
            return {**schema, "pattern": patterns[0]}
        schema["allOf"] = [{"pattern": pattern} for pattern in patterns]
        return schema if _compiles(schema) else {"type": "string", "pattern": self.to_pattern()}

    def to_pattern(self) -> str:
        """The same set as one pattern, for an object's keys. FormatError if it is too complex."""
        term, least, most = _absorbing_lengths(self._term, self.min_length, self._most)
        return _anchored(terms.all_of((term, terms.repeat(ANY, least, most))))

    @cached_property
    def _most(self) -> float:
        unbounded = self.max_length is None or self.max_length >= _ENDLESS
        return UNBOUNDED if unbounded else self.max_length or 0

    @cached_property
    def _term(self) -> Term:
        parts = [*map(_matching, self.patterns), *map(_avoiding, self.not_patterns)]
        return terms.all_of([*parts, terms.negation(_any_of(self.excluded))])

    @cached_property
    def automaton(self) -> Automaton:
        return automaton_of(self._term)

    @cached_property
    def _endings(self) -> Endings:
        return _endings_of(self.automaton)

    @cached_property
    def _recent(self) -> list[tuple[str, State]]:
        return [("", self.automaton.start)]

    def state_after(self, text: str) -> State:
        """The state after `text`. Texts grow, or differ at the end, so most of one is known."""
        automaton = self.automaton
        if self._term is ANYTHING:
            return automaton.start
        known, state = self._recent[0]
        if not text.startswith(known):
            known, state = "", automaton.start
        if len(text) > len(known) + 48:
            stem = text[:-32]
            known, state = self._recent[0] = stem, automaton.walk(state, stem[len(known) :])
        return automaton.walk(state, text[len(known) :])


def search(pattern: str, text: str) -> bool:
    """Whether an ECMA-262 pattern is found in `text`. FormatError if it is malformed."""
    try:
        automaton = automaton_of(parse(pattern, Dialect.ECMA, search=True))
        return automaton.accepts(automaton.walk(automaton.start, text))
    except FormatError:
        return _search_by_backtracking(pattern, text)


def _search_by_backtracking(pattern: str, text: str) -> bool:
    import regex

    spellings = {"$": r"\Z", "[^]": r"[\s\S]", "[]": "(?!)", r"\k": r"\g"}
    spellings |= {r"\d": "[0-9]", r"\w": "[0-9A-Z_a-z]"}
    pieces = regex.findall(r"(?s)\\.|\[(?:\\.|[^\]\\])*\]|.", pattern)
    try:
        translated = "".join(spellings.get(piece, piece) for piece in pieces)
        return regex.search(translated, text, timeout=_SEARCH_SECONDS) is not None
    except (regex.error, RecursionError) as error:
        raise FormatError(f"the pattern {pattern!r} is malformed: {error}") from None
    except TimeoutError:
        raise ValueError(f"the pattern {pattern!r} takes too long to check") from None


_endings_of = lru_cache(maxsize=256)(Endings)


def _matching(pattern: str) -> Term:
    return parse(pattern, Dialect.BOTH, search=True)


def _avoiding(pattern: str) -> Term:
    return terms.negation(parse(pattern, Dialect.EITHER, search=True))


def _any_of(values: Iterable[str]) -> Term:
    return terms.choice(map(terms.literal, values))


@lru_cache(maxsize=1024)
def _anchored(term: Term) -> str:
    term = plain(term)
    if any(_leaks(part.characters) for part in term.parts()):
        term = terms.substituted(term, lambda c: terms.one_of(c - _NUL if _leaks(c) else c))
    return f"^{write(term)}$"


def _leaks(characters: Characters) -> bool:
    """Whether llguidance would let a quote or a backslash into this class, as in `[^"]`.

    It does so in any class that has all the control characters, so such a class gives up one.
    """
    quotable = ord('"') in characters and ord("\\") in characters
    return 0 in characters and not quotable and characters != _NUL


def _absorbing_lengths(term: Term, least: int, most: float) -> tuple[Term, int, float]:
    """The same set with as few length bounds as possible, since intersections slow masks."""
    least = 0 if least <= term.shortest else least
    most = UNBOUNDED if most >= term.longest else most
    if term is ANYTHING or (not least and most == UNBOUNDED):
        return term, least, most
    items = list(term.items if term.kind is Kind.SEQUENCE else (term,))
    varying = [index for index, item in enumerate(items) if item.shortest != item.longest]
    if term.plain and len(varying) == 1:
        run = items[varying[0]]
        if run.kind is Kind.REPEAT and run.items[0].kind is Kind.CHARACTER:
            fixed = int(term.shortest - run.shortest)
            low, high = max(run.low, least - fixed), min(run.high, most - fixed)
            items[varying[0]] = terms.repeat(run.items[0], low, high)
            return terms.sequence(*items), 0, UNBOUNDED
    return term, least, most


def _compiles(schema: dict[str, Any]) -> bool:
    """Whether llguidance can tell, within its fixed effort, that an intersection is not empty."""
    from llguidance import LLMatcher

    return not LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(schema))
