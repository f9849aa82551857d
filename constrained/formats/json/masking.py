"""The tokens that may follow a state.

The vocabulary's trie is walked beside the state, and whole groups of tokens are taken at once.
A mask is the union of those groups, so schemas that allow the same groups share it. A token that
may act unlike its group is a suspect, and is walked by itself.
"""

from __future__ import annotations

import math

from ...caching import Cache
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..schema.strings import ANY_TEXT
from .endings import Endings
from .escapes import Stretch, typical
from .frames import NOVEL, Syntax
from .names import Names
from .sorting import sort, sort_roughly
from .states import (
    AFTER,
    COLON,
    IN_BARE,
    IN_KEY,
    KEY,
    OPENED,
    VALUE,
    Between,
    Scalar,
    State,
    between,
    walk,
)
from .suspects import closable, is_known, known_texts, suspects_of
from .trie import Branch, Scalars, root

_PUNCTUATION = {VALUE: b'"[{', KEY: b'"', COLON: b":", OPENED: b'"[{]}', AFTER: b",]}"}


class _Found:
    """What a walk has found. If it is `thorough`, the tokens of a group have the same ending."""

    __slots__ = ("groups", "singles", "suspects", "thorough")

    def __init__(self, thorough: bool):
        self.thorough = thorough
        self.groups: list[Mask] = []
        self.singles: list[int] = []
        self.suspects: list[int] = []


def _unions(vocabulary: Vocabulary) -> Cache[object, Mask]:
    return Cache(800)


class Masks:
    def __init__(self, syntax: Syntax, endings: Endings, vocabulary: Vocabulary):
        self._syntax = syntax
        self._endings = endings
        self._vocabulary = vocabulary
        limit = syntax.max_whitespace
        self._longest_run = limit if limit is not None and limit < vocabulary.longest else None
        self._root = vocabulary.table(root)
        self._unions = vocabulary.table(_unions)

    def after(self, state: State, data: bytes) -> State | None:
        moved = walk(state, data)
        is_dead = moved is None or (moved.frame.is_risky and not self._endings.is_live(moved))
        return None if is_dead else moved

    def mask(self, state: State) -> Mask:
        if type(state) is Between and state.gap:
            tight = between(state.frame, state.mode)
            mask = tight.memo.get("mask") or tight.memo.setdefault("mask", self.mask(tight))
            return self._within_gap(state, mask)
        found, tokens = _Found(thorough=False), self._vocabulary.tokens
        self._visit(state, self._root, found)
        refused: list[int] = []
        for token in dict.fromkeys(found.suspects):
            (refused if self.after(state, tokens[token]) is None else found.singles).append(token)
        return self._within_gap(state, self._union(found.groups, found.singles, refused))

    def fitting(self, state: State, room: int) -> Mask | None:
        """The tokens after which an ending takes at most `room` more. None if all do."""
        tight = between(state.frame, state.mode) if type(state) is Between else state
        if "costs" not in tight.memo:
            tight.memo["costs"] = self._costs(tight)
        groups, singles, worst = tight.memo["costs"]
        if worst <= room:
            return None
        mask = self._union(
            [group for group, cost in groups if cost <= room],
            [token for token, cost in singles if cost <= room],
            [token for token, cost in singles if cost > room],
        )
        return self._within_gap(state, mask)

    def _costs(
        self, state: State
    ) -> tuple[list[tuple[Mask, float]], list[tuple[int, float]], float]:
        found, tokens = _Found(thorough=True), self._vocabulary.tokens
        self._visit(state, self._root, found)
        apart, dead = {*found.singles, *found.suspects}, []

        def cost(token: int) -> float:
            if (moved := self.after(state, tokens[token])) is None:
                dead.append(token)
                return math.inf
            ending = self._endings.find(moved)
            return math.inf if ending is None else self._vocabulary.count(ending)

        singles = {token: cost(token) for token in sorted(apart)}
        legal = (self._within_gap(state, group) for group in found.groups)
        samples = ((group, group.first(besides=apart)) for group in legal)
        groups = [(group, cost(token)) for group, token in samples if token is not None]
        allowed = (cost for token, cost in singles.items() if token not in dead)
        return groups, list(singles.items()), max([0, *allowed, *(cost for _, cost in groups)])

    def _union(self, groups: list[Mask], singles: list[int], refused: list[int]) -> Mask:
        key = tuple(groups), tuple(singles), tuple(refused)
        return self._unions.get(key) or self._unions.put(key, Mask.union(self._root.size, *key))

    def _within_gap(self, state: State, mask: Mask) -> Mask:
        """`mask` less the tokens that start with more whitespace than is left to `state`."""
        if type(state) is not Between or (state.frame.parent and not state.gap):
            return mask
        width = (self._syntax.max_whitespace or 0) - state.gap if state.frame.parent else 0
        return self._without(mask, self._root.wider(width))

    def _without(self, mask: Mask, banned: Mask) -> Mask:
        key = mask, banned
        return self._unions.get(key) or self._unions.put(key, mask.minus(banned.allowed()))

    def _visit(self, state: State, branch: Branch, found: _Found) -> None:
        """Add the tokens of `branch` that go on from `state`."""
        if isinstance(state, Scalar):
            self._visit_scalar(state, branch, found)
            return
        mode, marks = state.mode, b'"[]{},: \t\r\n'
        if not self._syntax.is_fixed:
            marks, branch = _PUNCTUATION[mode], branch.squeezed(self._longest_run)
            if branch.has_here:
                found.groups.append(branch.here)
        if branch.has_bare and type(state) is Between and (bare := state.bare()):
            self._visit_scalar(bare, branch, found)
        children = branch.children
        for byte in marks:
            if byte in children and (moved := state.step(byte)) is not None:
                self._enter(moved, children[byte], found)

    def _enter(self, state: State | None, branch: Branch, found: _Found) -> None:
        """Add the tokens of `branch`, whose start has led to `state`."""
        if state is None or (state.frame.is_risky and not self._endings.is_live(state)):
            return
        if state.frame.parent is None and state.mode == AFTER:
            found.groups.append(self._without(branch.here, self._root.padded))
            return
        if branch.has_here:
            found.groups.append(branch.here)
        if branch.goes_on:
            self._visit(state, branch, found)

    def _leave(self, state: Between | None, branch: Branch, found: _Found) -> None:
        """`_enter` after a scalar. Each token of that scalar comes here, so it is remembered."""
        if state is None:
            return
        known = state.memo.get((branch, found.thorough))
        if known is None:
            self._enter(state, branch, known := _Found(found.thorough))
            state.memo[branch, found.thorough] = known
        found.groups += known.groups
        found.singles += known.singles
        found.suspects += known.suspects

    def _visit_scalar(self, state: Scalar, branch: Branch, found: _Found) -> None:
        mode, described, listed, frame = state.mode, state.described, state.listed, state.frame
        pending: bytes | None = None if mode == IN_BARE else state.pending
        is_open = len(described) == 1 and described[0][1] is ANY_TEXT
        if pending and is_open and not (listed or any(known_texts(state))):
            pending = typical(pending)
        scalars = branch.scalars(pending)
        if not scalars.firsts:
            return
        keeps_text = mode == IN_KEY or frame.item is not None
        apart = keeps_text or bool(listed)
        if apart and (closing := scalars.closing.get("")):
            is_novel = is_open and not (
                frame.is_risky or pending or found.thorough or is_known(state)
            )
            closed = state.closed_as(NOVEL, [described[0][0]]) if is_novel else state.closed()
            self._leave(closed, closing, found)
        for _, names, chosen in listed:
            self._visit_names(state, names, chosen, scalars, found, found.thorough or not is_open)
        if not described:
            return
        tokens = scalars.memo.get((apart, described[0][1])) if len(described) == 1 else None
        if tokens is None:
            shapes = tuple([progress for _, progress in described])
            tokens = (sort if found.thorough else sort_roughly)(scalars, shapes, apart)
        found.groups += tokens.alike if found.thorough else tokens.inner
        for way, rest in tokens.closing:
            self._leave(state.closed_as(NOVEL, [described[at][0] for at in way]), rest, found)
        if keeps_text or (apart and found.thorough):
            found.suspects += suspects_of(state, scalars, tokens.inner, found.thorough)

    def _visit_names(
        self, state: Scalar, names: Names, chosen: int, scalars: Scalars, found: _Found, inner: bool
    ) -> None:
        text = state.text
        if state.frame.is_risky and (inner or state.frame.item):
            chosen &= self._live_names(state, names, chosen)
        if inner:
            found.singles += [
                token for token, bits in _along(names, text, scalars) if bits & chosen
            ]
        for rest in closable(names, text, scalars):
            if names.bits[text + rest] & chosen:
                self._enter(_closed(state, rest), scalars.closing[rest], found)

    def _live_names(self, state: Scalar, names: Names, chosen: int) -> int:
        """Those of `chosen` after which the text can end."""
        frame = state.frame
        if state.mode == IN_KEY and not (frame.item or self._syntax.key_order == "schema"):
            return chosen
        ends = ((name, _closed(state, name[len(state.text) :])) for name in names.among(chosen))
        return sum(names.bits[name] for name, end in ends if end and self._endings.is_live(end))


def _closed(state: Scalar, rest: str) -> Between | None:
    moved = state.extended(Stretch(rest)) if rest else state
    return moved.closed() if moved else None


def _along(names: Names, text: str, scalars: Scalars) -> list[tuple[int, int]]:
    """Each token that goes on with some of `names` from `text`, and the set of those."""
    key = "along", text, scalars
    if key not in names.memo:
        sets: dict[int, int] = {}
        for name in names.matching(text):
            for token in scalars.along(name[len(text) :]):
                sets[token] = sets.get(token, 0) | names.bits[name]
        names.memo[key] = list(sets.items())
    found: list[tuple[int, int]] = names.memo[key]
    return found
