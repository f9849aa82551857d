"""A vocabulary's tokens, arranged by what they do to a JSON text. No schema is involved."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from os.path import commonprefix
from typing import Any, TypeVar

import numpy as np

from ...caching import Cache, cached, cached_property, charge
from ...kernels import write_bits
from ...masks import Bits, Ids, Mask, as_ids
from ...vocabulary import Vocabulary
from .escapes import Stretch, is_plain, possible_characters, read_bare, read_string, typical
from .texts import TokenSet, TokenTexts, indexes_of, set_of

T = TypeVar("T")
Entries = Sequence[tuple[bytes, int]]
"""Some tokens, each as the bytes that are left of it and its id."""

_WORD = rb"[-+.\deE]+|true|false|null"
_STRING = rb'"(?:[^"\\]|\\.)*'
_LEXEMES = re.compile(
    rb'(?:[][{},: \t\r\n]|(?:%s)(?![-+.\w])|%s")*(?:%s\\?|t|tru?|f|fa|fals?|n|nul?)?'
    % (_WORD, _STRING, _STRING),
    re.DOTALL,
)
# After a bare scalar one space is kept, as it ends that scalar.
_LAYOUT = re.compile(rb'(%s"?)|((?<=[-+.\w]))?([ \t\r\n]+)' % _STRING, re.DOTALL)
_FOLLOWS = re.compile(rb"(?:(?=[]},: \t\r\n])%s)?" % _LEXEMES.pattern, re.DOTALL)
_IN_WORDS = {word[a:b] for word in (b"true", b"false", b"null") for a in range(5) for b in range(6)}
_MAY_BE_BARE = re.compile(rb"(?:[-+.\deE]*|%s)(?![-+.\w])" % b"|".join(_IN_WORDS))
_NEXT_KEY = re.compile(rb':.*,\s*".', re.DOTALL)
_STRING_OPENING = re.compile(rb'[\[{,:]\s*"')
_FAR = re.compile(rb'".|:.*,|,\s*[^\s"]', re.DOTALL)
_PLAIN_STOP = Stretch("")[1:]
_BARE_STARTS = {bytes([byte]) for byte in b"-0123456789tfn"}
_OPENING = re.compile(rb"\[|\{+")  # A brace is followed by a key, so a run of them opens just one.


class Branch:
    """A node of the vocabulary's trie: the tokens that share a prefix.

    The root is `vocabulary.table(root)`.
    """

    def __init__(self, tokens: Sequence[bytes], entries: Entries):
        self._tokens, self.size = tokens, len(tokens)
        self.entries = tuple(entries)  # The garbage collector skips a tuple of plain values.
        self.here = Mask.allowing(self.size, [token for data, token in entries if not data])
        """The tokens that consist of the prefix alone."""
        self.has_here = len(self.here) > 0
        self.goes_on = len(self.here) < len(entries)
        self.has_bare = any(data[:1] in _BARE_STARTS for data, _ in entries)
        self._squeezed: dict[int | None, Branch] = {}
        self._scalars: dict[bytes | None, ScalarTokens] = {}
        self._begun: Cache[bytes | None, ScalarTokens] = Cache(4 * len(entries))
        self._wider: Cache[int, Mask] = Cache()

    @cached_property
    def children(self) -> dict[int, Branch]:
        """The branch for each byte that follows the prefix in some token."""
        by_byte: dict[int, list[tuple[bytes, int]]] = {}
        for data, token in self.entries:
            if data:
                by_byte.setdefault(data[0], []).append((data[1:], token))
        return {byte: Branch(self._tokens, entries) for byte, entries in by_byte.items()}

    @cached_property
    def unpadded(self) -> Mask:
        """The tokens that end at this node, except those whose last byte is whitespace. Whitespace
        may not follow a finished answer.
        """
        ids = self.here.ids.tolist()
        return self.here.minus(token for token in ids if self._tokens[token][-1:].isspace())

    def squeezed(self, limit: int | None) -> Branch:
        """Return a branch of the tokens that could be JSON outside a scalar, with
        their whitespace removed.

        Hundreds of tokens then share a few dozen paths. A token with more than `limit` bytes of
        whitespace in a row is left out.
        """
        if limit not in self._squeezed:
            legal = (entry for entry in self.entries if _LEXEMES.fullmatch(entry[0]))
            texts = ((_squeeze(data), token) for data, token in legal)
            entries = [(text, i) for (text, run), i in texts if limit is None or run <= limit]
            self._squeezed[limit] = Branch(self._tokens, entries)
        return self._squeezed[limit]

    def wider(self, width: int) -> Mask:
        """Return the tokens that start with more than `width` bytes of whitespace."""
        return self._wider.fetch(
            width, lambda: Mask.allowing(self.size, [i for n, i in self._indented if n > width])
        )

    def scalars(self, pending: bytes | None) -> ScalarTokens:
        """Return a cached table of what each token of this branch does inside a JSON string: the
        text that it adds, and whether it ends the string.

        `pending` holds the first bytes of an unfinished character. If it is None, the tokens are
        read inside a number, a boolean or null instead.
        """
        if pending and pending != typical(pending):
            return self._begun.fetch(pending, lambda: self._read(pending))
        if pending not in self._scalars:
            self._scalars[pending] = self._read(pending)
        return self._scalars[pending]

    @cached_property
    def openings(self) -> int:
        """An upper bound on the number of containers that one token opens."""
        entries = self.squeezed(None).entries
        return 1 + max((len(_OPENING.findall(data)) for data, _ in entries), default=0)

    @cached_property
    def opened_strings(self) -> tuple[set[str], set[str]]:
        """The JSON strings that some token begins after a bracket, a comma or a colon.

        The first set holds their first characters, and the second the strings that the same token
        also closes.
        """
        quoted = (data for data, _ in self.entries if b'"' in data)
        rests = {data[it.end() :] for data in quoted for it in _STRING_OPENING.finditer(data)}
        strings = list(filter(None, map(read_string, rests)))
        return {it.text[:1] for it in strings}, {it.text for it in strings if it.rest is not None}

    @cached_property
    def _indented(self) -> list[tuple[int, int]]:
        """Each token that starts with whitespace, paired with the length of that whitespace."""
        widths = ((len(data) - len(data.lstrip(b" \t\r\n")), token) for data, token in self.entries)
        return [entry for entry in widths if entry[0]]

    def _read(self, pending: bytes | None) -> ScalarTokens:
        """Build the table of what each token of this branch does inside a scalar, leaving out those
        that are not legal JSON there.

        The scalar is a string with the unfinished character `pending`, or a number, a boolean or
        null if that is None.
        """
        found: Iterable[tuple[Stretch | None, int]]
        if pending is None:
            entries = (entry for entry in self.entries if _MAY_BE_BARE.match(entry[0]))
            found = ((read_bare(data), token) for data, token in entries if data)
        else:
            found = self._continuing(pending)
        stretches = [
            (*it, token) for it, token in found if it and _FOLLOWS.fullmatch(it.rest or b"")
        ]
        return ScalarTokens(self._tokens, stretches)

    def _continuing(self, pending: bytes) -> Iterator[tuple[Stretch | None, int]]:
        """Yield each token's id, preceded by what it writes inside a JSON string after the
        `pending` bytes of an unfinished character.

        A token that is illegal there is left out, or comes with None.
        """
        if not pending:
            yield from ((read_string(data), token) for data, token in self.entries if data)
            return
        for byte, child in self.children.items():
            if (stretch := read_string(begun := pending + bytes([byte]))) is None:
                continue
            if stretch.pending:
                yield from ((stretch, token) for token in child.here.ids.tolist())
                yield from child._continuing(begun)
            else:
                yield from ((read_string(begun + data), token) for data, token in child.entries)


class ScalarTokens:
    """A table of what tokens do inside a string or another scalar: the text that each adds, and
    whether it ends the scalar.

    The tokens can be looked up by their text, or handled as bit sets.
    """

    def __init__(self, tokens: Sequence[bytes], stretches: list[tuple[Any, ...]]):
        """Index the tokens by the text that they add, and by where they stop.

        Each entry of `stretches` holds the fields of a `Stretch`, and then its token's id.
        """
        stretches.sort(key=_rank)
        texts = [entry[0] for entry in stretches]
        self._tokens, self.size = tokens, len(tokens)
        self._tables: dict[Callable[[ScalarTokens], Any], Any] = {}
        self.memo: Cache[Hashable, Any] = Cache(1000)
        self.longest = max(map(len, texts), default=0)
        self.firsts = {text[:1] for text in texts}
        self.texts, self._sorted = TokenTexts(texts), tuple(sorted(texts))
        self._ids = np.array([entry[4] for entry in stretches], dtype=np.intp)
        self._stops: dict[Stretch, TokenSet] = {}
        self.inner: dict[str, tuple[int, ...]] = {}
        """The tokens that only add whole characters to the scalar, by their text."""
        self._odd: dict[tuple[str, bool], list[tuple[bytes, bool, int]]] = {}
        closing: dict[str, list[tuple[bytes, int]]] = {}
        self._rests: dict[int, bytes] = {}
        self.into_next_key: list[int] = []
        """The tokens that end a key and go on into another key, or end it with a needless escape.
        """
        self.into_next_member: list[int] = []
        """The tokens that add text to the scalar, end it, and go on into another member."""
        for at, (text, pending, rest, needless, token) in enumerate(stretches):
            if rest is None and not (pending or needless):
                self.inner[text] = (*self.inner.get(text, ()), token)
                continue
            stop = Stretch("", pending, None if rest is None else b"", needless)
            self._stops[stop] = self._stops.get(stop, 0) | 1 << at
            if rest is None:
                self._odd.setdefault((text, pending.isascii()), []).append(
                    (pending, needless, token)
                )
                continue
            self._rests[token] = rest
            self.into_next_key += [token] * bool(needless or _NEXT_KEY.search(rest))
            self.into_next_member += [token] * bool(text and _FAR.search(rest))
            if not needless:
                closing.setdefault(text, []).append((rest, token))
        self.unusual: TokenSet = sum(self._stops.values())
        """The tokens that do more than add whole characters. They have the lowest bits."""
        self.closing = {text: Branch(tokens, entries) for text, entries in closing.items()}
        """The tokens that end the scalar, by the text that they add first.

        Each branch holds their rests.
        """
        self.lasts = {text[-1] for text in closing if text}
        self.unfinished = {text for text, _ in self._odd}
        """The texts after which some token stops inside a character."""
        self._along: Cache[str, tuple[int, ...]] = Cache(200)
        self._beginning: Cache[tuple[str, str], list[int]] = Cache(300)

    def table(self, build: Callable[[ScalarTokens], T]) -> T:
        """Return `build(self)`, which is computed once."""
        if build not in self._tables:
            self._tables[build] = build(self)
        table: T = self._tables[build]
        return table

    def stops(self, borders: Sequence[int]) -> list[tuple[Stretch, TokenSet]]:
        """Group the `unusual` tokens by where they stop: after a needless escape, inside a
        character, or past the scalar's end.

        Tokens that stop inside different characters share a group if the same bytes may follow,
        unless one of the `borders` separates those characters. These are the code points at which a
        pattern's character classes change.
        """
        alike: dict[Hashable, tuple[Stretch, TokenSet]] = {}
        for stop, subset in self._stops.items():
            key: Hashable = stop
            if not stop.pending.isascii():
                first, *_, end = possible_characters(stop.pending).bounds
                if (at := bisect_right(borders, first)) == bisect_left(borders, end):
                    key = typical(stop.pending), stop.needless, at
            sample, others = alike.get(key, (stop, 0))
            alike[key] = sample, subset | others
        return list(alike.values())

    @cached_property
    def _bits(self) -> Bits:
        """One bit for each id of the vocabulary, which is set for the tokens of this table."""
        return Mask.allowing(self.size, self._ids).packed()

    @cached_property
    def unlike_digits(self) -> Ids:
        """The ids of the tokens that stay inside a number and either add something other than
        digits, such as a point, or are exactly "0".
        """
        texts = (text for text in self.inner if not text.isdigit() or text == "0")
        return as_ids(token for text in texts for token in self.inner[text])

    @cached_property
    def digits(self) -> list[tuple[str, int]]:
        """The tokens that only add digits to a number, each paired with its text."""
        return [(text, i) for text, ids in self.inner.items() if text.isdigit() for i in ids]

    def reach(self, text: str) -> int:
        """Return the length of the longest prefix of `text` that some token starts with."""
        at = bisect_left(self._sorted, text)
        neighbours = self._sorted[max(at - 1, 0) : at + 1]
        return max(len(commonprefix([text, it])) for it in neighbours)  # noqa: RUF071

    def along(self, text: str, *, needless: bool = False) -> list[int]:
        """Return the tokens that write a prefix of `text` and do not end the scalar.

        With `needless`, a character that could stand for itself may be written as an escape.
        """
        inner, found = self.inner, list[int]()
        last = min(len(text), self.longest) if text[:1] in self.firsts else 0
        for end in range(1, last + 1):
            if (start := text[:end]) in inner:
                found += inner[start]
        for end in range(last + 1) if needless or not is_plain(text) else ():
            following = text[end : end + 1]
            for is_escape in (True,) if following.isascii() else (True, False):
                for pending, escapes, token in self._odd.get((text[:end], is_escape), ()):
                    fits = (
                        following
                        and pending
                        and ord(following) in possible_characters(pending, needless=needless)
                    )
                    found += [token] * bool((fits or not pending) and (needless or not escapes))
        return found

    def along_name(self, text: str) -> tuple[int, ...]:
        """Return `along(text)` from a cache, for a key or an enum's value. Schemas share many."""
        found = self._along.get(text)
        return self._along.put(text, tuple(self.along(text))) if found is None else found

    def beginning(self, text: str, character: str) -> list[int]:
        """Return the tokens that write `text` and then only a part of `character`."""
        found = self._beginning.get((text, character))
        if found is None:
            odd = (*self._odd.get((text, True), ()), *self._odd.get((text, False), ()))
            found = [
                token
                for pending, needless, token in odd
                if not needless and ord(character) in possible_characters(pending, needless=False)
            ]
            self._beginning.put((text, character), found)
        return found

    def subset(self, mask: Mask) -> TokenSet:
        """Turn the tokens of `mask` into a bit set over this table."""
        return set_of(mask.holds(self._ids))

    def mask(self, subset: TokenSet) -> Mask:
        """Turn a bit set over this table into a mask. Equal sets give the same object."""

        def build() -> Mask:
            """Write the bits of the tokens in the set, or clear the others if they are fewer."""
            charge(subset.bit_length() // 8)
            is_most = 2 * subset.bit_count() > len(self._ids)
            bits = self._bits.copy() if is_most else np.zeros(len(self._bits), dtype=np.uint8)
            changed = indexes_of(self.texts.every ^ subset if is_most else subset)
            write_bits(bits, self._ids.take(changed), not is_most)
            return Mask.from_bits(self.size, bits)

        mask: Mask = self.memo.fetch(subset, build)
        return mask

    def branch(self, subset: TokenSet) -> Branch:
        """Return a branch of the bytes that follow the scalar's end, in the tokens of `subset`."""

        def build() -> Branch:
            """Collect what is left of each token after the scalar."""
            ids = self._ids[indexes_of(subset)].tolist()
            return Branch(self._tokens, [(self._rests[token], token) for token in ids])

        branch: Branch = self.memo.fetch(("rests", subset), build)
        return branch


def _rank(entry: tuple[Any, ...]) -> tuple[int, int]:
    """Return a token's sort key, which puts first what patterns most often allow.

    The usual bit sets are then small integers. The order is: the few tokens that do more than add
    text, the long ones, digits and signs, ASCII words, and the rest.
    """
    text = entry[0]
    if entry[1:4] != _PLAIN_STOP:
        return -1, -len(text)
    if len(text) > 9:
        return 0, -len(text)
    return 3 if " " in text or not text.isascii() else 1 + (text.upper() != text), -len(text)


@cached(200)
def _squeeze(data: bytes) -> tuple[bytes, int]:
    """Return `data` without its whitespace between values, and the length of the
    longest such run.
    """
    text = _LAYOUT.sub(lambda it: it[1] or (b"" if it[2] is None else b" "), data)
    return text, max((len(run) for _, _, run in _LAYOUT.findall(data)), default=0)


def root(vocabulary: Vocabulary) -> Branch:
    """Build the trie of all ordinary tokens. Get it with `vocabulary.table(root)`."""
    tokens, special = vocabulary.tokens, vocabulary.special_ids
    branch = Branch(tokens, [(it, i) for i, it in enumerate(tokens) if it and i not in special])
    for pending in (b"", b"\\", None):  # Now, so that no step of a reply has to wait for them.
        branch.scalars(pending)
    return branch
