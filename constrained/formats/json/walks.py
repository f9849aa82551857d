"""Walking the vocabulary's trie beside a JSON state, to collect whole groups of allowed tokens."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any

from ...caching import Cache
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..quotes.spans import QuoteState
from ..schema.strings import ANY_TEXT
from .context_dependent import closable, context_dependent_tokens, is_known, known_texts
from .endings import Endings
from .escapes import Stretch, typical
from .frames import NOVEL, Frame, Syntax
from .grouping import group_tokens
from .names import Names
from .signatures import Signatures
from .states import (
    AFTER,
    IN_BARE,
    IN_KEY,
    IN_STRING,
    KEY,
    OPENED,
    Between,
    InScalar,
    JsonState,
    between,
)
from .trie import Branch, ScalarTokens, root

_MANY = 32


class Found(list[Mask | int | tuple[int, ...]]):
    """The result of a walk: masks of allowed groups, single allowed ids, and tuples of
    context-dependent ids.
    """

    __slots__ = ("exits",)

    def __init__(self) -> None:
        self.exits: tuple[Branch, ...] = ()
        """The branches of the tokens that close the innermost plain container.

        Their walk goes on outside it, so that what was found inside serves wherever such a
        container stands.
        """


class Walk:
    """Finds the tokens that may follow a state.

    A `thorough` walk makes finer groups, in which all tokens leave the same ending. The cap guard
    needs those.
    """

    def __init__(
        self,
        syntax: Syntax,
        endings: Endings,
        vocabulary: Vocabulary,
        known: Cache[Hashable, Any],
        *,
        thorough: bool,
    ):
        """Prepare to walk the trie of `vocabulary`. `known` caches the results by signature."""
        self._syntax, self._endings, self._thorough = syntax, endings, thorough
        limit = syntax.max_whitespace
        self._longest_run = limit if limit is not None and limit < vocabulary.longest else None
        self._root = vocabulary.table(root)
        self._known = known
        self._vocabulary = vocabulary
        self._signatures = Signatures(syntax, self._root, self._known)

    def __call__(self, state: JsonState) -> Found:
        """Return the groups of the tokens that may follow `state`."""
        found, frame = Found(), state.frame
        if _meets_names(state):
            self._enter(state, self._root, found)
        else:
            self._recall(state, found, self._root)
        return self._leave_all(frame, found)

    def past(self, state: JsonState | None, branch: Branch) -> Found:
        """Return the groups of allowed tokens within `branch`, given that the prefix which they
        share has led to `state`.
        """
        found = Found()
        self._recall(state, found, branch)
        return found if state is None else self._leave_all(state.frame, found)

    def _leave_all(self, frame: Frame, found: Found) -> Found:
        """Finish the walk of the tokens that close the container `frame`, and return `found`.

        Their remaining bytes are followed through each container around it in turn, and the legal
        tokens are added to `found`.
        """
        while found.exits and frame.parent is not None:
            self._leave(frame, found)
            frame = frame.parent
        return found

    def _recall(self, state: JsonState | None, found: Found, *branches: Branch) -> None:
        """Add to `found` the tokens of `branches` that are allowed from `state`, reusing the cached
        result of any state with the same signature.

        If there is none, the branches are walked and the result is cached. A `thorough` walk never
        uses the cache. A signature omits how keys and enum strings are spelled, so the tokens must
        not be able to begin one without first crossing punctuation.
        """
        if state is None:
            return
        key = self._signatures.of(state), *branches
        known = None if self._thorough else self._known.get(key)
        if known is None:
            known = Found()
            for branch in branches:
                self._enter(state, branch, known)
            if not self._thorough:
                self._known.put(key, known)
        found += known
        found.exits += known.exits

    def _leave(self, frame: Frame, found: Found) -> None:
        """Follow the tokens that have closed the container `frame` one level outward, and add to
        `found` those whose remaining bytes are legal in its parent.
        """
        if frame.container.is_plain and frame.parent is not None:
            exits, found.exits = found.exits, ()
            outside = frame.parent.filled([frame.alternatives[0].shape], None)
            self._recall(between(outside, AFTER) if outside else None, found, *exits)

    def _enter(self, state: JsonState | None, branch: Branch, found: Found) -> None:
        """Add to `found` the allowed tokens of `branch`, whose shared prefix has led to `state`."""
        if state is None or (state.frame.is_risky and not self._endings.is_live(state)):
            return
        if state.mode == AFTER and state.frame.parent is None:
            found.append(branch.unpadded)
            return
        if type(state) is Between and not self._syntax.is_fixed:
            branch = branch.squeezed(self._longest_run)
        if branch.has_here:
            found.append(branch.here)
        if not branch.goes_on:
            return
        if isinstance(state, InScalar):
            self._scalar(state, branch, found)
            return
        children = branch.children
        if branch.has_bare and type(state) is Between and (bare := state.bare()):
            self._scalar(bare, branch, found)
        for byte in state.marks:
            if byte not in children or (moved := state.step(byte)) is None:
                continue
            if byte in b"[{":
                outer, found.exits = found.exits, ()
                self._recall(moved, found, children[byte])
                if found.exits:
                    self._leave(moved.frame, found)
                found.exits += outer
            elif byte in b"]}" and state.frame.container.is_plain:
                found.exits += (children[byte],)
            else:
                self._enter(moved, children[byte], found)

    def _scalar(self, state: InScalar, branch: Branch, found: Found) -> None:
        """Add to `found` the tokens of `branch` that continue or end the open key or scalar."""
        mode, described, listed, frame = state.mode, state.described, state.listed, state.frame
        pending: bytes | None = None if mode == IN_BARE else state.pending
        is_open, thorough = len(described) == 1 and described[0][1] is ANY_TEXT, self._thorough
        if pending and is_open and not (listed or any(known_texts(state))):
            pending = typical(pending)
        scalars = branch.scalars(pending)
        if not scalars.firsts:
            return
        keeps_text = mode == IN_KEY or frame.item is not None
        apart = keeps_text or bool(listed)
        is_new_key = mode == IN_KEY and is_open and not (frame.is_risky or pending or thorough)
        if apart and (closing := scalars.closing.get("")):
            if is_new_key and not is_known(state):
                self._past_new_key(state, closing, found)
            elif closed := state.closed():
                self._recall(closed, found, closing)
        # Where any text will do, the context-dependent tokens cover the fixed texts too.
        for _, names, chosen in () if is_open and keeps_text and not thorough else listed:
            self._names(state, names, chosen, scalars, found)
        if not described:
            return
        tokens: Any = scalars.memo.get((apart, described[0][1])) if len(described) == 1 else None
        tokens = tokens or group_tokens(
            scalars, tuple([progress for _, progress in described]), apart
        )
        found += tokens.alike(self._vocabulary) if thorough else (tokens.inner,)
        for way, rest in tokens.closing:
            if is_new_key:
                self._past_new_key(state, rest, found)
            else:
                self._recall(state.closed_as(NOVEL, [described[at][0] for at in way]), found, rest)
        has_meaning = keeps_text or (apart and thorough)
        if has_meaning and (
            dependent := context_dependent_tokens(state, scalars, tokens.inner, thorough)
        ):
            found.append(tuple(dependent))

    def _past_new_key(self, state: InScalar, branch: Branch, found: Found) -> None:
        """Add to `found` the allowed tokens of `branch`, which close an object's key that is
        neither declared nor already used.

        The key's spelling does not matter then, so the result is cached by the object's signature.
        """
        known = self._known.get(key := (branch, self._signatures.around(state.frame)))
        if known is None:
            self._enter(state.closed_as(NOVEL, [state.described[0][0]]), branch, known := Found())
            self._known.put(key, known)
        found += known
        found.exits += known.exits

    def _names(
        self, state: InScalar, names: Names, chosen: int, scalars: ScalarTokens, found: Found
    ) -> None:
        """Add to `found` the tokens that continue or finish one of the declared keys or enum values
        in `names`.

        `chosen` is the bit set of those that are still possible.
        """
        text = state.text
        if state.frame.is_risky:
            chosen = self._live_names(state, names, chosen)
        for token, bits in _along(names, text, scalars):
            if bits & chosen:
                found.append(token)
        for rest in closable(names, text, scalars):
            if names.bits[text + rest] & chosen:
                self._enter(_closed(state, rest), scalars.closing[rest], found)

    def _live_names(self, state: InScalar, names: Names, chosen: int) -> int:
        """Narrow `chosen`, a bit set of the declared keys or enum values in `names`, to those after
        which the answer can still be finished.
        """
        if state.mode == IN_KEY and not (state.frame.item or self._syntax.key_order == "schema"):
            return chosen
        ends = ((name, _closed(state, name[len(state.text) :])) for name in names.among(chosen))
        return sum(names.bits[name] for name, end in ends if end and self._endings.is_live(end))


def shared_walks(vocabulary: Vocabulary, syntax: Syntax) -> Cache[Hashable, Any]:
    """Return the cache of trie walks that all JSON formats share if they have this vocabulary and
    the same settings for separators, whitespace and keys.
    """
    return vocabulary.table(_known).fetch(syntax.key, lambda: Cache(800))


def _known(vocabulary: Vocabulary) -> Cache[Hashable, Cache[Hashable, Any]]:
    """Create the empty cache in which a vocabulary keeps the results of its trie walks.

    It will hold one inner cache for each combination of the settings for separators, whitespace and
    keys. `vocabulary.table` calls this once for each vocabulary.
    """
    return Cache()


def _meets_names(state: JsonState) -> bool:
    """Tell whether the next token can write part of a key, an enum's value, a quote or a scalar in
    a unique array, without first crossing a comma, a colon or a bracket.

    The exact text matters in such a state, so its walk cannot be cached by signature.
    """
    if isinstance(state, InScalar):
        return bool(state.listed) or state.keeps_text or type(state.described[0][1]) is QuoteState
    if state.starts is not None:
        return bool(state.starts.scalars[IN_STRING][0])
    return state.mode in (KEY, OPENED)


def _closed(state: InScalar, rest: str) -> Between | None:
    """Return the state after the open scalar gains the text `rest` and ends."""
    moved = state.extended(Stretch(rest)) if rest else state
    return moved.closed() if moved else None


def _along(names: Names, text: str, scalars: ScalarTokens) -> Iterable[tuple[int, int]]:
    """Return each token that continues `text` toward one of the declared keys or enum values in
    `names`, with the bit set of those that it fits.
    """
    sets: dict[int, int] | None = None if text else names.memo.get(scalars)
    if sets is None:
        sets, matching, at = {}, names.matching(text), 0
        while at < len(matching):
            rest = matching[at][len(text) :]
            bits = names.bits[matching[at]]
            # Of many names, those that no token tells apart are taken at once.
            if len(matching) > _MANY and (reach := scalars.reach(rest)) < len(rest):
                rest = rest[: reach + 1]
                bits = names.starting(text + rest)
            for token in scalars.along_name(rest):
                sets[token] = sets.get(token, 0) | bits
            at += bits.bit_count()
        if not text:  # All replies start here, and what comes later is soon worked out.
            names.memo[scalars] = sets
    return sets.items()
