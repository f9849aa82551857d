"""How a bare string is written: what ends it, what its bytes mean, and what each token adds."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Hashable
from typing import Any, NamedTuple

from ...caching import Cache
from ...masks import Mask
from ...vocabulary import Vocabulary
from ..json.escapes import possible_characters
from ..json.trie import Branch, ScalarTokens, root

_HEX = "[0-9a-fA-F]"
_HIGH = f"u[dD][89abAB]{_HEX}{{2}}"
_CODE = f"(?![dD][89a-fA-F]){_HEX}{{4}}"  # Half a surrogate pair is no character.
_ESCAPE = re.compile(
    rf"\\(?:(?P<open>(?:x{_HEX}?|u{_HEX}{{,3}}|U{_HEX}{{,7}}|{_HIGH}(?:\\(?:u{_HEX}{{,3}})?)?)?\Z)"
    rf"|(?P<pair>{_HIGH}\\u[dD][c-fC-F]{_HEX}{{2}})"
    rf"|(?P<code>x{_HEX}{{2}}|(?:u|U0000){_CODE}|U00(?:0[1-9a-fA-F]|10){_HEX}{{4}})|.)",
    re.DOTALL,
)
_ESCAPED = dict(zip("abfnrtv\\'\"", "\a\b\f\n\r\t\v\\'\"", strict=True))
_UNLIKE_JSON = rb'["\\\x00-\x1f\x7f]'


class Tables(NamedTuple):
    """A vocabulary's tokens, sorted by what each does inside a bare string."""

    plain: ScalarTokens
    """All tokens as a JSON string would read them, which is right for all but the `odd` ones."""
    odd: Mask
    """The tokens with a quote, a backslash, a control character or the closing's first byte."""
    staying: ScalarTokens
    """The odd tokens that stay in the string."""
    closing: ScalarTokens
    """The odd tokens that reach its closing, with what they write from there on."""


class Quoting:
    """How bare strings with one closing delimiter are decoded, and what each token of a vocabulary
    does inside them.

    The string ends at its first `closing`. With `escapes`, a backslash works as in Python.
    """

    def __init__(self, vocabulary: Vocabulary, closing: bytes, escapes: bool):
        self.vocabulary, self.closing, self.escapes = vocabulary, closing, escapes
        markers = vocabulary.prefixes_of(closing) + vocabulary.starting_with(closing)
        self.controls = vocabulary.special_ids.intersection(markers)
        """The control tokens that may begin the closing."""
        self.matchers: Cache[Hashable, Any] = Cache()
        self._tables: dict[bytes, Tables] = {}

    def read(self, data: bytes, *, final: bool = False) -> tuple[str, bytes] | None:
        """Decode `data` into its characters and the bytes of an unfinished one; None if not UTF-8.

        A backslash that starts no escape, or an unfinished one in `final` data, stands for itself.
        """
        try:
            text, size = codecs.utf_8_decode(data, "strict", final)
        except UnicodeDecodeError:
            return None
        if (pending := data[size:]) and not possible_characters(pending):
            return None
        if self.escapes and "\\" in text:
            *_, last = _ESCAPE.finditer(text)
            if last["open"] is not None and not (pending or final):
                text, pending = text[: last.start()], last[0].encode()
            text = _ESCAPE.sub(_unescape, text)
        return text, pending

    def cuts(self, data: bytes) -> tuple[list[int], bool]:
        """Return the offsets in `data` at which the string's closing delimiter may begin, and
        whether the whole delimiter stands at the last of them.

        A delimiter that is cut off by the end of `data` counts, and an escaped one does not.
        """
        closing, cuts, at = self.closing, list[int](), -1
        while (at := data.find(closing[0], at + 1)) >= 0:
            is_escaped = self.escapes and (at - len(data[:at].rstrip(b"\\"))) % 2
            if not is_escaped and closing.startswith(data[at : at + len(closing)]):
                cuts.append(at)
                if at + len(closing) <= len(data):
                    return cuts, True
        return cuts, False

    def tables(self, start: bytes) -> Tables:
        """Return the tokens that begin with the bytes `start`, sorted by whether their remaining
        bytes stay inside the bare string or reach its closing delimiter. It is cached.
        """
        return self._tables.get(start) or self._tables.setdefault(start, self._sort(start))

    def _sort(self, start: bytes) -> Tables:
        """Sort the tokens that begin with the bytes `start` by whether their remaining bytes stay
        inside the bare string or reach its closing delimiter.

        Most tokens act as in a JSON string, and reuse that table. Only the others are decoded here.
        """
        tokens, branch = self.vocabulary.tokens, self.vocabulary.table(root)
        if start:
            ids = set(self.vocabulary.starting_with(start)) - self.vocabulary.special_ids
            branch = Branch(tokens, [(tokens[token][len(start) :], token) for token in sorted(ids)])
        is_odd = re.compile(b"%s|%s" % (_UNLIKE_JSON, re.escape(self.closing[:1]))).search
        odd = [(data, token) for data, token in branch.entries if is_odd(data)]
        staying: list[tuple[Any, ...]] = []
        closing: list[tuple[Any, ...]] = []
        for data, token in odd:
            cuts, is_closed = self.cuts(data)
            if cuts and (read := self.read(data[: cuts[0]], final=True)):
                closing.append((read[0], b"", data[cuts[0] :], False, token))
            if not is_closed and (read := self.read(data)):
                text, pending = read
                if pending.startswith(b"\\"):  # It may yet stand for itself.
                    text += pending.decode()
                    pending = b"\\" if pending.endswith(b"\\") else b"\\u"
                staying.append((text, pending, None, False, token))
        odd_ids = Mask.allowing(len(tokens), [token for _, token in odd])
        sorted_odd = ScalarTokens(tokens, staying), ScalarTokens(tokens, closing)
        return Tables(branch.scalars(b""), odd_ids, *sorted_odd)


def quoting_of(vocabulary: Vocabulary, closing: bytes, *, escapes: bool) -> Quoting:
    """Return the decoding rules and token tables for bare strings that end at the delimiter
    `closing`, such as `</parameter>` or `'`.

    With `escapes`, a backslash in the string works as in Python. The object is built on first use,
    and is shared by all callers with the same arguments.
    """
    known, key = vocabulary.table(_known), (closing, escapes)
    return known.get(key) or known.setdefault(key, Quoting(vocabulary, *key))


def _known(vocabulary: Vocabulary) -> dict[tuple[bytes, bool], Quoting]:
    """Create the empty dict in which a vocabulary keeps its rules and token tables for bare
    strings, by their closing delimiter and whether they have escapes.
    """
    return {}


def _unescape(escape: re.Match[str]) -> str:
    """Return the character that a matched Python escape stands for."""
    if escape["pair"]:  # Models also write a character as JSON would.
        return str(json.loads(f'"{escape[0]}"'))
    if escape["code"]:
        return chr(int(escape[0][2:], 16))
    return _ESCAPED.get(escape[0][1:], escape[0])
