"""The parts that the readers of Lark and GBNF share: tokenizing, alternatives, groups
and repeats.
"""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, NoReturn

from ...checkpoints import checkpoint
from ...errors import FormatError
from ..patterns import terms
from ..patterns.syntax import MAX_COUNT, MAX_NESTING, QUANTIFIERS
from ..patterns.terms import UNBOUNDED, Term
from .rules import Rules

_ESCAPE = re.compile(r"\\(?:x([\da-fA-F]{2})|u([\da-fA-F]{4})|U(00[\da-fA-F]{6})|(.))", re.S | re.A)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "f": "\f"}


class Token(NamedTuple):
    """One lexical token of a grammar's source text. It has nothing to do with a model's tokens."""

    kind: str
    text: str
    offset: int


class NotationReader(ABC):
    """A recursive-descent parser of a grammar's source.

    A subclass gives the tokens and the atoms.
    """

    notation: ClassVar[str]
    # One named group for each kind of token. `space` is dropped, and `head` starts a definition.
    tokens: ClassVar[re.Pattern[str]]

    def __init__(self, text: str):
        self.rules = Rules()
        self.at = 0
        self._text = text
        self._nesting = 0
        self._tokens: list[Token] = []
        offset = 0
        while offset < len(text):
            found = self.tokens.match(text, offset)
            if found is None:
                # Reported once it is reached, as an earlier fault may explain it.
                self._tokens.append(Token("unknown", text[offset], offset))
                break
            if found.lastgroup != "space":
                self._tokens.append(Token(found.lastgroup or "", found[0], offset))
            offset = found.end()
        self._tokens.append(Token("end", "", len(text)))

    @abstractmethod
    def atom(self, token: Token) -> Term:
        """Return the term of the name, literal or class that starts with `token`."""

    def peek(self) -> Token:
        """Return the next token of the grammar's source, without consuming it."""
        return self._tokens[self.at]

    def next(self) -> Token:
        """Consume and return the next token of the grammar's source, but stay at its end."""
        token = self.peek()
        self.at += token.kind != "end"
        return token

    def take(self, text: str) -> bool:
        """Consume the grammar's next token if it is `text`, and tell whether it was."""
        if found := self.peek().text == text:
            self.at += 1
        return found

    def expect(self, kind: str) -> Token:
        """Consume and return the grammar's next token, failing unless it is of this `kind`."""
        token = self.next()
        return token if token.kind == kind else self.unexpected(token)

    def fail(self, token: Token, problem: str) -> NoReturn:
        """Raise a `FormatError` that names `problem` and the line of `token`."""
        line = self._text.count("\n", 0, token.offset) + 1
        raise FormatError(f"line {line} of the Grammar, read as {self.notation}: {problem}")

    def unexpected(self, token: Token) -> NoReturn:
        """Raise a `FormatError` for a token that cannot stand here."""
        self.fail(
            token, f"unexpected {token.text.strip()[:40]!r}" if token.text else "it ends early"
        )

    def alternatives(self) -> Term:
        """Parse branches that are separated by `|`."""
        self._nesting += 1
        if self._nesting > MAX_NESTING:
            self.fail(self.peek(), f"it nests more than {MAX_NESTING} deep")
        branches = [self._branch()]
        while self.take("|"):
            branches.append(self._branch())
        self._nesting -= 1
        return terms.choice(branches)

    def group(self, closer: str) -> Term:
        """Parse alternatives up to the bracket `closer`."""
        body = self.alternatives()
        return body if self.take(closer) else self.unexpected(self.peek())

    def unescape(self, token: Token, text: str) -> str:
        """Replace the backslash escapes in the `text` of a literal by their characters."""

        def character(escape: re.Match[str]) -> str:
            """Return the character that one escape stands for."""
            if (symbol := escape[4]) is not None:
                return _CONTROLS.get(symbol) or self.other_escape(token, symbol)
            code = int(escape[escape.lastindex or 0], 16)
            return chr(code) if code <= 0x10FFFF else self.fail(token, "a code point is too large")

        return _ESCAPE.sub(character, text)

    @abstractmethod
    def other_escape(self, token: Token, symbol: str) -> str:
        """Return what a backslash and `symbol` stand for in this notation's literals."""

    def _branch(self) -> Term:
        """Parse a sequence of atoms and groups with their quantifiers."""
        checkpoint()
        items: list[Term] = []
        while (token := self.peek()).kind not in ("head", "directive", "end"):
            if token.text in ("|", ")", "]"):
                break
            self.next()
            if token.kind != "count":
                items.append(self.group(")") if token.text == "(" else self.atom(token))
            elif items and items[-1].depth < 2 * MAX_NESTING:
                items[-1] = terms.repeat(items[-1], *self._count(token))
            else:
                self.unexpected(token)
        return terms.sequence(*items)

    def _count(self, token: Token) -> tuple[int, float]:
        """Return the least and the greatest count of a quantifier."""
        if token.text in QUANTIFIERS:
            return QUANTIFIERS[token.text]
        bounds = re.split(r",|\.\.", re.sub(r"[\s{}~]", "", token.text))
        low, high = int(bounds[0] or 0), int(bounds[-1]) if bounds[-1] else UNBOUNDED
        if low > high or (low if high == UNBOUNDED else high) > MAX_COUNT:
            self.fail(token, f"a count must be in order, and at most {MAX_COUNT:,}")
        return low, high
