"""The shape of a string: which prefixes it allows, and how each of them can end."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise, starmap
from typing import NamedTuple

from ...caching import cached, cached_property
from ...errors import FormatError
from ..patterns import terms
from ..patterns.automaton import AutomatonState, automaton_of
from ..patterns.characters import EVERY, Characters
from ..patterns.completions import Completer, SearchLimitError
from ..patterns.derivatives import ends
from ..patterns.dialects import Dialect
from ..patterns.syntax import parse
from ..patterns.terms import ANYTHING, UNBOUNDED, Kind, Term
from ..patterns.writing import MAX_STATES, plain, write
from ..string_state import StringState
from .string_formats import FORMATS, UNENFORCEABLE

MAX_MIN_LENGTH = 1_000_000
_ENDLESS = 2**31 - 1  # No context holds a string this long.
_SEARCH_SECONDS = 1.0


@dataclass(frozen=True)
class String:
    """The strings in which all `patterns` and no `not_patterns` are found, other than the
    `excluded` ones.

    Patterns are ECMA-262. A string on which Python would disagree with that is left out, whether
    the pattern is wanted or not. A pattern that cannot be enforced raises `FormatError`.
    """

    min_length: int = 0
    max_length: int | None = None
    patterns: tuple[str, ...] = ()
    not_patterns: tuple[str, ...] = ()
    excluded: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if self.min_length > MAX_MIN_LENGTH:
            raise FormatError(f"a minimum length may be at most {MAX_MIN_LENGTH:,}")
        # Each part must have an automaton of bounded size, or the search for an ending could fail.
        for pattern in self.patterns:
            for part in terms.conjuncts(_matching(pattern)):
                plain(part)
        for pattern in self.not_patterns:
            plain(_avoiding(pattern))

    @staticmethod
    def of_format(name: str) -> String | None:
        """Return the strings of the format `name`, or None if the specification does
        not define it.
        """
        if name in UNENFORCEABLE:
            raise FormatError(f"no pattern can enforce the format {name!r}")
        if name not in FORMATS:
            return None
        pattern, max_length = FORMATS[name]
        return String(max_length=max_length, patterns=(f"^{pattern}$",))

    def intersect(self, other: String) -> String:
        """Return the strings that are in both sets."""
        limits = [limit for limit in (self.max_length, other.max_length) if limit is not None]
        return String(
            max(self.min_length, other.min_length),
            min(limits, default=None),
            tuple(sorted({*self.patterns, *other.patterns})),
            tuple(sorted({*self.not_patterns, *other.not_patterns})),
            self.excluded | other.excluded,
        )

    def complement(self) -> list[String]:
        """Return sets, which may overlap, that together hold all the strings which
        this one refuses.
        """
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
        """Return this set without the strings in `values`."""
        return replace(self, excluded=self.excluded.union(filter(self.accepts, values)))

    def is_empty(self) -> bool:
        """Tell whether no string fits. It is False if the search for one passes its limit."""
        if self.min_length > self._most:
            return True
        if self._term.plain and self.min_length <= self._term.shortest:
            return self._term is terms.NOTHING or self._term.shortest > self._most
        try:
            completer, state, least, most = self._start
            return completer.shortest(state, least, most) is None
        except SearchLimitError:
            return False

    @cached_property
    def is_finite(self) -> bool:
        """Whether `max_length` or a pattern bounds the length."""
        return min(self._most, self._term.longest) < UNBOUNDED

    @cached_property
    def is_endless(self) -> bool:
        """Whether the set is known to hold infinitely many strings."""
        return self._term.plain and not self.is_finite

    def accepts(self, text: str) -> bool:
        """Tell whether `text` is in the set."""
        progress = self.start.after(text)
        return progress is not None and progress.is_whole

    def completions(self, prefix: str) -> Iterator[str]:
        """Yield each suffix that makes `prefix` valid, shortest first."""
        progress = self.start.after(prefix)
        return iter(()) if progress is None else progress.completions()

    @cached_property
    def start(self) -> StringState:
        """The state before the first character."""
        return self._start

    @cached_property
    def _start(self) -> PatternState:
        """The state before the first character, as a `PatternState`.

        A repeat such as `[a-z]{1,64}` has its upper limit kept as a count, so the automaton stays
        small.
        """
        term, most = _counting_lengths(self._term, self._most)
        completer = _FREE if term is ANYTHING else _completer_of(automaton_of(term))
        start = PatternState(completer, AutomatonState(term), self.min_length, most)
        return ANY_TEXT if start == ANY_TEXT else start

    @property
    def longest_ending(self) -> int:
        """An upper bound on the JSON bytes that it takes to complete any string once begun."""
        return self.min_length if self._term is ANYTHING else _longest_ending(self)

    @cached_property
    def _most(self) -> float:
        """The maximum length, or infinity if there is none or no context could hold it."""
        unbounded = self.max_length is None or self.max_length >= _ENDLESS
        return UNBOUNDED if unbounded else self.max_length or 0

    @cached_property
    def _term(self) -> Term:
        """One regular expression for all the patterns and the excluded strings together."""
        if not (self.patterns or self.not_patterns or self.excluded):
            return ANYTHING
        parts = [*map(_matching, self.patterns), *map(_avoiding, self.not_patterns)]
        return terms.all_of([*parts, terms.negation(_any_of(self.excluded))])


class PatternState(NamedTuple):
    """The `StringState` of lengths, patterns and formats.

    It is a state of the patterns' automaton, after which `least` to `most` characters may follow.
    """

    completer: Completer
    state: AutomatonState
    least: int
    most: float

    @property
    def is_whole(self) -> bool:
        """Whether the string is long enough and matches its patterns."""
        return self is ANY_TEXT or (not self.least and ends(*self.state))

    @property
    def is_free(self) -> bool:
        """Whether no pattern restricts the rest of the string."""
        return self.state.term is ANYTHING

    @property
    def is_endless(self) -> bool:
        """Whether the string is known to have infinitely many completions."""
        return self.state.term.plain and min(self.most, self.state.term.longest) == UNBOUNDED

    @property
    def may_loop(self) -> bool:
        """Whether the string is long enough, and nothing limits its length."""
        return not self.least and min(self.most, self.state.term.longest) == UNBOUNDED

    @property
    def ending(self) -> str | None:
        """The shortest text that completes the string, or None if none was found."""
        try:
            return self.completer.shortest(self.state, self.least, self.most)
        except SearchLimitError:
            return None

    def after(self, text: str) -> PatternState | None:
        """Return the state after `text`, or None if no valid string goes on with it."""
        if self is ANY_TEXT:
            return self
        state = self.state
        if state.term is not ANYTHING:
            state = self.completer.automaton.walk(state, text)
        return self.at(state, len(text))

    def at(self, state: AutomatonState, characters: int) -> PatternState | None:
        """Return the state after `characters` more characters have led the automaton to `state`.

        The result is None if no valid string can be completed from there.
        """
        least, most, term = max(self.least - characters, 0), self.most - characters, state.term
        if term is ANYTHING:
            if not least and most == UNBOUNDED:
                return ANY_TEXT
            return PatternState(_FREE, _FREE.automaton.start, least, most) if most >= 0 else None
        progress = PatternState(self.completer, state, least, most)
        if term.plain and least <= term.shortest:
            return None if term is terms.NOTHING or term.shortest > most else progress
        return None if progress.ending is None else progress

    def admits(self, characters: Characters) -> bool:
        """Tell whether at least one of `characters` may come next."""
        if self.is_free:
            return self.most > 0
        moves = self.completer.automaton.moves(self.state)
        return any(some.overlaps(characters) and self.at(target, 1) for some, target in moves)

    def next_characters(self, among: Characters = EVERY) -> Iterator[Characters]:
        """Yield the classes of characters that may come next and that overlap `among`."""
        automaton = self.completer.automaton
        for characters, filler in automaton.classes:
            if characters.overlaps(among) and self.at(automaton.step(self.state, filler), 1):
                yield characters

    def completions(self) -> Iterator[str]:
        """Yield each text that completes the string, shortest first."""
        with suppress(SearchLimitError):
            yield from self.completer.all(self.state, self.least, self.most)

    @property
    def borders(self) -> Sequence[int]:
        """The sorted code points at which the patterns begin to treat characters differently."""
        return self.completer.automaton.borders

    def signature(self, longest: int) -> Hashable:
        """Return a key that is equal for states which allow the same next `longest` characters.

        Length limits too far off for one token to reach are left out, so such states share a mask.
        """
        completer, state, least, most = self
        if not least and most == UNBOUNDED:
            return self
        if self.is_free:
            return min(least, longest + 1), min(most, longest + 1)
        is_far = (
            not least
            and state.term.plain
            and most > longest + 1 + completer.automaton.plain_longest_ending
        )
        return PatternState(completer, state, 0, UNBOUNDED) if is_far else self

    def alike_lengths(self, longest: int) -> list[range]:
        """Split the lengths of a next text, up to `longest`, into ranges that act alike.

        Two texts of one range that lead the automaton to the same state are both allowed or both
        not, and leave the same ending. Lengths past the maximum are left out.
        """
        stop = int(min(self.most, longest)) + 1
        first, near = min(self.least, stop), stop
        if self.most != UNBOUNDED:
            margin = 0 if self.is_free else self.completer.automaton.plain_longest_ending
            near = int(min(max(self.most - margin, first), stop))
        edges = [*range(first), *([first] if first < near else []), *range(near, stop + 1)]
        return list(starmap(range, pairwise(edges)))


def search(pattern: str, text: str) -> bool:
    """Tell whether an ECMA-262 pattern is found in `text`. A malformed one raises `FormatError`."""
    try:
        automaton = automaton_of(parse(pattern, Dialect.ECMA, search=True))
        return automaton.accepts(automaton.walk(automaton.start, text))
    except FormatError:
        return _search_by_backtracking(pattern, text)


def _search_by_backtracking(pattern: str, text: str) -> bool:
    """Tell whether `pattern`, which no automaton can run, is found in `text`.

    This uses the `regex` package. A malformed pattern raises `FormatError`, and a search that takes
    over a second raises `ValueError`.
    """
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


_completer_of = cached(2000)(Completer)
_FREE = Completer(automaton_of(ANYTHING))
ANY_TEXT = PatternState(_FREE, AutomatonState(ANYTHING), 0, UNBOUNDED)
"""The state of a string in which anything may follow. It is always this very object."""


def _matching(pattern: str) -> Term:
    """Return a term for the strings in which both ECMA-262 and Python find `pattern`."""
    return parse(pattern, Dialect.BOTH, search=True)


def _avoiding(pattern: str) -> Term:
    """Return a term for the strings in which neither ECMA-262 nor Python finds `pattern`."""
    return terms.negation(parse(pattern, Dialect.EITHER, search=True))


def _any_of(values: Iterable[str]) -> Term:
    """Return a term that matches exactly the strings in `values`."""
    return terms.choice(map(terms.literal, values))


@cached()
def _longest_ending(string: String) -> int:
    """Return an upper bound on the JSON bytes that complete any prefix of a patterned string."""
    automaton = automaton_of(string._term)
    padding = string.min_length if string.min_length > string._term.shortest else 0
    # Where the length gives a bound anyway, a better one is not worth a long exploration.
    limit = MAX_STATES // 10 if string.is_finite else MAX_STATES
    characters = min(padding + automaton.longest_ending(limit), string._most)
    return int(min(characters * automaton.filler_width, _ENDLESS))


def _counting_lengths(term: Term, most: float) -> tuple[Term, float]:
    """Turn a repeat such as `[a-z]{1,64}` into an open repeat and a maximum length.

    The automaton then has a few states, whose masks are shared, instead of one for each length.
    """
    items = list(term.items if term.kind is Kind.SEQUENCE else (term,))
    varying = [index for index, item in enumerate(items) if item.shortest != item.longest]
    if term.plain and len(varying) == 1:
        run = items[varying[0]]
        if run.kind is Kind.REPEAT and run.items[0].kind is Kind.CHARACTER:
            items[varying[0]] = terms.repeat(run.items[0], run.low, UNBOUNDED)
            return terms.sequence(*items), min(most, term.longest)
    return term, most
