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
from ..json.escapes import span
from ..json.trie import Branch, Scalars, root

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
    """Some tokens, as they go on with a bare string."""

    plain: Scalars
    """As in a JSON string, which holds for all but the `odd` ones."""
    odd: Mask
    staying: Scalars
    """The odd ones that stay in the string."""
    closing: Scalars
    """Those that reach its closing, and what they write from there on."""


class Quoting:
    """The string ends at its first `closing`. With `escapes`, a backslash works as in Python."""

    def __init__(self, vocabulary: Vocabulary, closing: bytes, escapes: bool):
        self.vocabulary, self.closing, self.escapes = vocabulary, closing, escapes
        markers = vocabulary.prefixes_of(closing) + vocabulary.starting_with(closing)
        self.controls = vocabulary.special_ids.intersection(markers)
        """The control tokens that may begin the closing."""
        self.matchers: Cache[Hashable, Any] = Cache()
        self._tables: dict[bytes, Tables] = {}

    def read(self, data: bytes, *, final: bool = False) -> tuple[str, bytes] | None:
        """The characters of `data`, and the start of one more. None if it is not UTF-8.

        What is no escape, such as a `final` one that is unfinished, stands for itself.
        """
        try:
            text, size = codecs.utf_8_decode(data, "strict", final)
        except UnicodeDecodeError:
            return None
        if (pending := data[size:]) and not span(pending):
            return None
        if self.escapes and "\\" in text:
            *_, last = _ESCAPE.finditer(text)
            if last["open"] is not None and not (pending or final):
                text, pending = text[: last.start()], last[0].encode()
            text = _ESCAPE.sub(_unescape, text)
        return text, pending

    def cuts(self, data: bytes) -> tuple[list[int], bool]:
        """Where in `data` the closing may begin, and whether it is whole at the last of those."""
        closing, cuts, at = self.closing, list[int](), -1
        while (at := data.find(closing[0], at + 1)) >= 0:
            is_escaped = self.escapes and (at - len(data[:at].rstrip(b"\\"))) % 2
            if not is_escaped and closing.startswith(data[at : at + len(closing)]):
                cuts.append(at)
                if at + len(closing) <= len(data):
                    return cuts, True
        return cuts, False

    def tables(self, start: bytes) -> Tables:
        """Of the tokens in which the string goes on after `start`."""
        return self._tables.get(start) or self._tables.setdefault(start, self._sort(start))

    def _sort(self, start: bytes) -> Tables:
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
        rows = Scalars(tokens, staying), Scalars(tokens, closing)
        return Tables(branch.scalars(b""), odd_ids, *rows)


def quoting_of(vocabulary: Vocabulary, closing: bytes, *, escapes: bool) -> Quoting:
    known, key = vocabulary.table(_known), (closing, escapes)
    return known.get(key) or known.setdefault(key, Quoting(vocabulary, *key))


def _known(vocabulary: Vocabulary) -> dict[tuple[bytes, bool], Quoting]:
    return {}


def _unescape(escape: re.Match[str]) -> str:
    if escape["pair"]:  # Models also write a character as JSON would.
        return str(json.loads(f'"{escape[0]}"'))
    if escape["code"]:
        return chr(int(escape[0][2:], 16))
    return _ESCAPED.get(escape[0][1:], escape[0])
