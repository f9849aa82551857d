"""A vocabulary's tokens, sorted by what they do to a JSON text. No schema is involved."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterator
from functools import cached_property
from typing import Any

import numpy as np

from ...caching import Cache
from ...masks import Ids, Mask
from ...vocabulary import Vocabulary
from .escapes import Stretch, read_bare, read_string, span

Entries = list[tuple[bytes, int]]
"""Tokens, each as what is left of its bytes, and its id."""

_WORD = rb"[-+.\deE]+|true|false|null"
_STRING = rb'"(?:[^"\\]|\\.)*'
_LEXEMES = re.compile(
    rb'(?:[][{},: \t\r\n]|(?:%s)(?![-+.\w])|%s")*(?:%s\\?|t|tru?|f|fa|fals?|n|nul?)?'
    % (_WORD, _STRING, _STRING),
    re.DOTALL,
)
# After a bare scalar one space is kept, as it ends that scalar.
_LAYOUT = re.compile(rb'(%s"?)|((?<=[-+.\w]))?([ \t\r\n]+)' % _STRING, re.DOTALL)
_IN_BARE = re.compile(r"[-+.\deE]*")
_OPENING = re.compile(rb"\[|\{+")  # A brace is followed by a key, so a run of them opens just one.


class Branch:
    """The tokens that share a start. The root is `vocabulary.table(root)`."""

    def __init__(self, size: int, entries: Entries):
        self.size = size
        self.entries = entries
        self.here = Mask.allowing(size, [token for data, token in entries if not data])
        """Those that end with that start."""
        self.has_here = len(self.here) > 0
        self.goes_on = len(self.here) < len(entries)
        self._squeezed: dict[int | None, Branch] = {}
        self._scalars: dict[bytes | None, Scalars] = {}
        self._begun: Cache[bytes | None, Scalars] = Cache(100 * len(entries) // 16)
        self._wider: Cache[int, Mask] = Cache()

    @cached_property
    def children(self) -> dict[int, Branch]:
        by_byte: dict[int, Entries] = {}
        for data, token in self.entries:
            if data:
                by_byte.setdefault(data[0], []).append((data[1:], token))
        return {byte: Branch(self.size, entries) for byte, entries in by_byte.items()}

    @cached_property
    def padded(self) -> Mask:
        """Those that end with whitespace, which may not follow the whole text."""
        return Mask.allowing(self.size, [i for data, i in self.entries if data[-1:].isspace()])

    def squeezed(self, limit: int | None) -> Branch:
        """From outside a scalar: those that could be JSON, less their whitespace.

        Hundreds of tokens then come to a few dozen. Those with a run over `limit` are left out.
        """
        if limit not in self._squeezed:
            entries = []
            for data, token in filter(lambda entry: _LEXEMES.fullmatch(entry[0]), self.entries):
                if limit is None or all(len(run) <= limit for _, _, run in _LAYOUT.findall(data)):
                    text = _LAYOUT.sub(lambda it: it[1] or (b"" if it[2] is None else b" "), data)
                    entries.append((text, token))
            self._squeezed[limit] = Branch(self.size, entries)
        return self._squeezed[limit]

    def wider(self, width: int) -> Mask:
        """Those that start with more whitespace than `width`."""
        return self._wider.fetch(
            width, lambda: Mask.allowing(self.size, [i for n, i in self._indented if n > width])
        )

    def scalars(self, pending: bytes | None) -> Scalars:
        """From inside a string, after the `pending` start of a character. None: a bare scalar."""
        if pending:
            return self._begun.fetch(pending, lambda: self._read(pending))
        if pending not in self._scalars:
            self._scalars[pending] = self._read(pending)
        return self._scalars[pending]

    @cached_property
    def openings(self) -> int:
        """The most containers that one token opens."""
        entries = self.squeezed(None).entries
        return 1 + max((len(_OPENING.findall(data)) for data, _ in entries), default=0)

    @cached_property
    def _indented(self) -> list[tuple[int, int]]:
        widths = ((len(data) - len(data.lstrip(b" \t\r\n")), token) for data, token in self.entries)
        return [entry for entry in widths if entry[0]]

    def _read(self, pending: bytes | None) -> Scalars:
        found: list[tuple[Stretch | None, int]] = []
        if pending is None:
            for data, token in self.entries:
                text = (stretch := read_bare(data)).text
                if data and (_IN_BARE.fullmatch(text) or text in "true false null"):
                    found.append((stretch, token))
        elif pending:
            for byte, child in self.children.items():
                if read_string(start := pending + bytes([byte])):
                    found += [(read_string(start + data), token) for data, token in child.entries]
        else:
            found = [(read_string(data), token) for data, token in self.entries if data]
        return Scalars(self.size, [(stretch, token) for stretch, token in found if stretch])


class Scalars:
    """Tokens as they go on with a scalar: looked up by their text, or all at once as arrays."""

    def __init__(self, size: int, found: list[tuple[Stretch, int]]):
        found.sort(key=lambda entry: entry[0].text)
        self.size = size
        self.memo: Cache[Hashable, Any] = Cache(2000)
        self.ids = np.array([token for _, token in found], dtype=np.intp)
        self.lengths = np.array([len(stretch.text) for stretch, _ in found], dtype=np.intp)
        self.longest = int(self.lengths.max(initial=0))
        codes = "".join([stretch.text for stretch, _ in found]).encode("utf-32-le")
        self.alphabet, self.letters = np.unique(np.frombuffer(codes, "<u4"), return_inverse=True)
        """The code points that occur, and the texts end to end as indexes of those."""
        self.starts = np.cumsum(self.lengths) - self.lengths
        self.firsts = {stretch.text[:1] for stretch, _ in found}
        first_letters = self.letters[self.starts[self.lengths > 0]]
        self.first_letters, self.first_counts = np.unique(first_letters, return_counts=True)
        kinds: dict[Stretch, int] = {}
        self.kind_of = np.zeros(len(found), dtype=np.intp)
        self._inner: dict[str, tuple[int, ...]] = {}
        self._odd: dict[str, list[tuple[Stretch, int]]] = {}
        closing: dict[str, Entries] = {}
        self.rests: dict[int, bytes] = {}
        """By id, what follows the scalar in a token that ends it."""
        self.tangled: list[int] = []
        """Those of them that cannot be judged with others, where the scalar's text matters."""
        for at, (stretch, token) in enumerate(found):
            text, pending, rest, needless = stretch
            kind = Stretch("", pending, None if rest is None else b"", needless)
            self.kind_of[at] = kinds.setdefault(kind, len(kinds))
            if rest is not None:
                self.rests[token] = rest
                if needless or (text and b'"' in rest[:-1]):
                    self.tangled.append(token)
                if not needless:
                    closing.setdefault(text, []).append((rest, token))
            elif pending or needless:
                self._odd.setdefault(text, []).append((stretch, token))
            else:
                self._inner[text] = (*self._inner.get(text, ()), token)
        self.kinds = list(kinds)
        """How a token may stop: all of a `Stretch` but its text and its rest."""
        self.closing = {text: Branch(size, entries) for text, entries in closing.items()}
        """The tokens that end the scalar, by the text that they add to it first."""

    @cached_property
    def unlike_digits(self) -> list[int]:
        """The tokens that stay in a bare scalar, other than those that only add to its digits."""
        texts = (text for text in self._inner if not text.isdigit() or text == "0")
        return [token for text in texts for token in self._inner[text]]

    def along(self, text: str, *, needless: bool = False) -> Iterator[int]:
        """The tokens that write a start of `text`, and do not end the scalar."""
        inner, odd = self._inner, self._odd
        for end in range(min(len(text), self.longest) + 1 if text[:1] in self.firsts else 1):
            start = text[:end]
            yield from inner.get(start, ())
            if start in odd and (
                needless or not text[end : end + 1].isidentifier() or not text.isascii()
            ):
                for stretch, token in odd[start]:
                    possible = stretch.pending and span(stretch.pending, needless=needless)
                    fits = not stretch.pending or (end < len(text) and ord(text[end]) in possible)
                    if fits and (needless or not stretch.needless):
                        yield token

    def branch(self, ids: Ids) -> Branch:
        """What follows the scalar in these tokens."""
        branch: Branch = self.memo.fetch(
            ids.tobytes(), lambda: Branch(self.size, [(self.rests[i], i) for i in ids.tolist()])
        )
        return branch


def root(vocabulary: Vocabulary) -> Branch:
    tokens, special = vocabulary.tokens, vocabulary.special_ids
    return Branch(len(tokens), [(it, i) for i, it in enumerate(tokens) if it and i not in special])
