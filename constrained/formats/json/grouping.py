"""Grouping tokens by where they take a string or a number. The groups serve every schema."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import reduce
from operator import or_

from ...caching import charge
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..patterns.automaton import AutomatonState
from ..patterns.numerals import Numeral
from ..quotes.spans import QuoteState
from ..schema.strings import PatternState
from ..string_state import StringState
from .quotes import QuoteTokens, quote_tokens
from .states import admits, is_free
from .texts import TokenSet
from .trie import ScalarTokens

_CLOSES = "closes"


class TokenGroups:
    """The tokens that are legal inside a scalar, split into those that stay in it and those that
    end it.

    `shapes` holds the scalar's state under each shape that it may still have.
    """

    def __init__(
        self, scalars: ScalarTokens, shapes: tuple[StringState | Numeral, ...], apart: bool
    ):
        self._scalars, self._shapes = scalars, shapes
        inner, ways = 0, {tuple[int, ...](): ~scalars.texts.empty if apart else -1}
        for at, progress in enumerate(shapes):
            outcomes = _outcomes(scalars, progress)
            closers = outcomes.pop(_CLOSES, 0)
            inner = reduce(or_, outcomes.values(), inner)
            halves = (((at,), closers), ((), ~closers))
            split = ((way + more, ways[way] & half) for way in ways for more, half in halves)
            ways = {way: subset for way, subset in split if subset}
        self.inner = scalars.mask(inner)
        """The tokens that stay inside the scalar."""
        self.closing = [(way, scalars.branch(subset)) for way, subset in ways.items() if way]
        """The tokens that end the scalar, grouped by the indexes of the shapes that it then fits.

        With `apart`, tokens that end it without adding text are left to the caller.
        """
        self._alike: list[Mask] | None = None

    def alike(self, vocabulary: Vocabulary) -> list[Mask]:
        """Split the tokens that stay inside the scalar into groups whose tokens all leave the same
        ending. The result is cached.
        """
        if self._alike is None:
            self._alike = self._split(vocabulary)
        return self._alike

    def _split(self, vocabulary: Vocabulary) -> list[Mask]:
        """Group the tokens that stay inside the scalar, so that those of one group leave the same
        ending under every shape that the scalar may have.
        """
        parts, inner = [-1], 0
        for progress in self._shapes:
            outcomes = _outcomes(self._scalars, progress)
            outcomes.pop(_CLOSES, 0)
            if isinstance(progress, QuoteState):
                groups = quote_tokens(self._scalars, progress, False).alike(vocabulary)
                outcomes = {group: self._scalars.subset(group) for group in groups}
            staying = reduce(or_, outcomes.values(), 0)
            split = (part & subset for part in parts for subset in (*outcomes.values(), ~staying))
            parts, inner = list(filter(None, split)), inner | staying
        return [self._scalars.mask(part) for part in parts if part & inner]


def group_tokens(
    scalars: ScalarTokens, shapes: tuple[StringState | Numeral, ...], apart: bool
) -> TokenGroups | QuoteTokens:
    """Return the tokens that may come inside a scalar, split into those that stay in it and those
    that end it.

    `shapes` holds the scalar's state under each shape that it may still have. With `apart`, the
    tokens that end it without adding text are left out.
    """
    if len(shapes) == 1 and isinstance(shapes[0], QuoteState):
        return quote_tokens(scalars, shapes[0], apart)
    key = (
        apart,
        *[it.signature(scalars.longest) if type(it) is PatternState else it for it in shapes],
    )
    found: TokenGroups | None = scalars.memo.get(key)
    if found is None:
        found = TokenGroups(scalars, shapes, apart)
        if QuoteState not in map(type, shapes):  # A source text stays out of shared caches.
            scalars.memo.put(key, found)
    return found


def _outcomes(scalars: ScalarTokens, progress: StringState | Numeral) -> dict[Hashable, TokenSet]:
    """Group the tokens that are legal in a string or number at the state `progress`.

    Those that end the scalar are under the key `_CLOSES`, and the others are keyed by the state
    that they lead to.
    """
    reached: Iterable[tuple[PatternState | Numeral, Hashable, TokenSet]]
    if isinstance(progress, PatternState):
        borders, reached = progress.borders, _follow(scalars, progress)
    elif isinstance(progress, Numeral):
        run = scalars.texts.run(progress, Numeral.moves, scalars.longest)
        borders, reached = (), ((numeral, numeral, subset) for numeral, subset in run.items())
    else:
        assert isinstance(progress, QuoteState)
        tokens = quote_tokens(scalars, progress, False)
        closers = (token for _, branch in tokens.closing for _, token in branch.entries)
        closing = Mask.allowing(scalars.size, closers)
        return {_CLOSES: scalars.subset(closing), progress: scalars.subset(tokens.inner)}
    stops = scalars.memo.fetch(("stops", borders), lambda: scalars.stops(borders))
    outcomes: dict[Hashable, TokenSet] = defaultdict(int)
    for moved, place, arrived in reached:
        if (unusual := arrived & scalars.unusual) != arrived:
            outcomes[place, b""] |= arrived ^ unusual
        for (_, pending, rest, needless), stopping in stops:
            if not unusual:
                break
            if not (subset := unusual & stopping):
                continue
            unusual ^= subset
            if needless and not is_free(progress):
                continue
            if rest is None and (not pending or admits(moved, pending)):
                outcomes[place, pending] |= subset
            elif rest is not None and moved.is_whole:
                outcomes[_CLOSES] |= subset
    return outcomes


def _follow(
    scalars: ScalarTokens, progress: PatternState
) -> Iterator[tuple[PatternState, Hashable, TokenSet]]:
    """Yield the groups of tokens whose text a string in the state `progress` can go on with.

    Before each come the state that it leads to, and a key that states with one ending share.
    """
    texts, reached = scalars.texts, _reached(scalars, progress)
    for lengths in progress.alike_lengths(scalars.longest):
        among = None if len(lengths) > scalars.longest else texts.of_lengths(lengths)
        for state, subset in reached.items():
            subset = subset if among is None else subset & among
            if subset and (moved := progress.at(state, lengths.start)) is not None:
                yield moved, (moved.state, moved.least), subset


def _reached(scalars: ScalarTokens, progress: PatternState) -> dict[AutomatonState, TokenSet]:
    """Group the tokens by the state that they lead the automaton of `progress` to.

    The result is cached, and also serves any later string that has less room left.
    """
    automaton, depth = progress.completer.automaton, int(min(progress.most, scalars.longest))
    reached: dict[AutomatonState, TokenSet]
    known_depth, reached = scalars.memo.get(key := (automaton, progress.state), (-1, {}))
    if known_depth < depth:
        reached = scalars.texts.run(progress.state, automaton.moves, depth)
        charge(sum(subset.bit_length() for subset in reached.values()) // 8)
        scalars.memo.pop(key, None)
        scalars.memo.put(key, (depth, reached))
    return reached
