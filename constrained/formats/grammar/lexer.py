"""A grammar as a machine over characters, which cuts lexemes where llguidance does.

It tries only the lexemes that may come next, goes on while any of them can, and never backs up.
"""

from __future__ import annotations

from typing import NamedTuple

from ...caching import Cache
from ..patterns.automaton import DEAD, Automaton, State
from ..patterns.characters import partition, rank
from ..patterns.completions import Completer
from ..patterns.terms import NOTHING, UNBOUNDED
from .chart import Chart, Row
from .rules import Rules, Symbol

_IGNORED: Symbol = -1
# How many of the cheapest plans are tried before an ending is left to a search.
_TRIES = 4

_Reading = tuple[tuple[Symbol, State], ...]


class LexerState(NamedTuple):
    """After the lexemes of `row`, and within each of `reading`; between lexemes if none."""

    row: Row
    reading: _Reading = ()


class Lexer:
    longest_ending = UNBOUNDED

    def __init__(self, rules: Rules):
        texts = dict(rules.lexemes)
        if rules.ignored is not NOTHING:
            texts[_IGNORED] = rules.ignored
        self._automata = {symbol: Automaton(text) for symbol, text in texts.items()}
        self._completer = {symbol: Completer(a) for symbol, a in self._automata.items()}
        self._chart = Chart(rules)
        self._scans: Cache[tuple[Row, tuple[Symbol, ...]], Row] = Cache()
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
        return self._steps.fetch((place, character), lambda: (self._step(place, character),))[0]

    def accepts(self, place: LexerState) -> bool:
        row = self._cut(place)
        return row is not None and row.accepts

    def ending(self, place: LexerState) -> str | None:
        if self.accepts(place):
            return ""
        options = []
        for symbol, state in place.reading or self._beginnings(place.row):
            rest = self._completer[symbol].shortest(state, least=0 if place.reading else 1) or ""
            if symbol != _IGNORED:
                length, lexemes = place.row.plans[symbol]
                options.append((len(rest) + length, chr(symbol) + lexemes, rest, lexemes))
            elif place.reading:
                length, lexemes = self._plan(place.row)
                options.append((len(rest) + length, lexemes, rest, lexemes))
        texts = (self._spell(place, *option[2:]) for option in sorted(options)[:_TRIES])
        return next((text for text in texts if text is not None), None)

    def _plan(self, row: Row) -> tuple[float, str]:
        if row.accepts:
            return 0, ""
        return min(
            (len(self._fillers[symbol]) + length, chr(symbol) + lexemes)
            for symbol, (length, lexemes) in row.plans.items()
            if symbol in self._fillers
        )

    def _spell(self, start: LexerState, rest: str, lexemes: str) -> str | None:
        """The text of a plan, with a separator where two lexemes would run together."""
        place, pieces = self._walk(start, rest), [rest]
        for symbol in map(ord, lexemes):
            if place is None:
                break
            filler = self._fillers[symbol]
            if self._advance(place.reading, filler[0]):
                filler = self._separator + filler
            place = self._walk(place, filler)
            pieces.append(filler)
        return "".join(pieces) if place is not None and self.accepts(place) else None

    def _walk(self, place: LexerState | None, text: str) -> LexerState | None:
        for character in text:
            place = place and self.step(place, character)
        return place

    def _step(self, place: LexerState, character: str) -> LexerState | None:
        row, reading = place.row, self._advance(place.reading, character)
        if not reading:
            if (cut := self._cut(place)) is None:
                return None
            row, reading = cut, self._advance(self._beginnings(cut), character)
        if not reading:
            return None
        place = LexerState(row, reading)
        if all(state.term.longest == 0 for _, state in reading):
            return LexerState(self._cut(place) or row)
        return place

    def _advance(self, reading: _Reading, character: str) -> _Reading:
        moved = ((s, self._automata[s].step(state, character)) for s, state in reading)
        return tuple((symbol, state) for symbol, state in moved if state != DEAD)

    def _cut(self, place: LexerState) -> Row | None:
        """The row if the lexeme ends here."""
        row, reading = place
        matched = tuple(symbol for symbol, state in reading if state.term.shortest == 0)
        if not reading or _IGNORED in matched:
            return row
        if not matched:
            return None
        return self._scans.fetch((row, matched), lambda: self._chart.scan(row, matched))

    def _beginnings(self, row: Row) -> _Reading:
        symbols = sorted(row.waiting.keys() & self._automata.keys())
        if symbols and _IGNORED in self._automata and row is not self._chart.start:
            symbols.append(_IGNORED)
        return tuple((symbol, self._automata[symbol].start) for symbol in symbols)

    def _filler(self, symbol: Symbol) -> str:
        return self._completer[symbol].shortest(self._automata[symbol].start, least=1) or ""

    def _ignores(self, text: str) -> bool:
        automaton = self._automata.get(_IGNORED)
        return automaton is not None and automaton.accepts(automaton.walk(automaton.start, text))
