"""What a vocabulary's tokens do to a JSON text, worked out once for each vocabulary."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from ...caching import Cache
from ...masks import Ids, Mask, as_ids
from ...vocabulary import Vocabulary
from .position import decode

FILLER = b"~"
"""Stands for any text in a string whose content is of no consequence."""

_MOST_CACHED = 16_384
STEM = re.compile(rb'((?:[^"\\]|\\.)*)"', re.DOTALL)
STRING = re.compile(rb'"(?:[^"\\]|\\.)*"?', re.DOTALL)
_STRING_OR_SPACE = re.compile(rb"(%s)|\s+" % STRING.pattern, re.DOTALL)
_OPENS_STRING = re.compile(rb'(\s*")([^"]+)', re.DOTALL)
_NUMERIC = re.compile(rb"\s*[\d.eE+-]*\d[\d.eE+-]*")
_DISGUISE = re.compile(rb"\\[u/]")
_DIGITS = re.compile(rb"\d+")
_TWO_KEYS = re.compile(rb'".*:.*,\s*".*"', re.DOTALL)
_TWO_MEMBERS_OR_NONE = re.compile(rb'\[\s*[^\]\s,:].*,|\{\s*\}|".*:.*,', re.DOTALL)
_LEXEMES = rb'(?:[][{},:\s\d.+-]|(?<=\d)[eE]|true|false|null|"[^"]*")*(?:"[^"]*|[tfn]\w*)?'
_FROM_OUTSIDE = re.compile(rb"(?:\w*\b)?" + _LEXEMES)
_FROM_INSIDE = re.compile(rb'(?:[^"]|\\")*"\s*[,:\]}]' + _LEXEMES)


class View(NamedTuple):
    """What can be ignored about a token, at some position."""

    in_string: bool
    any_text: bool
    any_digits: bool
    any_spacing: bool


class Classes(NamedTuple):
    """A mask's tokens, sorted so that few of them have to be tried."""

    alike: dict[bytes, Ids]
    """Tokens that lead to the same ending as the text that they are filed under."""
    inner: Ids
    """The others, which stay within one string or number. Shortest first."""


class JsonTokens:
    """Get it with `vocabulary.table(JsonTokens)`."""

    def __init__(self, vocabulary: Vocabulary):
        self._tokens = vocabulary.tokens
        usable = [i for i in range(len(vocabulary)) if i not in vocabulary.special_ids]
        self.quoted = [i for i in usable if b'"' in self._tokens[i]]
        self.stems: dict[str, list[int]] = {}
        """The tokens that close a string, by the text that they add to it first."""
        self.stem_of: dict[int, re.Match[bytes]] = {}
        """For each of those tokens, `STEM` matched on it."""
        self.risky_keys: set[str] = set()
        for token in self.quoted:
            data = self._tokens[token]
            if stem := STEM.match(data):
                self.stem_of[token] = stem
                self.stems.setdefault(_lenient(stem[1]), []).append(token)
            self.risky_keys.update(map(_lenient, data.split(b'"')[1:-1]))
        self.longest_stem = max(map(len, self.stems), default=0)
        self.stem_ends = {stem[-1:] for stem in self.stems}
        self.disguises = as_ids(i for i in usable if _DISGUISE.search(self._tokens[i]))
        """The tokens with an escape that spells a character which needs none."""
        self.disguise_ends = as_ids(vocabulary.starting_with(b"u") + vocabulary.starting_with(b"/"))
        brackets = [i for i in usable if b"[" in self._tokens[i] or b"{" in self._tokens[i]]
        self._tangled = {
            (inside, counted): as_ids(
                i
                for i in {*brackets, *self.quoted}
                if tangle.search(self._tokens[i]) and plausible.fullmatch(self._tokens[i])
            )
            for inside, plausible in ((False, _FROM_OUTSIDE), (True, _FROM_INSIDE))
            for counted, tangle in ((False, _TWO_KEYS), (True, _TWO_MEMBERS_OR_NONE))
        }
        self.closers = [i for i in usable if b"]" in self._tokens[i] or b"}" in self._tokens[i]]
        self._closings: dict[bool, tuple[Ids, dict[int, bytes]]] = {}
        for inside in (False, True):
            texts = {i: text for i in self.closers if (text := _closing(self._tokens[i], inside))}
            self._closings[inside] = as_ids(texts), texts
        self.most_openings = max((_openings(self._tokens[i]) for i in brackets), default=1)
        self.numeric = [i for i in usable if _DIGITS.search(self._tokens[i])]
        runs = (run for i in self.numeric for run in _DIGITS.findall(self._tokens[i]))
        self.most_digits = max(map(len, runs), default=0)
        self._is_quoted = Mask.allowing(len(vocabulary), self.quoted).flags()
        self._is_plain = np.array([_is_plain(data) for data in self._tokens])
        self._lengths = np.array([min(len(data), 255) for data in self._tokens], dtype=np.uint8)
        self._sketches: dict[View, dict[int, bytes | None]] = {}
        self._classes: Cache[tuple[Mask, View], Classes] = Cache(128)
        self._trimmed: Cache[tuple[Mask, bytes], Mask] = Cache(256)

    def without(self, mask: Mask, ids: Ids) -> Mask:
        """`mask.minus(ids)`, the same object each time, and `mask` itself if nothing goes."""

        def trim() -> Mask:
            trimmed = mask.minus(ids)
            return mask if len(trimmed) == len(mask) else trimmed

        if len(ids) > _MOST_CACHED:
            return trim()
        return self._trimmed.fetch((mask, ids.tobytes()), trim) if len(ids) else mask

    def tangled(self, mask: Mask, in_string: bool, counted: bool) -> list[int]:
        """The tokens of `mask` that span enough to break a rule in a container that they open.

        `counted` says that the schema has unique items, counts properties, or may run out of keys.
        """
        ids = self._tangled[in_string, counted]
        return mask.among(ids).tolist() if len(ids) else []

    def closings(self, mask: Mask, in_string: bool) -> dict[int, bytes]:
        """The tokens of `mask` that close a container, each without what it adds to a string."""
        ids, texts = self._closings[in_string]
        return {token: texts[token] for token in mask.among(ids).tolist()}

    def classes(self, mask: Mask, view: View) -> Classes:
        return self._classes.fetch((mask, view), lambda: self._classify(mask.allowed(), view))

    def _classify(self, ids: Ids, view: View) -> Classes:
        alike: dict[bytes, Ids] = {}
        inner = ids[:0]
        if view.in_string:
            # Most of the vocabulary, so it is not looked at one by one.
            unquoted = ~self._is_quoted[ids]
            plain = unquoted & self._is_plain[ids] & view.any_text
            if plain.any():
                alike[FILLER] = ids[plain]
            inner, ids = ids[unquoted & ~plain], ids[~unquoted]
        groups: dict[bytes | None, list[int]] = {None: []}
        sketches = self._sketches.setdefault(view, {})
        for token in ids.tolist():
            if token not in sketches:
                sketches[token] = _sketch(self._tokens[token], view)
            groups.setdefault(sketches[token], []).append(token)
        inner = np.concatenate([inner, as_ids(groups[None])])
        alike |= {text: np.array(group) for text, group in groups.items() if text is not None}
        return Classes(alike, inner[np.argsort(self._lengths[inner], kind="stable")])


def _sketch(data: bytes, view: View) -> bytes | None:
    """The simplest text with the effect of `data`. None if it only adds to a value that matters."""
    lead = b""
    if view.in_string:
        stem = STEM.match(data)
        if not (stem and view.any_text and _is_plain(stem[1])):
            return data
        lead, data = (FILLER if stem[1] else b"") + b'"', data[stem.end() :]
    elif opening := _OPENS_STRING.fullmatch(data):
        if not (view.any_text and _is_plain(opening[2])):
            return None
        data = opening[1] + FILLER
    elif _NUMERIC.fullmatch(data):
        if not view.any_digits:
            return None
        data = _DIGITS.sub(b"1", data)
    if not view.any_spacing:
        return lead + data
    squeezed = _STRING_OR_SPACE.sub(lambda match: match[1] or b"", data)
    # Whitespace still ends a number.
    ends_scalar = data[-1:].isspace() and not lead and (not squeezed or squeezed[-1:].isalnum())
    return lead + squeezed + (b" " if ends_scalar and b'"' not in data else b"")


def _closing(data: bytes, in_string: bool) -> bytes:
    """What `data` writes after the string that it is in, if that closes a container."""
    if in_string:
        stem = STEM.match(data)
        data = data[stem.end() :] if stem else b""
    outside = STRING.sub(b"", data)
    if b"]" not in outside and b"}" not in outside:
        return b""
    # Each run of whitespace acts alike.
    return data if b'"' in data else re.sub(rb"\s+", b" ", data)


def _is_plain(data: bytes) -> bool:
    """Whether `data` is whole characters that stand for themselves in a string."""
    return b"\\" not in data and (data.isascii() or "\ufffd" not in data.decode(errors="replace"))


def _lenient(raw: bytes) -> str:
    try:
        return decode(raw)
    except ValueError:
        return raw.decode(errors="replace")


def _openings(data: bytes) -> int:
    # In valid JSON a brace is followed by a key, so a run of them opens just one object.
    return data.count(b"[") + len(re.findall(rb"\{+", data))
