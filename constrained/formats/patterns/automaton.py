"""A regular expression as a deterministic automaton, which is built only as far as it is walked."""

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
    """A state: the term that the rest of the text must match, and the last character
    for a look-behind.
    """

    term: Term
    before: int = NO_CHARACTER


class Edge(NamedTuple):
    """A transition on a class of `characters`, of which `filler` is the most readable one."""

    characters: Characters
    filler: str
    target: AutomatonState


DEAD = AutomatonState(NOTHING)


class _TooLargeError(Exception):
    """Raised to stop exploring an automaton that has passed its limit."""


class Automaton:
    """The lazily built automaton of one term.

    States are plain values and every table is a cache, so threads share it without a lock.
    """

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
        """The sets of characters that the pattern treats alike, each with its most readable member.

        The set whose member reads best comes first.
        """
        sets = {part.characters for part in self.term.parts() if part.characters}
        classes = [(characters, next(iter(characters))) for characters in partition(sets)]
        return sorted(classes, key=lambda entry: rank(entry[1]))

    @cached_property
    def borders(self) -> tuple[int, ...]:
        """The code points beyond ASCII at which one class of characters gives way to another."""
        return tuple(sorted({at for it, _ in self.classes for at in it.bounds if at > 0x7F}))

    def accepts(self, state: AutomatonState) -> bool:
        """Tell whether the text may end in `state`."""
        return ends(*state)

    def step(self, state: AutomatonState, character: str) -> AutomatonState:
        """Return the state after `character`, which is `DEAD` if the pattern clearly forbids it.

        Unless the term is plain, a state other than `DEAD` may also have no way to reach a match.
        """
        moves = self._moves.get(state) or self._moves.setdefault(state, {})
        filler = self._fillers.get(character) or self._filler(character)
        target = moves.get(filler)
        if target is None:
            target = self._derive(state, ord(filler))
            # One object for each state spares the garbage collector.
            target = moves[filler] = self._states.setdefault(target, target)
        return target

    def walk(self, state: AutomatonState, text: str) -> AutomatonState:
        """Return the state after all the characters of `text`."""
        for character in text:
            state = self.step(state, character)
        return state

    def edges(self, state: AutomatonState) -> tuple[Edge, ...]:
        """Return one transition out of `state` for each set of alike characters that it allows."""
        edges = self._edges.get(state)
        if edges is None:
            moves = (Edge(*entry, self.step(state, entry[1])) for entry in self.classes)
            edges = self._edges[state] = tuple(edge for edge in moves if edge.target != DEAD)
        return edges

    def moves(self, state: AutomatonState) -> list[tuple[Characters, AutomatonState]]:
        """Return the transitions out of `state`, merged so that there is one for each target."""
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
        """Build every reachable state, and return them as an interegular state machine.

        Its symbols are the indexes of `classes`, the sets of characters that act alike. The result
        is None if there are more than `limit` states, or if they are too complex.
        """
        # Imported here, as plain patterns in a schema never need it.
        from interegular.fsm import Alphabet, OblivionError, crawl

        seen, work = {self.start}, 0

        def follow(state: AutomatonState, index: int) -> AutomatonState:
            """Return the state after the class at `index`, and count it against the limit."""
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
        """Return an upper bound on the characters that any state needs to complete a match.

        At most `limit` states are explored. Beyond that, the bound is the longest match's length.
        """
        if self.term.plain:
            return self.plain_longest_ending
        machine = self.explored(limit)
        if machine is None:
            return self.term.longest
        return max(distances(machine).values(), default=0)

    @cached_property
    def plain_longest_ending(self) -> float:
        """An upper bound on the characters that any state needs to complete a match.

        It is read off the term without exploring, and is infinite unless the term is plain.
        """
        return _longest_ending(self.term) if self.term.plain else UNBOUNDED

    @cached_property
    def filler_width(self) -> int:
        """An upper bound on the JSON bytes of each character of a shortest ending."""
        if self.term.plain:
            fillers = [next(iter(part.characters)) for part in self.term.parts() if part.characters]
        else:
            fillers = [filler for _, filler in self.classes]
        worst = max(map(rank, fillers), default=0)
        return max(_width(f) for _, f in self.classes if rank(f) <= worst or not fillers)

    def _alike(self, term: Term) -> list[int]:
        """Group the characters that `term` may start with, so that each group leads to one state.

        A group is an integer whose bit `i` stands for the set of characters `classes[i]`.
        """
        if term.looks_behind:
            return [1 << at for at in range(len(self.classes))]
        parts, rest = list[int](), (1 << len(self.classes)) - 1
        for head in self._first(term):
            halves = (half for part in parts for half in (part & head, part & ~head))
            parts, rest = list(filter(None, (*halves, rest & head))), rest & ~head
        # A negation also lives on after a character that none of its parts can read.
        return parts if term.plain or not rest else [*parts, rest]

    def _first(self, term: Term) -> frozenset[int]:
        """Return the sets of characters that `term` tests the first character of a text against.

        Each is an integer whose bit `i` stands for the characters of `classes[i]`.
        """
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
        """Return the characters of all the sets `classes[i]` whose bit `i` is set in `chosen`."""
        if chosen not in self._unions:
            members = (it for at, (it, _) in enumerate(self.classes) if chosen >> at & 1)
            self._unions[chosen] = Characters.between(*(r for it in members for r in it.ranges()))
        return self._unions[chosen]

    def _filler(self, character: str) -> str:
        """Return the most readable character that the pattern treats just like `character`."""
        code = ord(character)
        filler = next((filler for group, filler in self.classes if code in group), character)
        if len(self._fillers) < _MEMORY:
            self._fillers[character] = filler
        return filler

    def _derive(self, state: AutomatonState, code: int) -> AutomatonState:
        """Compute the state after the character `code`.

        Old results are dropped when they are too many.
        """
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
        """Return one stand-in for all the characters that no look-behind tells from `code`."""
        return next((group.bounds[0] for group in self._behind if code in group), code)

    @cached_property
    def _behind(self) -> list[Characters]:
        """The classes of characters that the term's look-behinds tell apart."""
        return partition({p.characters for p in self.term.parts() if p.kind >= Kind.BEHIND})


@cached(2000)
def automaton_of(term: Term) -> Automaton:
    """Return the cached automaton of `term`."""
    return Automaton(term)


def distances(machine: FSM) -> dict[int, int]:
    """Map each state that can end to the fewest characters that it needs to do so."""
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
    """Return an upper bound on the characters that complete any partial match of a plain `term`."""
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
    """Count the alternatives and conditions at the top of `term`, as a measure of its cost."""
    if term.kind in (Kind.CHOICE, Kind.ALL, Kind.NOT):
        return sum(map(_breadth, term.items))
    return 1


def _width(character: str) -> int:
    """Return the number of bytes that `character` takes inside a JSON string."""
    return len(json.dumps(character, ensure_ascii=False).encode()) - 2
