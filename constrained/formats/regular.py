"""Compiling `Regex` and `Choice`.

outlines-core computes their masks where its index is quick to build, and llguidance otherwise.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from heapq import nsmallest
from itertools import takewhile

from ..errors import FormatError
from ..masks import as_ids
from ..vocabulary import Vocabulary
from .patterns.automaton import Automaton, AutomatonState, automaton_of
from .patterns.characters import Characters
from .patterns.completions import Completer
from .patterns.dialects import Dialect
from .patterns.syntax import MAX_SHORTEST, parse
from .patterns.terms import NOTHING, UNBOUNDED, Term, all_of, conjuncts
from .patterns.writing import MAX_STATES, escape, plain, term_of, too_complex, write
from .text.indexing import MAX_INDEXED_STATES, build_index
from .text.machine import ByteMachine
from .text.matching import Engine, GuidanceEngine, TextFormat
from .text.tokens import TokenBytes
from .types import Choice, Regex

_MAX_INDEXED_SIZE = 5_000
# How many of the shortest options are compared by their number of tokens.
_CANDIDATES = 16


def compile_regular(format: Regex | Choice, vocabulary: Vocabulary) -> TextFormat:
    """Compile a `Regex` or a `Choice` for one vocabulary."""
    if isinstance(format, Regex):
        term = parse(format.pattern, Dialect.PYTHON, search=False)
        return compile_term("Regex", term, vocabulary)
    pattern = "|".join(map(escape, format.options))
    engine = _index_options(format.options, pattern, vocabulary) or _guidance([pattern], vocabulary)
    machine = ByteMachine(_Options(format.options, vocabulary))
    return TextFormat("Choice", machine, engine, vocabulary)


def longest_answer(format: Regex | Choice, vocabulary: Vocabulary) -> float:
    """Estimate the tokens of the longest answer. It is infinite for a pattern with no limit."""
    if isinstance(format, Regex):
        return parse(format.pattern, Dialect.PYTHON, search=False).longest
    longest = max(format.options, key=len).encode()
    return len(vocabulary.spell(longest) or longest)


def compile_term(name: str, term: Term, vocabulary: Vocabulary) -> TextFormat:
    """Compile a parsed regular expression into a text format, which error messages call `name`."""
    parts = [plain(part) for part in conjuncts(term)]
    automaton = automaton_of(all_of(parts))
    if len(parts) > 1 and automaton.explored(MAX_STATES) is None:
        raise too_complex()
    pattern = _Pattern(automaton)
    if MAX_SHORTEST < automaton.term.shortest < UNBOUNDED:
        raise FormatError(f"the shortest match of a {name} may have {MAX_SHORTEST:,} characters")
    if pattern.ending(pattern.start) is None:
        raise FormatError(f"no text matches the {name}")
    machine = ByteMachine(pattern)
    index = _index_automaton(automaton, machine, vocabulary)
    engine = index or _guidance(map(write, parts), vocabulary)
    return TextFormat(name, machine, engine, vocabulary)


def _guidance(patterns: Iterable[str], vocabulary: Vocabulary) -> Engine:
    """Return an llguidance engine for the texts that match all of `patterns`."""
    every = " & ".join(f"/(?:{pattern})/" for pattern in patterns)
    return GuidanceEngine(vocabulary, f"start: TEXT\nTEXT: {every}")


def _index_automaton(
    automaton: Automaton, machine: ByteMachine, vocabulary: Vocabulary
) -> Engine | None:
    """Precompute a pattern's mask for every state with outlines-core, and return that engine.

    The result is None if the pattern is so large that this would be slow.
    """
    if (whole := automaton.explored(MAX_INDEXED_STATES)) is None:
        return None
    # The index is over bytes, so it has states inside characters too.
    within = {index: machine.spellings(index) for index in set().union(*whole.map.values())}
    states = sum(1 + max((within[i].states for i in out), default=0) for out in whole.map.values())
    used = {byte for spellings in within.values() for byte in spellings.used}
    try:
        # Written from the automaton, as an ambiguous pattern can be far larger to outlines-core.
        term = term_of(whole, automaton)
        pattern = write(term)
    except FormatError:
        return None
    if term.size > _MAX_INDEXED_SIZE:
        return None
    tokens = vocabulary.table(TokenBytes).made_of(used)
    return build_index(vocabulary, pattern, states, tokens, used)


def _index_options(options: Iterable[str], pattern: str, vocabulary: Vocabulary) -> Engine | None:
    """Precompute every mask of a `Choice` with outlines-core, and return that engine.

    `pattern` matches exactly the `options`. The result is None if they are so long that this would
    be slow.
    """
    spellings = [option.encode() for option in options]
    if (states := sum(map(len, spellings))) > MAX_INDEXED_STATES:
        return None
    tails = (data[start:] for data in spellings for start in range(len(data)))
    ids = {token for tail in tails for token in vocabulary.prefixes_of(tail)}
    tokens = as_ids(ids - vocabulary.special_ids)
    return build_index(vocabulary, pattern, states, tokens, set(b"".join(spellings)))


class _Pattern:
    """Follows a text through a regular expression, one character at a time.

    The expression is a plain term, or an intersection that is small enough to search.
    """

    def __init__(self, automaton: Automaton):
        self._automaton = automaton
        self._completer = Completer(automaton)
        self.start = automaton.start
        self.classes = automaton.classes
        self.longest_ending = automaton.longest_ending(MAX_STATES)

    def step(self, state: AutomatonState, character: str) -> AutomatonState | None:
        """Return the state after `character`, or None if no match goes on with it."""
        target = self._automaton.step(state, character)
        live = target.term is not NOTHING if target.term.plain else self.ending(target) is not None
        return target if live else None

    def accepts(self, state: AutomatonState) -> bool:
        """Tell whether the text so far is a whole match."""
        return self._automaton.accepts(state)

    def ending(self, state: AutomatonState) -> str | None:
        """Return the shortest text that completes a match."""
        return self._completer.shortest(state)


class _Options:
    """Follows a text through the options of a `Choice`. Its state is the text so far."""

    start = ""

    def __init__(self, options: Iterable[str], vocabulary: Vocabulary):
        self._options = sorted(options)
        self._vocabulary = vocabulary
        self.classes = [(Characters.of(c), c) for c in sorted(set("".join(self._options)))]
        self.longest_ending = max(map(len, self._options))

    def step(self, state: str, character: str) -> str | None:
        """Append `character` to the text, or return None if no option starts that way."""
        text = state + character
        return text if self._first_from(text).startswith(text) else None

    def accepts(self, state: str) -> bool:
        """Tell whether the text so far is one of the options."""
        return self._first_from(state) == state

    def ending(self, state: str) -> str:
        """Return the text that completes an option which starts with `state`.

        Among the shortest few such options, it takes the one whose rest needs the fewest tokens.
        """
        options = self._options
        later = (options[at] for at in range(bisect_left(options, state), len(options)))
        shortest = nsmallest(_CANDIDATES, takewhile(lambda o: o.startswith(state), later), key=len)
        return min((option[len(state) :] for option in shortest), key=self._tokens)

    def _first_from(self, text: str) -> str:
        """Return the first option that does not sort before `text`, or else the last option."""
        return self._options[min(bisect_left(self._options, text), len(self._options) - 1)]

    def _tokens(self, text: str) -> tuple[bool, int]:
        """Return a sort key that puts texts of few tokens first, and unspellable ones last."""
        ids = self._vocabulary.spell(text.encode())
        return ids is None, len(ids or ())
