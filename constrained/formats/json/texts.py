"""Masks inside strings that have a pattern or a length, shared by every place and schema.

Such a mask can take llguidance a millisecond. Yet only the few tokens that close the string
depend on what encloses it, so a mask from any other place needs just those judged again.
"""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from ...masks import Flags, Ids, Mask
from ...vocabulary import Vocabulary
from ..guidance import GuidanceCursor, GuidanceGrammar
from ..schema.strings import String
from .outline import is_free_text
from .position import CONTINUATION_BYTES, Position
from .store import MaskStore, Table
from .tokens import JsonTokens

ESCAPES = {"json_allow_general_unicode_escapes": True}
"""llguidance's option to allow every escape that JSON does."""

_AFTER_VALUE = re.compile(rb'\s*(?:[\]}]\s*)*(?:,\s*(?:["\[{\dtfn-].*)?)?', re.DOTALL)
_CHARACTER = re.compile(
    rb"\\u[dD][89abAB]\w\w(?:\\(?:u\w{0,4})?)?|\\u\w{0,4}|\\.?|[^\x80-\xbf]", re.DOTALL
)
_AFTER = "after the string"


class TextState(NamedTuple):
    """All that the rest of a string depends on."""

    pattern: Hashable
    """Its patterns and their state; None for free text."""
    lacking: int
    """The characters that it still needs."""
    room: int | None
    """The characters that it can still take; None if no token could come near that."""


class _Half(NamedTuple):
    """For each closing token, the longest token that begins one half of it, or -1."""

    ids: Ids
    whole: Flags

    @classmethod
    def of(cls, vocabulary: Vocabulary, texts: list[bytes]) -> _Half:
        starts = (set(vocabulary.prefixes_of(text)) - vocabulary.special_ids for text in texts)
        ids = [max(s, key=lambda i: len(vocabulary.tokens[i]), default=-1) for s in starts]
        whole = [vocabulary.decode([token]) == text for token, text in zip(ids, texts, strict=True)]
        return cls(np.array(ids, dtype=np.intp), np.array(whole, dtype=np.bool_))

    def may_pass(self, mask: Mask) -> Flags:
        return mask.holds(self.ids) | (self.ids < 0)


class Texts:
    """Get it with `vocabulary.table(Texts)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._longest_token = vocabulary.longest
        spell = vocabulary.tokens
        stems = vocabulary.table(JsonTokens).stem_of
        closing = [i for i, stem in stems.items() if _AFTER_VALUE.fullmatch(spell[i], stem.end())]
        self._closing = np.array(closing, dtype=np.intp)
        self._head_texts = [stems[i][0] for i in closing]
        self._heads = _Half.of(vocabulary, self._head_texts)
        self._rests = _Half.of(vocabulary, [spell[i][stems[i].end() :] for i in closing])
        self._lengths = np.array(
            [_length(stems[i][1] if i in stems else data) for i, data in enumerate(spell)],
            dtype=np.min_scalar_type(vocabulary.longest),
        )
        self._stem_lengths = self._lengths[self._closing].astype(np.intp)
        self._longest_stem = int(self._stem_lengths.max(initial=0))
        cursor = GuidanceGrammar(vocabulary, {"x-guidance": ESCAPES, "type": "string"}).cursor()
        cursor.push(b'"')
        self._free = cursor.mask()
        self._store = MaskStore(2**23)

    def state(self, shape: String, position: Position) -> TextState:
        """The state of the string at `position`, which is between two characters."""
        free, most = is_free_text(shape), shape.max_length
        # A character takes 1 to 12 bytes, which mostly spares decoding a long string.
        size = len(position.tail) + (position.head[2] if position.head else 0)
        ample = 0 if most is None else self._longest_token + shape.reach
        if free and size >= 12 * shape.min_length and (most is None or most - size >= ample):
            return TextState(None, 0, None)
        text = position.text()[0]
        lacking = max(shape.min_length - len(text), 0)
        room = None if most is None or most - len(text) >= ample else most - len(text)
        if free:
            return TextState(None, min(lacking, self._longest_stem + 1), room)
        pattern = shape.patterns, shape.not_patterns, shape.excluded, shape.state_after(text)
        return TextState(pattern, lacking, room)

    def mask(self, state: TextState, grammar: GuidanceCursor, known: Table) -> Mask:
        """The mask at `grammar`. `known` is the table of what encloses the string."""
        if state.pattern is None:
            sample, room = self._free, state.room
            closes = self._heads.may_pass(sample) & (self._stem_lengths >= state.lacking)
            if room is not None:
                closes &= self._stem_lengths <= room
        else:
            samples = self._store.table(None)
            if state not in samples:
                return samples.keep(state, grammar.mask())
            sample, room = samples[state], None
            closes = self._heads.may_pass(sample)
            if not closes.any():
                return sample
        closes = self._judged(closes, grammar, known)
        variants, key = self._store.table(sample), (room, closes.tobytes())
        return variants.get(key) or variants.keep(key, self._variant(sample, room, closes))

    def _judged(self, closes: Flags, grammar: GuidanceCursor, known: Table) -> Flags:
        """Those of the closing tokens flagged in `closes` that fit what encloses the string."""
        if _AFTER not in known:
            heads = (self._head_texts[at] for at in closes.nonzero()[0])
            if not any(map(grammar.push, heads)):
                return np.zeros_like(closes)
            known.keep(_AFTER, grammar.mask())
            grammar.pop(1)
        closes = closes & self._rests.may_pass(known[_AFTER])
        for at in (closes & ~(self._heads.whole & self._rests.whole)).nonzero()[0]:
            closes[at] = grammar.allows(self._closing.item(at))
        return closes

    def _variant(self, sample: Mask, room: int | None, closes: Flags) -> Mask:
        flags = sample.flags()
        if room is not None:
            flags &= self._lengths <= min(room, self._longest_token)
        flags[self._closing] = closes
        return Mask.from_flags(flags)


def _length(raw: bytes) -> int:
    """How many characters `raw` starts."""
    if b"\\" in raw:
        return len(_CHARACTER.findall(raw))
    return len(raw.translate(None, CONTINUATION_BYTES))
