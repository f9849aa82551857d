"""A term as a deterministic automaton, built only as far as it is walked."""

from __future__ import annotations

import json
from collections import deque
from typing import TYPE_CHECKING, NamedTuple

from ...caching import cached, cached_property, charge
from ...checkpoints import checkpoint
from .characters import Characters, partition, rank
from .derivatives import NO_CHARACTER, Derivation, ends
from .terms import NOTHING, UNBOUNDED, Kind, Term

if TYPE_CHECKING:
    from interegular.fsm import FSM

# An automaton forgets what it has worked out once it holds this much, counted in terms.
_MEMORY = 50_000
# Exploring gives up at states this complex on average, so that a hostile pattern fails quickly.
_WORK_PER_STATE = 60


class AutomatonState(NamedTuple):
    term: Term
    before: int = NO_CHARACTER


class Edge(NamedTuple):
    characters: Characters
    filler: str
    target: AutomatonState


DEAD = AutomatonState(NOTHING)


class _TooLargeError(Exception):
    pass


class Automaton:
    """States are values and every table is a memo, so threads share one without a lock."""

    def __init__(self, term: Term):
        self.term = term
        self.start = AutomatonState(term)
        self._moves: dict[AutomatonState, dict[str, AutomatonState]] = {}
        self._states: dict[AutomatonState, AutomatonState] = {}
        self._fillers: dict[str, str] = {}
        self._edges: dict[AutomatonState, tuple[Edge, ...]] = {}
        self._merged: dict[AutomatonState, list[tuple[Characters, AutomatonState]]] = {}
        self._unions: dict[int, Characters] = {}
        self._heads: dict[Term, frozenset[int]] = {}
        self._derived: dict[tuple[int, int], dict[Term, Term]] = {}
        self._held = 0

    @cached_property
    def classes(self) -> list[tuple[Characters, str]]:
        """The characters that act alike, each class with its best filler, and the best first."""
        sets = {part.characters for part in self.term.parts() if part.characters}
        classes = [(characters, next(iter(characters))) for characters in partition(sets)]
        return sorted(classes, key=lambda entry: rank(entry[1]))

    @cached_property
    def borders(self) -> tuple[int, ...]:
        """Where one class gives way to another, beyond ASCII."""
        return tuple(sorted({at for it, _ in self.classes for at in it.bounds if at > 0x7F}))

    def accepts(self, state: AutomatonState) -> bool:
        return ends(*state)

    def step(self, state: AutomatonState, character: str) -> AutomatonState:
        """`DEAD` has no ending. Unless the term is plain, other states may have none either."""
        moves = self._moves.get(state) or self._moves.setdefault(state, {})
        filler = self._fillers.get(character) or self._filler(character)
        target = moves.get(filler)
        if target is None:
            target = self._derive(state, ord(filler))
            # One object for each state spares the garbage collector.
            target = moves[filler] = self._states.setdefault(target, target)
        return target

    def walk(self, state: AutomatonState, text: str) -> AutomatonState:
        for character in text:
            state = self.step(state, character)
        return state

    def edges(self, state: AutomatonState) -> tuple[Edge, ...]:
        edges = self._edges.get(state)
        if edges is None:
            moves = (Edge(*entry, self.step(state, entry[1])) for entry in self.classes)
            edges = self._edges[state] = tuple(edge for edge in moves if edge.target != DEAD)
        return edges

    def moves(self, state: AutomatonState) -> list[tuple[Characters, AutomatonState]]:
        """`edges`, with one for each target. Classes that the state treats alike derive once."""
        moves = self._merged.get(state)
        if moves is None:
            targets: dict[AutomatonState, int] = {}
            for chosen in self._alike(state.term):
                target = self.step(state, self.classes[chosen.bit_length() - 1][1])
                targets[target] = targets.get(target, 0) | chosen
            targets.pop(DEAD, 0)
            moves = self._merged[state] = [(self._union(targets[it]), it) for it in targets]
        return moves

    def explored(self, limit: int) -> FSM | None:
        """The whole automaton over the indexes of `classes`, or None past `limit` states."""
        # Imported here, as plain patterns in a schema never need it.
        from interegular.fsm import Alphabet, OblivionError, crawl

        seen, work = {self.start}, 0

        def follow(state: AutomatonState, index: int) -> AutomatonState:
            nonlocal work
            target = self.step(state, self.classes[index][1])
            if target == DEAD:
                raise OblivionError
            if target not in seen:
                seen.add(target)
                work += _breadth(target.term)
                if len(seen) > limit or work > limit * _WORK_PER_STATE:
                    raise _TooLargeError
            return target

        alphabet = Alphabet({filler: index for index, (_, filler) in enumerate(self.classes)})
        try:
            return crawl(alphabet, self.start, self.accepts, follow)
        except _TooLargeError:
            return None

    def longest_ending(self, limit: int) -> float:
        """At least the most characters that any state needs to end; unbounded if not known."""
        if self.term.plain:
            return self.plain_longest_ending
        machine = self.explored(limit)
        if machine is None:
            return self.term.longest
        return max(distances(machine).values(), default=0)

    @cached_property
    def plain_longest_ending(self) -> float:
        """`longest_ending`, where it can be told without exploring."""
        return _longest_ending(self.term) if self.term.plain else UNBOUNDED

    @cached_property
    def filler_width(self) -> int:
        """At least the bytes that a character of a shortest ending takes in JSON."""
        if self.term.plain:
            fillers = [next(iter(part.characters)) for part in self.term.parts() if part.characters]
        else:
            fillers = [filler for _, filler in self.classes]
        worst = max(map(rank, fillers), default=0)
        return max(_width(f) for _, f in self.classes if rank(f) <= worst or not fillers)

    def _alike(self, term: Term) -> list[int]:
        """Sets of classes, a bit for each, that `term` does not tell apart and may start with."""
        if not term.plain:
            return [1 << at for at in range(len(self.classes))]
        parts, rest = list[int](), -1
        for head in self._first(term):
            halves = (half for part in parts for half in (part & head, part & ~head))
            parts, rest = list(filter(None, (*halves, rest & head))), rest & ~head
        return parts

    def _first(self, term: Term) -> frozenset[int]:
        """The set of classes of each character that a plain `term` may start with."""
        heads = self._heads.get(term)
        if heads is None:
            heads = frozenset()
            if term.kind is Kind.CHARACTER:
                codes = (ord(filler) for _, filler in self.classes)
                heads |= {sum(1 << at for at, code in enumerate(codes) if code in term.characters)}
            for item in term.items:
                heads |= self._first(item)
                if item.shortest and term.kind is Kind.SEQUENCE:
                    break
            self._heads[term] = heads
        return heads

    def _union(self, chosen: int) -> Characters:
        if chosen not in self._unions:
            members = (it for at, (it, _) in enumerate(self.classes) if chosen >> at & 1)
            self._unions[chosen] = Characters.between(*(r for it in members for r in it.ranges()))
        return self._unions[chosen]

    def _filler(self, character: str) -> str:
        """The character that stands for all that act like this one."""
        code = ord(character)
        filler = next((filler for group, filler in self.classes if code in group), character)
        if len(self._fillers) < _MEMORY:
            self._fillers[character] = filler
        return filler

    def _derive(self, state: AutomatonState, code: int) -> AutomatonState:
        checkpoint()
        if self._held > _MEMORY:
            self._moves, self._states, self._edges, self._derived = {}, {}, {}, {}
            self._merged, self._heads, self._held = {}, {}, 0
        step = Derivation(code, state.before, self._derived.setdefault((code, state.before), {}))
        term = step.rest(state.term)
        self._held += 1 + step.work
        charge(400 * (1 + step.work))
        return AutomatonState(
            term, self._as_seen_behind(code) if term.looks_behind else NO_CHARACTER
        )

    def _as_seen_behind(self, code: int) -> int:
        """One character for all that no look-behind tells from `code`."""
        return next((group.bounds[0] for group in self._behind if code in group), code)

    @cached_property
    def _behind(self) -> list[Characters]:
        return partition({p.characters for p in self.term.parts() if p.kind >= Kind.BEHIND})


@cached(2000)
def automaton_of(term: Term) -> Automaton:
    return Automaton(term)


def distances(machine: FSM) -> dict[int, int]:
    """The fewest characters from each state to an ending. A state with no ending is left out."""
    sources: dict[int, set[int]] = {}
    for state, moves in machine.map.items():
        for target in moves.values():
            sources.setdefault(target, set()).add(state)
    found = dict.fromkeys(machine.finals, 0)
    pending = deque(found)
    while pending:
        state = pending.popleft()
        for source in sources.get(state, ()):
            if source not in found:
                found[source] = found[state] + 1
                pending.append(source)
    return found


def _longest_ending(term: Term) -> float:
    match term.kind:
        case Kind.SEQUENCE:
            most = rest = 0.0
            for item in reversed(term.items):
                most = max(most, _longest_ending(item) + rest)
                rest += item.shortest
            return most
        case Kind.CHOICE:
            return max(map(_longest_ending, term.items), default=0)
        case Kind.REPEAT:
            return _longest_ending(term.items[0]) + max(term.low - 1, 0) * term.items[0].shortest
    return 1 if term.kind is Kind.CHARACTER else UNBOUNDED


def _breadth(term: Term) -> int:
    """How many alternatives a state tracks."""
    if term.kind in (Kind.CHOICE, Kind.ALL, Kind.NOT):
        return sum(map(_breadth, term.items))
    return 1


def _width(character: str) -> int:
    return len(json.dumps(character, ensure_ascii=False).encode()) - 2
