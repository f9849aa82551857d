"""Regular expressions as trees of terms, with look-around, intersection and complement.

Terms are interned and lightly normalised. So equal terms are the same object, and a term has
finitely many derivatives. `ALL` and `NOT` describe the whole rest of the text, so they stand only
at the end of a term.
"""

from __future__ import annotations

import enum
import math
import threading
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import itemgetter, le
from weakref import WeakValueDictionary

from ...caching import cached, charge
from .characters import EVERY, Characters

UNBOUNDED = math.inf
_LONG, _GROUP = 128, 16


class Kind(enum.IntEnum):
    """The operator at a node of a regular expression."""

    CHARACTER = enum.auto()
    SEQUENCE = enum.auto()
    CHOICE = enum.auto()
    REPEAT = enum.auto()
    ALL = enum.auto()
    NOT = enum.auto()
    AHEAD = enum.auto()
    BEHIND = enum.auto()
    NOT_BEHIND = enum.auto()


class Term:
    """A node of a regular expression. Build it with the functions of this module.

    A `plain` term has only characters, sequences, choices and repeats. `shortest` and `longest`
    bound the length of a match, and are exact for a plain term.
    """

    __slots__ = (
        *("__weakref__", "characters", "depth", "high", "items", "kind", "longest"),
        *("looks_behind", "low", "plain", "shortest", "size"),
    )

    def __init__(
        self, kind: Kind, items: tuple[Term, ...], characters: Characters, low: int, high: float
    ):
        self.kind = kind
        self.items = items
        self.characters = characters
        self.low = low
        self.high = high
        plain, looks_behind, size, depth = kind <= Kind.REPEAT, kind >= Kind.BEHIND, 1, 0
        for item in items:
            plain &= item.plain
            looks_behind |= item.looks_behind
            size += item.size
            depth = max(depth, item.depth)
        self.plain: bool = plain
        self.looks_behind: bool = looks_behind
        self.size: int = size + len(characters.bounds) // 2
        self.depth: int = depth + 1
        lengths = self._lengths()
        self.shortest: float = lengths[0]
        self.longest: float = lengths[1]

    def _lengths(self) -> tuple[float, float]:
        """Compute the least and the greatest length of a match from those of the items."""
        least = [item.shortest for item in self.items]
        most = [item.longest for item in self.items]
        match self.kind:
            case Kind.CHARACTER:
                return 1, 1
            case Kind.SEQUENCE:
                return sum(least), sum(most)
            case Kind.CHOICE:
                return min(least, default=UNBOUNDED), max(most, default=0)
            case Kind.REPEAT:
                return least[0] * self.low, most[0] and most[0] * self.high
            case Kind.ALL:
                return max(least), min(most)
            case Kind.NOT:
                return 0, UNBOUNDED
        return 0, 0

    def parts(self) -> Iterator[Term]:
        """Yield this term and each distinct term within it."""
        seen, pending = {self}, [self]
        while pending:
            term = pending.pop()
            yield term
            fresh = set(term.items) - seen
            seen |= fresh
            pending += fresh


_NONE = Characters()
_interned: WeakValueDictionary[object, Term] = WeakValueDictionary()
_lock = threading.Lock()


def _term(
    kind: Kind,
    items: tuple[Term, ...] | frozenset[Term] = (),
    characters: Characters = _NONE,
    low: int = 0,
    high: float = 0,
) -> Term:
    """Return the one interned term that has these fields."""
    key = (kind, items, characters.bounds, low, high)
    term = _interned.get(key)
    if term is None:
        charge(500 + 16 * len(items))
        with _lock:
            term = _interned.setdefault(key, Term(kind, tuple(items), characters, low, high))
    return term


EMPTY = _term(Kind.SEQUENCE)
NOTHING = _term(Kind.CHOICE)
ANY = _term(Kind.CHARACTER, characters=EVERY)
ANYTHING = _term(Kind.REPEAT, (ANY,), high=UNBOUNDED)
START = _term(Kind.NOT_BEHIND, characters=EVERY)
END = _term(Kind.AHEAD, (EMPTY,))


def one_of(characters: Characters) -> Term:
    """Return a term that matches any one of `characters`."""
    return _term(Kind.CHARACTER, characters=characters) if characters else NOTHING


@cached()
def character(value: str) -> Term:
    """Return a term that matches exactly the character `value`."""
    return one_of(Characters.of(value) & EVERY)


def literal(text: str) -> Term:
    """Return a term that matches exactly `text`."""
    return sequence(*map(character, text))


def sequence(*terms: Term) -> Term:
    """Return a term that matches `terms` one after the other."""
    items: list[Term] = []
    for term in terms:
        rest = term.items if term.kind is Kind.SEQUENCE else (term,)
        if items and rest and items[-1].kind is rest[0].kind is Kind.AHEAD:
            items[-1] = ahead(all_of(items[-1].items + rest[0].items))
            rest = rest[1:]
        elif items and rest and items[-1] is rest[0] is ANYTHING:
            rest = rest[1:]
        items += rest
    if NOTHING in items:
        return NOTHING
    while len(items) > _LONG and all(item.plain for item in items):
        # Each derivative copies the sequence, so a long one is cut into groups.
        runs = (items[at : at + _GROUP] for at in range(0, len(items), _GROUP))
        items = [_term(Kind.REPEAT, (sequence(*run),), low=1, high=1) for run in runs]
    return items[0] if len(items) == 1 else _term(Kind.SEQUENCE, tuple(items))


def choice(terms: Iterable[Term]) -> Term:
    """Return a term that matches any one of `terms`."""
    items = _flattened(Kind.CHOICE, terms)
    return next(iter(items)) if len(items) == 1 else _term(Kind.CHOICE, items or ())


def widest_choice(terms: Iterable[Term]) -> Term:
    """Return `choice(terms)`, less each alternative that is another one with lower upper limits.

    Such an alternative adds no match. Nested repeats, as in `(.{1,63}-){1,127}`, make very many.
    """
    options = _flattened(Kind.CHOICE, terms)
    if len(options) < 3:
        return choice(options)
    alike: dict[Hashable, list[tuple[tuple[float, ...], Term]]] = {}
    for option in options:
        items = option.items if option.kind is Kind.SEQUENCE else (option,)
        outline = tuple([(it.items, it.low) if it.high else it for it in items])
        alike.setdefault(outline, []).append((tuple([it.high for it in items]), option))
    kept = []
    for group in alike.values():
        widest: list[tuple[float, ...]] = []
        for limits, option in sorted(group, key=itemgetter(0), reverse=True):
            if not any(all(map(le, limits, other)) for other in widest):
                widest.append(limits)
                kept.append(option)
    return choice(kept)


def repeat(term: Term, low: int, high: float) -> Term:
    """Return a term that matches `term` from `low` to `high` times."""
    if low > high:
        return NOTHING
    if high == 0 or term is EMPTY or term is NOTHING:
        return NOTHING if low and term is NOTHING else EMPTY
    if low == high == 1:
        return term
    if term.plain and term.shortest == 0:
        low = 0
    if term.kind is Kind.REPEAT and term.low <= 1:
        return repeat(term.items[0], low * term.low, high * term.high)
    return _term(Kind.REPEAT, (term,), low=low, high=high)


def all_of(terms: Iterable[Term]) -> Term:
    """Return a term that matches the texts which all of `terms` match."""
    items = _flattened(Kind.ALL, terms) - {ANYTHING}
    if len(items) <= 1:
        return next(iter(items), ANYTHING)
    if any(item.kind is Kind.NOT and item.items[0] in items for item in items):
        return NOTHING
    term = _term(Kind.ALL, items)
    return NOTHING if term.shortest > term.longest or NOTHING in items else term


def negation(term: Term) -> Term:
    """Return a term that matches the texts which `term` does not."""
    if term is NOTHING or term is ANYTHING:
        return ANYTHING if term is NOTHING else NOTHING
    return term.items[0] if term.kind is Kind.NOT else _term(Kind.NOT, (term,))


def ahead(rest: Term) -> Term:
    """Return a look-ahead, which reads nothing and demands that all later text matches `rest`."""
    if rest is NOTHING or rest is ANYTHING:
        return NOTHING if rest is NOTHING else EMPTY
    return _term(Kind.AHEAD, (rest,))


def behind(characters: Characters, *, negated: bool = False) -> Term:
    """Return a look-behind, which demands that the previous character is one of `characters`.

    If `negated`, it demands that it is not, which also holds at the start of the text.
    """
    return _term(Kind.NOT_BEHIND if negated else Kind.BEHIND, characters=characters)


def substituted(term: Term, change: Callable[[Characters], Term]) -> Term:
    """Return a plain `term` with each set of characters in it replaced by `change(characters)`."""
    items = [substituted(item, change) for item in term.items]
    match term.kind:
        case Kind.SEQUENCE:
            return sequence(*items)
        case Kind.CHOICE:
            return choice(items)
        case Kind.REPEAT:
            return repeat(items[0], term.low, term.high)
    return change(term.characters)


def _flattened(kind: Kind, terms: Iterable[Term]) -> frozenset[Term]:
    """Collect `terms` in a set, replacing each one of this `kind` by its items."""
    items: list[Term] = []
    for term in terms:
        items += term.items if term.kind is kind else (term,)
    return frozenset(items)


def conjuncts(term: Term) -> tuple[Term, ...]:
    """Return the parts of an intersection, or `term` alone if it is none."""
    return term.items if term.kind is Kind.ALL else (term,)


def whole(term: Term) -> Term:
    """Simplify a `term` that has to match up to the end of the text.

    A leading look-ahead becomes an intersection with the rest of the term.
    """
    if term.kind is Kind.CHOICE:
        if ANYTHING in term.items:
            return ANYTHING
        return term if term.plain else choice(map(whole, term.items))
    first, *rest = term.items if term.kind is Kind.SEQUENCE and term.items else (term,)
    if first.kind is Kind.AHEAD:
        return all_of((first.items[0], whole(sequence(*rest))))
    return term


def ending(term: Term, *, anywhere: bool) -> Term:
    """Rewrite `term` without the anchors at its end, such as `$`, for matching a whole text.

    With `anywhere`, any text may follow an alternative that had no such anchor, as in a search.
    """
    if not term.plain:
        if term.kind is Kind.AHEAD and anywhere:
            return term.items[0]
        if term.kind is Kind.AHEAD and term.items[0].plain:
            return EMPTY if term.items[0].shortest == 0 else NOTHING
        if term.kind is Kind.SEQUENCE:
            return sequence(*term.items[:-1], ending(term.items[-1], anywhere=anywhere))
        if branches := _branches(term):
            return choice(ending(branch, anywhere=anywhere) for branch in branches)
    return sequence(term, ANYTHING) if anywhere else term


def starting(term: Term, *, anywhere: bool) -> Term:
    """Rewrite `term` without the anchors at its start, such as `^`, for matching a whole text.

    With `anywhere`, any text may precede an alternative that had no such anchor, as in a search.
    """
    if term is START:
        return EMPTY
    if term.looks_behind:
        if term.kind is Kind.SEQUENCE:
            first = starting(term.items[0], anywhere=anywhere)
            rest = sequence(*term.items[1:])
            return starting(rest, anywhere=False) if first is EMPTY else sequence(first, rest)
        if branches := _branches(term):
            return choice(starting(branch, anywhere=anywhere) for branch in branches)
    return sequence(ANYTHING, term) if anywhere else term


def _branches(term: Term) -> tuple[Term, ...]:
    """Return the alternatives of a choice or of an optional term, or nothing for another kind."""
    if term.kind is Kind.REPEAT and term.high == 1:
        return (EMPTY, term.items[0])
    return term.items if term.kind is Kind.CHOICE else ()
