"""Reading llama.cpp's GBNF notation.

GBNF has no lexer, so each character is a lexeme. Longer lexemes would be matched greedily, and then
`[a-z]+ "x"` could never end.
"""

from __future__ import annotations

import re

from ..patterns import terms
from ..patterns.characters import EVERY, Characters
from ..patterns.terms import Term
from .notation import NotationReader, Token
from .rules import Rules

_MEMBER = r"(\\(?:x..|u.{4}|U.{8}|.)|.)"
_RANGE = re.compile(f"{_MEMBER}(?:-{_MEMBER})?", re.DOTALL)


def read_gbnf(text: str) -> Rules:
    """Parse a GBNF grammar into rules that start at `root`."""
    reader = _GbnfReader(text)
    while reader.peek().kind != "end":
        name = reader.expect("head").text.removesuffix("::=").strip()
        reader.rules.define(name, reader.alternatives())
    return reader.rules.finish("root")


class _GbnfReader(NotationReader):
    """The parser of GBNF's names, literals and classes."""

    notation = "GBNF"
    tokens = re.compile(
        r"""(?P<space>\s+|\#.*)
        |(?P<head>[\w-]+\s*::=)
        |(?P<name>[\w-]+)
        |(?P<literal>"(?:[^"\\]|\\.)*")
        |(?P<class>\[(?:[^\]\\]|\\.)*\])
        |(?P<count>[*+?]|\{\s*[0-9]{0,9}\s*(?:,\s*[0-9]{0,9}\s*)?\})
        |(?P<mark>[|().])""",
        re.VERBOSE,
    )

    def atom(self, token: Token) -> Term:
        """Return the term of a rule's name, a literal, a class or a dot."""
        match token.kind, token.text:
            case "name", name:
                return self.rules.rule(name)
            case "literal", text:
                characters = map(terms.character, self.unescape(token, text[1:-1]))
                return terms.sequence(*map(self.rules.lexeme, characters))
            case "class", _:
                return self.rules.lexeme(terms.one_of(self._members(token)))
            case "mark", ".":
                return self.rules.lexeme(terms.ANY)
        return self.unexpected(token)

    def other_escape(self, token: Token, symbol: str) -> str:
        """Read an escaped punctuation mark as itself, and refuse an unknown letter."""
        return self.fail(token, f"unknown escape \\{symbol}") if symbol.isalnum() else symbol

    def _members(self, token: Token) -> Characters:
        """Return the characters of a class such as `[^a-z]`."""
        negated = token.text.startswith("[^")
        ranges = []
        for first, last in _RANGE.findall(token.text[1 + negated : -1]):
            low, high = (ord(self.unescape(token, end)) for end in (first, last or first))
            if low > high:
                self.fail(token, f"the range {first}-{last} is out of order")
            ranges.append((low, high))
        members = Characters.between(*ranges)
        return ~members if negated else members & EVERY
