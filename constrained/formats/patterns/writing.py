"""Writing terms as patterns that llguidance, outlines-core and Python all read alike.

The first two have no look-around and no complement, so those are removed here. The term is explored
as an automaton, whose states are then eliminated one by one.
"""

from __future__ import annotations

import heapq
from itertools import groupby
from typing import TYPE_CHECKING

from ...caching import cached
from ...checkpoints import checkpoint
from ...errors import FormatError
from . import terms
from .automaton import Automaton, automaton_of, distances
from .characters import EVERY, LAST, Characters
from .terms import EMPTY, NOTHING, UNBOUNDED, Kind, Term

if TYPE_CHECKING:
    from interegular.fsm import FSM

MAX_STATES = 2_000
MAX_SIZE = 50_000
# The engines' parser allows 250 levels, and spends up to two on each of ours.
_MAX_DEPTH = 120

_Graph = dict[int, dict[int, Term]]
_ENTRY, _EXIT = -1, -2


@cached()
def write(term: Term) -> str:
    """Write `term` as a regex with no anchors, which llguidance, outlines-core and Python read.

    Raises `FormatError` if the result would be too complex.
    """
    term = plain(term)
    if term.depth > _MAX_DEPTH:
        raise too_complex()
    return _write(term)


@cached(2000)
def plain(term: Term) -> Term:
    """Return a term for the same texts that has no look-around, intersection or complement."""
    if term.plain:
        return term
    if term.kind is Kind.CHOICE:
        return terms.choice(map(plain, term.items))
    if term.kind is Kind.SEQUENCE and term.items[0].plain and not term.looks_behind:
        split = next(index for index, item in enumerate(term.items) if not item.plain)
        rest = terms.whole(terms.sequence(*term.items[split:]))
        return terms.sequence(*term.items[:split], plain(rest))
    automaton = automaton_of(term)
    machine = automaton.explored(MAX_STATES)
    if machine is None:
        raise too_complex()
    return term_of(machine, automaton)


def term_of(machine: FSM, automaton: Automaton) -> Term:
    """Convert `machine`, the full state machine of `automaton`, into an unambiguous plain term."""
    return _eliminate(_minimal(machine, [characters for characters, _ in automaton.classes]))


def escape(text: str) -> str:
    """Return a pattern that matches exactly `text`."""
    return "".join(_escaped(ord(character)) for character in text)


def too_complex() -> FormatError:
    """Return the error for a pattern that passes the limit on states or on size."""
    return FormatError(
        "the pattern is too complex: with its look-arounds, negations and intersections "
        f"worked out, it passes {MAX_STATES:,} states or {MAX_SIZE:,} terms"
    )


def _minimal(machine: FSM, classes: list[Characters]) -> _Graph:
    """Minimise a state machine, and return it as a graph whose edges are labelled with terms.

    States that cannot reach a match are dropped, and an entry and an exit node are added. `classes`
    gives the characters that each symbol of `machine` stands for.
    """
    # Starting from the distances splits a long chain at once, and not one state a round.
    block = distances(machine)
    moves = {s: [(c, t) for c, t in sorted(machine.map[s].items()) if t in block] for s in block}
    while True:
        checkpoint()
        names: dict[object, int] = {}
        refined = {
            state: names.setdefault((block[state], *[(c, block[t]) for c, t in out]), len(names))
            for state, out in sorted(moves.items())
        }
        settled, block = len(names) == len(set(block.values())), refined
        if settled:
            break
    graph: _Graph = {_ENTRY: {block[machine.initial]: EMPTY} if machine.initial in block else {}}
    for name, state in {name: state for state, name in block.items()}.items():
        labels: dict[int, list[tuple[int, int]]] = {}
        for index, target in moves[state]:
            labels.setdefault(block[target], []).extend(classes[index].ranges())
        graph[name] = {t: terms.one_of(Characters.between(*r)) for t, r in labels.items()}
        if state in machine.finals:
            graph[name][_EXIT] = EMPTY
    return graph


def _eliminate(graph: _Graph) -> Term:
    """Turn a graph of states into one term, by removing its states one at a time."""
    sources: dict[int, set[int]] = {state: set() for state in (*graph, _EXIT)}
    for state, out in graph.items():
        for target in out:
            sources[target].add(state)

    def weight(state: int) -> tuple[int, int, int]:
        """Rank `state` by how much its removal grows the pattern, and then by size,
        to keep chains balanced.
        """
        entering = [graph[source][state].size for source in sources[state] - {state}]
        leaving = [label.size for target, label in graph[state].items() if target != state]
        loop = graph[state][state].size if state in graph[state] else 0
        growth = sum(entering) * (len(leaving) - 1) + sum(leaving) * (len(entering) - 1)
        growth += loop * (len(entering) * len(leaving) - 1)
        return growth, sum(entering) + sum(leaving), state

    queue = sorted(weight(state) for state in graph if state != _ENTRY)
    while queue:
        checkpoint()
        state = (entry := heapq.heappop(queue))[-1]
        if state not in graph:
            continue
        if entry != (current := weight(state)):
            heapq.heappush(queue, current)
            continue
        out = graph.pop(state)
        loop = terms.repeat(out.pop(state, NOTHING), 0, UNBOUNDED)
        for target in out:
            sources[target].remove(state)
        for source in sources.pop(state) - {state}:
            entering = graph[source].pop(state)
            for target, leaving in out.items():
                path = terms.sequence(entering, loop, leaving)
                label = graph[source][target] = terms.choice(
                    (graph[source].get(target, NOTHING), path)
                )
                sources[target].add(source)
                if label.size > MAX_SIZE:
                    raise too_complex()
    return graph[_ENTRY].get(_EXIT, NOTHING)


def _write(term: Term) -> str:
    """Write a plain `term` as a regex that llguidance, outlines-core and Python all read alike."""
    match term.kind:
        case Kind.CHARACTER:
            return _write_characters(term.characters)
        case Kind.SEQUENCE:
            runs = [(item, len(list(run))) for item, run in groupby(term.items)]
            return "".join(_write(item) if n == 1 else _repeated(item, n, n) for item, n in runs)
        case Kind.REPEAT:
            return _repeated(term.items[0], term.low, term.high)
    return f"(?:{'|'.join(sorted(map(_write, term.items)))})" if term.items else r"[^\s\S]"


def _repeated(term: Term, low: int, high: float) -> str:
    """Write `term` with a quantifier for `low` to `high` rounds."""
    body = _write(term) if term.kind in (Kind.CHARACTER, Kind.CHOICE) else f"(?:{_write(term)})"
    if high == UNBOUNDED:
        return body + ("*" if low == 0 else "+" if low == 1 else f"{{{low},}}")
    return f"{body}{{{low}}}" if low == high else f"{body}{{{low},{int(high)}}}"


@cached()
def _write_characters(characters: Characters) -> str:
    """Write a set of characters as one character or as a class."""
    if characters == EVERY:
        return "(?s:.)"
    negated = LAST in characters
    ranges = (~characters if negated else characters).ranges()
    listed = "".join(_escaped(a) if a == b else f"{_escaped(a)}-{_escaped(b)}" for a, b in ranges)
    if negated:
        return f"[^{listed}]"
    return listed if ranges[0][0] == ranges[-1][1] else f"[{listed}]"


def _escaped(code: int) -> str:
    """Write one code point, with a hex escape unless it is an ASCII letter or digit."""
    if code < 0x80:
        return chr(code) if chr(code).isalnum() else rf"\x{code:02x}"
    return rf"\u{code:04x}" if code <= 0xFFFF else rf"\U{code:08x}"
