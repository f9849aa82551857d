"""A source text, indexed so that its spans can be followed a token at a time."""

from __future__ import annotations

from functools import lru_cache
from weakref import WeakValueDictionary

import numpy as np

from ...caching import cached_property
from ...masks import Flags, Ids

# What a character does at the edge of a word.
_OTHER, _SPACE, _LETTER, _MARK, _JOINER, _FLAG = range(6)
_UNSPACED_SCRIPTS = "Han Hiragana Katakana Bopomofo Hangul Thai Lao Khmer Myanmar Tibetan Yi"
"""These put no spaces between words, or, like Korean, none before a word's particles."""

_IN_USE: WeakValueDictionary[tuple[str, bool], Source] = WeakValueDictionary()


class Source:
    """The text that quotes are copied from. Each of its tables is built when first needed.

    With `whole_words`, a span never starts or ends inside a word, inside a character made of
    several code points, or on whitespace. Positions count characters, as Python's slices do.
    """

    def __init__(self, text: str, *, whole_words: bool = True):
        self.text = text
        self._whole_words = whole_words

    def locate(self, quote: str, start: int = 0) -> tuple[int, int] | None:
        """Return the start and end offsets of the first place, from `start` on, where the source
        holds `quote`, or None if there is none.

        With `whole_words`, only places that start and end at the edge of a word count.
        """
        at = self.text.find(quote, start) if quote else -1
        while at >= 0 and not (self.may_start[at] and self.may_end[at + len(quote)]):
            at = self.text.find(quote, at + 1)
        return (at, at + len(quote)) if at >= 0 else None

    @cached_property
    def codes(self) -> Ids:
        """The code point of each character."""
        return np.frombuffer(self.text.encode("utf-32-le"), "<u4").astype(np.intp)

    @property
    def may_start(self) -> Flags:
        """Whether a span may start at each position, from 0 to the length of the text."""
        return self._edges[0]

    @property
    def may_end(self) -> Flags:
        """Whether a span may end at each position, from 0 to the length of the text."""
        return self._edges[1]

    @cached_property
    def next_end(self) -> Ids:
        """For each position, the first position at or after it where a quote may end. Where none is
        left, the entry is past the text.

        It has one entry more than there are positions, so that a search may step past the last.
        """
        size = len(self.may_end)
        ends = np.append(np.where(self.may_end, np.arange(size), size), size)
        return np.minimum.accumulate(ends[::-1])[::-1].copy()

    @cached_property
    def last_end(self) -> Ids:
        """For each position, the last position at or before it where a quote may end, or 0 if there
        is none.
        """
        return np.maximum.accumulate(np.where(self.may_end, np.arange(len(self.may_end)), 0))

    @cached_property
    def sorted_starts(self) -> Ids:
        """The positions where a quote may start, sorted by the text that follows them: a sparse
        suffix array.
        """
        order = _suffix_array(self.codes)
        return order[self.may_start[order]]

    @cached_property
    def _edges(self) -> tuple[Flags, Flags]:
        """Two arrays with a flag for each position of the text: whether a quote may start there,
        and whether one may end there.
        """
        size = len(self.text)
        is_edge, is_solid = np.ones(size + 1, dtype=np.bool_), np.ones(size, dtype=np.bool_)
        if self._whole_words and size:
            kinds = _kinds(self.codes)
            is_edge[1:-1], is_solid = ~_inside_words(kinds), kinds != _SPACE
        return is_edge & np.append(is_solid, False), is_edge & np.append(False, is_solid)


def source_of(text: str, *, whole_words: bool) -> Source:
    """Return the `Source` of `text`. Requests share it while one lives, and no cache keeps it."""
    return _IN_USE.setdefault((text, whole_words), Source(text, whole_words=whole_words))


def _kinds(codes: Ids) -> Ids:
    """Classify each character as a letter, a space, a mark and so on."""
    table = np.zeros(codes.max() + 1, dtype=np.intp)
    table[codes] = 1
    present = np.flatnonzero(table)
    table[present] = [_kind(chr(code)) for code in present.tolist()]
    return table[codes]


@lru_cache(2**15)
def _kind(character: str) -> int:
    """Classify one character as a letter, a space, a mark, a joiner, half a flag or
    something else.
    """
    if character.isspace():
        return _SPACE
    if character.isascii():
        return _LETTER if character.isalnum() else _OTHER
    import regex

    unspaced = "".join(rf"\p{{scx={script}}}" for script in _UNSPACED_SCRIPTS.split())
    for kind, pattern in (
        (_JOINER, "\u200d"),
        (_FLAG, r"\p{Regional_Indicator}"),
        (_MARK, r"[\p{M}\p{GCB=Extend}\p{GCB=SpacingMark}]"),
        (_OTHER, f"[{unspaced}]"),
        (_LETTER, r"[\p{L}\p{Nd}]"),
    ):
        if regex.match(pattern, character):
            return kind
    return _OTHER


def _inside_words(kinds: Ids) -> Flags:
    """Tell, for each pair of neighbouring characters, whether both belong to one word or one
    composed character, so that no quote may start or end between them.
    """
    positions = np.arange(len(kinds))
    is_attached = (kinds == _MARK) | (kinds == _JOINER)
    # An accent belongs to a word if the character that bears it does.
    in_word = kinds[np.maximum.accumulate(np.where(is_attached, 0, positions))] == _LETTER
    # A flag is two regional indicators, counted from the start of their run.
    opens_flag = (positions - np.maximum.accumulate(np.where(kinds == _FLAG, -1, positions))) % 2
    inside: Flags = (in_word[:-1] & in_word[1:]) | (is_attached[1:] & (kinds[:-1] != _SPACE))
    inside |= (kinds[:-1] == _JOINER) & (kinds[1:] == _OTHER)
    inside |= (opens_flag[:-1] == 1) & (kinds[1:] == _FLAG)
    return inside


def _suffix_array(codes: Ids) -> Ids:
    """Sort all positions by the text that follows them, comparing longer prefixes each round."""
    size = len(codes)
    ranks, compared = codes + 1, 1  # The rank 0 stands for the end of the text.
    while size:
        bits = int(ranks.max()).bit_length()
        keys = np.zeros(size, dtype=np.int64)
        for offset in range(0, compared * (63 // bits), compared):
            keys <<= bits
            keys[: max(size - offset, 0)] |= ranks[offset:]
        order = keys.argsort()
        keys = keys[order]
        ranks[order] = np.append(True, keys[1:] != keys[:-1]).cumsum()
        if ranks[order[-1]] == size:
            return order
        compared *= 63 // bits
    return codes
