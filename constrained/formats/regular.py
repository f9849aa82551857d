"""`Regex` and `Choice`: on outlines-core where an index is quick to build, else on llguidance."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from heapq import nsmallest
from itertools import takewhile

from ..errors import FormatError
from ..masks import Ids, as_ids
from ..vocabulary import Vocabulary
from .patterns.automaton import DEAD, State, automaton_of
from .patterns.characters import Characters
from .patterns.dialects import Dialect
from .patterns.endings import shortest_match
from .patterns.syntax import parse
from .patterns.terms import NOTHING, Term
from .patterns.writing import escape, plain, write
from .text.indexing import IndexEngine
from .text.machine import ByteMachine
from .text.matching import Engine, GuidanceEngine, TextFormat
from .text.tokens import TokenBytes
from .types import Choice, Regex

MAX_SHORTEST = 100_000
# An index costs its states times its tokens. These keep it to about a tenth of a second.
_INDEX_STATES = 500
_INDEX_WORK = 1_000_000
# How many of the shortest options are compared by their number of tokens.
_CANDIDATES = 16


def compile_regular(format: Regex | Choice, vocabulary: Vocabulary) -> TextFormat:
    if isinstance(format, Choice):
        return _compile_choice(format.options, vocabulary)
    term = plain(parse(format.pattern, Dialect.PYTHON, search=False))
    if term is NOTHING:
        raise FormatError("no text matches the Regex")
    if term.shortest > MAX_SHORTEST:
        raise FormatError(f"the shortest match of a Regex may have {MAX_SHORTEST:,} characters")
    pattern = _Pattern(term)
    machine = ByteMachine(pattern)
    tokens, states = None, 0
    if (whole := pattern.automaton.explored(_INDEX_STATES)) is not None:
        # The index is over bytes, so it has states inside characters too.
        within = {i: machine.spellings(i) for i in set().union(*whole.map.values())}
        for moves in whole.map.values():
            states += 1 + max((within[index].states for index in moves), default=0)
        used = {byte for spellings in within.values() for byte in spellings.used}
        tokens = vocabulary.table(TokenBytes).made_of(used)
    return TextFormat(
        "Regex", machine, _engine(vocabulary, write(term), tokens, states), vocabulary
    )


def _compile_choice(options: tuple[str, ...], vocabulary: Vocabulary) -> TextFormat:
    spellings = [option.encode() for option in options]
    states = sum(map(len, spellings))
    tokens = None
    if states <= _INDEX_STATES:
        tails = (data[start:] for data in spellings for start in range(len(data)))
        ids = {token for tail in tails for token in vocabulary.prefixes_of(tail)}
        tokens = as_ids(ids - vocabulary.special_ids)
    engine = _engine(vocabulary, "|".join(map(escape, options)), tokens, states)
    return TextFormat("Choice", ByteMachine(_Options(options, vocabulary)), engine, vocabulary)


def _engine(vocabulary: Vocabulary, pattern: str, tokens: Ids | None, states: int) -> Engine:
    if tokens is not None and states * len(tokens) <= _INDEX_WORK:
        return IndexEngine(vocabulary, tokens, pattern)
    return GuidanceEngine(vocabulary, f"start: /(?:{pattern})/")


class _Pattern:
    """The machine of a plain term, in which every state has an ending."""

    def __init__(self, term: Term):
        self.automaton = automaton_of(term)
        self.start = self.automaton.start
        self.classes = self.automaton.classes
        self.reach = self.automaton.reach(_INDEX_STATES)

    def step(self, state: State, character: str) -> State | None:
        target = self.automaton.step(state, character)
        return None if target == DEAD else target

    def accepts(self, state: State) -> bool:
        return self.automaton.accepts(state)

    def ending(self, state: State) -> str:
        return shortest_match(state.term)


class _Options:
    """The machine of a list of texts. Its state is the text so far."""

    start = ""

    def __init__(self, options: Iterable[str], vocabulary: Vocabulary):
        self._options = sorted(options)
        self._vocabulary = vocabulary
        self.classes = [(Characters.of(c), c) for c in sorted(set("".join(self._options)))]
        self.reach = max(map(len, self._options))

    def step(self, state: str, character: str) -> str | None:
        text = state + character
        return text if self._first_from(text).startswith(text) else None

    def accepts(self, state: str) -> bool:
        return self._first_from(state) == state

    def ending(self, state: str) -> str:
        options = self._options
        later = (options[at] for at in range(bisect_left(options, state), len(options)))
        shortest = nsmallest(_CANDIDATES, takewhile(lambda o: o.startswith(state), later), key=len)
        return min((option[len(state) :] for option in shortest), key=self._tokens)

    def _first_from(self, text: str) -> str:
        return self._options[min(bisect_left(self._options, text), len(self._options) - 1)]

    def _tokens(self, text: str) -> tuple[bool, int]:
        ids = self._vocabulary.spell(text.encode())
        return ids is None, len(ids or ())
