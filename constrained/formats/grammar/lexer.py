"""A grammar as a machine over characters, which ends each lexeme where llguidance does.

It tries only the lexemes that may come next, goes on while any of them can, and never backs up.
"""

from __future__ import annotations

from typing import NamedTuple

from ...caching import Cache
from ..patterns.automaton import DEAD, Automaton, AutomatonState
from ..patterns.characters import partition, rank
from ..patterns.completions import Completer
from ..patterns.terms import NOTHING, UNBOUNDED
from .chart import Chart, EarleySet
from .rules import Rules, Symbol

_IGNORED: Symbol = -1
# How many of the cheapest plans are tried before an ending is left to a search.
_TRIES = 4

_OpenLexemes = tuple[tuple[Symbol, AutomatonState], ...]
"""The lexemes that the text since the last boundary may still become, each with its state."""


class LexerState(NamedTuple):
    """The parser's state after the finished lexemes, with the lexemes that are still
    open, if any.
    """

    earley_set: EarleySet
    open_lexemes: _OpenLexemes = ()


class Lexer:
    """The `Machine` of a grammar.

    It cuts the text into lexemes, and feeds them to the Earley parser.
    """

    longest_ending = UNBOUNDED

    def __init__(self, rules: Rules):
        texts = dict(rules.lexemes)
        if rules.ignored is not NOTHING:
            texts[_IGNORED] = rules.ignored
        self._automata = {symbol: Automaton(text) for symbol, text in texts.items()}
        self._completer = {symbol: Completer(a) for symbol, a in self._automata.items()}
        self._chart = Chart(rules)
        self._scans: Cache[tuple[EarleySet, tuple[Symbol, ...]], EarleySet] = Cache()
        self._steps: Cache[tuple[LexerState, str], tuple[LexerState | None]] = Cache()
        self.start = LexerState(self._chart.start)
        sets = {part.characters for text in texts.values() for part in text.parts()}
        classes = ((members, next(iter(members))) for members in partition(sets))
        self.classes = sorted(classes, key=lambda entry: rank(entry[1]))
        self._fillers = {symbol: self._filler(symbol) for symbol in texts}
        # A space reads better than whatever else is ignored.
        separators = (" ", self._fillers.get(_IGNORED, ""))
        self._separator = next((text for text in separators if self._ignores(text)), "")

    def step(self, place: LexerState, character: str) -> LexerState | None:
        """Return the state after `character`, or None if it is illegal. The result is cached."""
        return self._steps.fetch((place, character), lambda: (self._step(place, character),))[0]

    def accepts(self, place: LexerState) -> bool:
        """Tell whether the text so far is a whole sentence of the grammar."""
        earley_set = self._cut(place)
        return earley_set is not None and earley_set.accepts

    def ending(self, place: LexerState) -> str | None:
        """Return a short text that completes a match of the grammar from the state `place`.

        Only the few cheapest plans are tried, so None does not prove that there is no such text.
        """
        if self.accepts(place):
            return ""
        options = []
        for symbol, state in place.open_lexemes or self._beginnings(place.earley_set):
            rest = (
                self._completer[symbol].shortest(state, least=0 if place.open_lexemes else 1) or ""
            )
            if symbol != _IGNORED:
                length, lexemes = place.earley_set.plans[symbol]
                options.append((len(rest) + length, chr(symbol) + lexemes, rest, lexemes))
            elif place.open_lexemes:
                length, lexemes = self._plan(place.earley_set)
                options.append((len(rest) + length, lexemes, rest, lexemes))
        texts = (self._spell(place, *option[2:]) for option in sorted(options)[:_TRIES])
        return next((text for text in texts if text is not None), None)

    def _plan(self, earley_set: EarleySet) -> tuple[float, str]:
        """Return the cheapest lexemes that finish the text from `earley_set`, with their length."""
        if earley_set.accepts:
            return 0, ""
        return min(
            (len(self._fillers[symbol]) + length, chr(symbol) + lexemes)
            for symbol, (length, lexemes) in earley_set.plans.items()
            if symbol in self._fillers
        )

    def _spell(self, start: LexerState, rest: str, lexemes: str) -> str | None:
        """Return an ending from the state `start`: the text `rest`, then a sample of each lexeme.

        Each character of `lexemes` is the number of one terminal. Ignored text, such as a space,
        goes between two that would run together. The result is None if the grammar refuses the
        text.
        """
        place, pieces = self._walk(start, rest), [rest]
        for symbol in map(ord, lexemes):
            if place is None:
                break
            filler = self._fillers[symbol]
            if self._advance(place.open_lexemes, filler[0]):
                filler = self._separator + filler
            place = self._walk(place, filler)
            pieces.append(filler)
        return "".join(pieces) if place is not None and self.accepts(place) else None

    def _walk(self, place: LexerState | None, text: str) -> LexerState | None:
        """Return the state after `text`, or None if the grammar does not allow it."""
        for character in text:
            place = place and self.step(place, character)
        return place

    def _step(self, place: LexerState, character: str) -> LexerState | None:
        """Compute the state after `character`, or return None if the grammar does not allow it.

        The character extends the current lexeme if it can, and otherwise starts the next one.
        """
        earley_set, open_lexemes = place.earley_set, self._advance(place.open_lexemes, character)
        if not open_lexemes:
            if (cut := self._cut(place)) is None:
                return None
            earley_set, open_lexemes = cut, self._advance(self._beginnings(cut), character)
        if not open_lexemes:
            return None
        place = LexerState(earley_set, open_lexemes)
        if all(state.term.longest == 0 for _, state in open_lexemes):
            return LexerState(self._cut(place) or earley_set)
        return place

    def _advance(self, open_lexemes: _OpenLexemes, character: str) -> _OpenLexemes:
        """Advance each candidate for the current lexeme by `character`, dropping any that fail."""
        moved = ((s, self._automata[s].step(state, character)) for s, state in open_lexemes)
        return tuple((symbol, state) for symbol, state in moved if state != DEAD)

    def _cut(self, place: LexerState) -> EarleySet | None:
        """Return the parser's state if the current lexeme ends here, or None if it cannot."""
        earley_set, open_lexemes = place
        matched = tuple(symbol for symbol, state in open_lexemes if state.term.shortest == 0)
        if not open_lexemes or _IGNORED in matched:
            return earley_set
        if not matched:
            return None
        return self._scans.fetch(
            (earley_set, matched), lambda: self._chart.scan(earley_set, matched)
        )

    def _beginnings(self, earley_set: EarleySet) -> _OpenLexemes:
        """Return the lexemes that the parser allows next, each with its automaton's first state."""
        symbols = sorted(earley_set.waiting.keys() & self._automata.keys())
        if symbols and _IGNORED in self._automata and earley_set is not self._chart.start:
            symbols.append(_IGNORED)
        return tuple((symbol, self._automata[symbol].start) for symbol in symbols)

    def _filler(self, symbol: Symbol) -> str:
        """Return the shortest non-empty text that the lexeme `symbol` matches."""
        return self._completer[symbol].shortest(self._automata[symbol].start, least=1) or ""

    def _ignores(self, text: str) -> bool:
        """Tell whether the grammar's `%ignore` matches `text`."""
        automaton = self._automata.get(_IGNORED)
        return automaton is not None and automaton.accepts(automaton.walk(automaton.start, text))
