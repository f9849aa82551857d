"""An Earley parser that knows the cheapest way to finish, which llguidance's parser
does not tell.
"""

from __future__ import annotations

import threading
from typing import NamedTuple
from weakref import WeakValueDictionary

from ...caching import Cache, cached
from ...checkpoints import checkpoint
from ..patterns import terms
from ..patterns.characters import Characters
from ..patterns.terms import EMPTY, Kind, Term
from .rules import NO_PLAN, Plan, Rules, Symbol, joined, symbol_of

# The head of the item for the whole text.
_TOP: Symbol = 0


class Item(NamedTuple):
    """An Earley item: once `rest` is read, the rule `head`, which began at `origin`, is complete.

    An `origin` of None stands for the set that holds the item.
    """

    rest: Term
    head: Symbol
    origin: EarleySet | None


class EarleySet:
    """The parses that are open between two lexemes.

    Sets are interned, so a loop returns to the same one.
    """

    __slots__ = ("__weakref__", "accepts", "plans", "waiting")

    def __init__(self) -> None:
        self.accepts = False
        self.waiting: dict[Symbol, set[Item]] = {}  # What each symbol would turn into.
        self.plans: dict[Symbol, Plan] = {_TOP: (0, "")}  # How to finish after each symbol.


class Chart:
    """Builds the Earley sets of one grammar, as far as a text reaches."""

    def __init__(self, rules: Rules):
        self._rules = rules
        self._plans: Cache[Term, Plan] = Cache()
        self._sets: WeakValueDictionary[frozenset[Item], EarleySet] = WeakValueDictionary()
        self._lock = threading.Lock()
        self._bodies = {symbol: self._skippable(body) for symbol, body in rules.bodies.items()}
        self.start = self._build(frozenset({Item(self._skippable(rules.start), _TOP, None)}))

    def scan(self, earley_set: EarleySet, lexemes: tuple[Symbol, ...]) -> EarleySet:
        """Return the parser's state after it reads one more lexeme in the state `earley_set`.

        `lexemes` lists every terminal that the text of that lexeme matches.
        """
        kernel = frozenset(self._advanced(earley_set, lexemes))
        following = self._sets.get(kernel)
        if following is None:
            following = self._build(kernel)
            with self._lock:
                following = self._sets.setdefault(kernel, following)
        return following

    def _skippable(self, body: Term) -> Term:
        """Return a rule's `body` with each reference to a rule that may be empty made optional.

        The parser then never has to complete a rule at the place where it began.
        """

        def mention(symbol: Characters) -> Term:
            """Return the term of one symbol, as an optional one if it may be empty."""
            term = terms.one_of(symbol)
            return term if self._plan(term)[0] else terms.repeat(term, 0, 1)

        return terms.substituted(body, mention)

    def _advanced(self, earley_set: EarleySet, symbols: tuple[Symbol, ...]) -> list[Item]:
        """Return the items of `earley_set` that wait for one of `symbols`, moved past it."""
        items = (item for symbol in symbols for item in earley_set.waiting.get(symbol, ()))
        return [Item(rest, head, origin or earley_set) for rest, head, origin in items]

    def _build(self, kernel: frozenset[Item]) -> EarleySet:
        """Build the Earley set of the `kernel` items, by prediction and completion."""
        earley_set, seen, pending = EarleySet(), set(kernel), list(kernel)
        bodies = self._bodies
        while pending:
            checkpoint()
            rest, head, origin = pending.pop()
            fresh = []
            if rest.shortest == 0 and head == _TOP:
                earley_set.accepts = True
            elif rest.shortest == 0 and origin is not None:
                fresh += self._advanced(origin, (head,))
            for symbol, after in _firsts(rest):
                if symbol in bodies and after is EMPTY:
                    # A tail call, so that right recursion does not pile up origins.
                    fresh.append(Item(bodies[symbol], head, origin))
                    continue
                earley_set.waiting.setdefault(symbol, set()).add(Item(after, head, origin))
                if symbol in bodies:
                    fresh.append(Item(bodies[symbol], symbol, None))
            pending += (new := set(fresh) - seen)
            seen |= new
        self._make_plans(earley_set)
        return earley_set

    def _make_plans(self, earley_set: EarleySet) -> None:
        """Record in `earley_set` the cheapest lexemes that end the text after each next symbol."""
        changed = True
        while changed:
            changed = False
            for symbol, items in earley_set.waiting.items():
                plan = min(
                    joined(self._plan(rest), (origin or earley_set).plans.get(head, NO_PLAN))
                    for rest, head, origin in items
                )
                if plan < earley_set.plans.get(symbol, NO_PLAN):
                    earley_set.plans[symbol] = plan
                    changed |= symbol in self._bodies

    def _plan(self, term: Term) -> Plan:
        """Return the cheapest lexemes that `term` derives. The result is cached."""

        def make() -> Plan:
            """Compute the plan of a sequence from those of its parts, or else ask the rules."""
            # What is left of a long rule shares its parts with the rest of it.
            parts = term.items if term.kind is Kind.SEQUENCE else ()
            return joined(*map(self._plan, parts)) if parts else self._rules.plan(term)

        return self._plans.fetch(term, make)


@cached()
def _firsts(term: Term) -> tuple[tuple[Symbol, Term], ...]:
    """Return each symbol that `term` may start with, paired with what is then left of the term."""
    match term.kind:
        case Kind.CHARACTER:
            return ((symbol_of(term), EMPTY),)
        case Kind.CHOICE:
            return tuple(first for item in term.items for first in _firsts(item))
        case Kind.REPEAT:
            more = terms.repeat(term.items[0], max(term.low - 1, 0), term.high - 1)
            return tuple((s, terms.sequence(after, more)) for s, after in _firsts(term.items[0]))
    firsts = []
    for index, item in enumerate(term.items):
        tail = term.items[index + 1 :]
        firsts += [(symbol, terms.sequence(after, *tail)) for symbol, after in _firsts(item)]
        if item.shortest:
            break
    return tuple(firsts)
