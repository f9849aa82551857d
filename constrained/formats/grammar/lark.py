"""Reading Lark's notation.

What only shapes the parse tree, such as aliases and priorities, is skipped.
"""

from __future__ import annotations

import re

from ...errors import FormatError
from ..patterns import terms
from ..patterns.characters import EVERY, Characters
from ..patterns.dialects import Dialect
from ..patterns.syntax import parse
from ..patterns.terms import UNBOUNDED, Term
from ..patterns.writing import MAX_SIZE, plain
from .notation import NotationReader, Token
from .rules import Rules

_DECIMAL = r"(?:[0-9]+\.[0-9]*|\.[0-9]+)"
_EXPONENT = "[eE][+-]?[0-9]+"
_FLOAT = f"(?:{_DECIMAL}(?:{_EXPONENT})?|[0-9]+{_EXPONENT})"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9A-Fa-f]",
    "INT": "[0-9]+",
    "SIGNED_INT": "[+-]?[0-9]+",
    "DECIMAL": _DECIMAL,
    "_EXP": _EXPONENT,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": f"{_FLOAT}|[0-9]+",
    "SIGNED_NUMBER": f"[+-]?(?:{_FLOAT}|[0-9]+)",
    "ESCAPED_STRING": r'"(?:[^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(?:\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "SQL_COMMENT": "--.*",
    "C_COMMENT": r"/\*(?:[^*]|\*+[^*/])*\*+/",
}
_NAME = r"[A-Za-z_](?:\w|-(?!>))*"
_IMPORT = re.compile(r"%import\s+common\s*(?:\.(\w+)(?:\s*->\s*(\w+))?|\(([\w\s,]*)\))")
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:[^\]\\]|\\.)*\]")
_LAZY = re.compile(r"[*+]\?|,[0-9]*\}\?")


def read_lark(text: str) -> Rules:
    """Parse a Lark grammar into rules that start at `start`."""
    return _LarkReader(text).read()


class _LarkReader(NotationReader):
    """The parser of Lark's rules, terminals and directives."""

    notation = "Lark"
    tokens = re.compile(
        rf"""(?P<head>(?:\A|\n)[ \t]*[?!]{{0,2}}{_NAME}(?:\.-?[0-9]+)?[ \t]*:)
        |(?P<space>\n|[^\S\n]+|\\\n|(?://|\#).*|->\s*{_NAME}|%llguidance\s*\{{\s*\}})
        |(?P<directive>{_IMPORT.pattern}|%\w+)
        |(?P<name>{_NAME})
        |(?P<literal>"(?:[^"\\\n]|\\.)*"(?:i\b)?)
        |(?P<pattern>/(?:[^/\\]|\\.)+/[imslux]*)
        |(?P<count>[*+?]|~\s*[0-9]{{1,9}}(?:\s*\.\.\s*[0-9]{{1,9}})?
            |\{{\s*[0-9]{{0,9}}\s*(?:,\s*[0-9]{{0,9}}\s*)?\}})
        |(?P<mark>[|()\[\]]|\.\.)""",
        re.VERBOSE,
    )

    def __init__(self, text: str):
        super().__init__(text)
        self._definitions: dict[str, int] = {}
        self._terminals: dict[str, Term] = {}
        self._open: list[str] = []  # The terminals that are being read, one within the other.

    def read(self) -> Rules:
        """Parse the whole Lark grammar, and return its checked rules, which begin at `start`."""
        # Terminals may be used before they are defined, so the first pass only finds each part.
        rules, ignored = [], []
        while (token := self.next()).kind != "end":
            if token.kind == "head":
                name = re.split(r"[.:]", token.text)[0].strip().lstrip("?!")
                if name.isupper():
                    self._declare(token, name)
                else:
                    rules.append((name, self.at))
            elif token.text == "%ignore":
                ignored.append(self.at)
            elif imported := _IMPORT.match(token.text):
                self._import(token, imported)
            elif token.kind == "directive":
                self.fail(token, f"{token.text} is not supported, only %ignore and %import common")
            elif token.kind == "unknown" or self.at == 1:
                self.unexpected(token)
        for name, at in rules:
            self.rules.define(name, self._body(at))
        self._open.append("%ignore")
        self.rules.ignored = plain(terms.choice(map(self._body, ignored)))
        return self.rules.finish("start")

    def atom(self, token: Token) -> Term:
        """Return the term of an optional group, a rule's name or a terminal."""
        if token.text == "[":
            return terms.repeat(self.group("]"), 0, 1)
        if token.kind == "name" and not token.text.isupper():
            if self._open:
                self.fail(token, f"{self._open[-1]} cannot hold the rule {token.text!r}")
            return self.rules.rule(token.text)
        text = self._text_of(token)
        if text.size > MAX_SIZE:
            self.fail(token, f"a terminal expands to more than {MAX_SIZE:,} terms")
        return text if self._open else self.rules.lexeme(text)

    def other_escape(self, token: Token, symbol: str) -> str:
        """Read an escaped quote or backslash as itself, and keep any other escape whole."""
        return symbol if symbol in '"\\' else "\\" + symbol

    def _declare(self, token: Token, name: str) -> None:
        """Record where the terminal `name` is defined, and refuse a second definition."""
        if self._definitions.setdefault(name, self.at) != self.at:
            self.fail(token, f"the terminal {name} is defined twice")

    def _import(self, token: Token, imported: re.Match[str]) -> None:
        """Define the terminals that an `%import common` directive names."""
        single, alias, listed = imported.groups("")
        for name in re.findall(r"\w+", single + listed):
            if name not in _COMMON:
                self.fail(token, f"common has no terminal {name}")
            self._declare(token, alias or name)
            self._terminals[alias or name] = parse(_COMMON[name], Dialect.PYTHON, search=False)

    def _body(self, at: int) -> Term:
        """Parse the right-hand side of the definition at index `at` of the grammar's tokens.

        The reader's own position is the same afterwards.
        """
        resume, self.at = self.at, at
        body = self.alternatives()
        if self.peek().kind == "mark":
            self.unexpected(self.peek())
        self.at = resume
        return body

    def _text_of(self, token: Token) -> Term:
        """Return the regular expression of a terminal's name, a pattern, a literal or a range."""
        if token.kind == "name":
            return self._terminal(token)
        if token.kind == "pattern":
            return self._pattern(token)
        if token.kind != "literal":
            self.unexpected(token)
        text = self._literal(token)
        if self.take(".."):
            last = self._literal(self.expect("literal"))
            if not len(text) == len(last) == 1 or last < text:
                self.fail(token, "a range runs from one character to a later one")
            return terms.one_of(Characters.between((ord(text), ord(last))) & EVERY)
        if token.text.endswith("i"):
            return parse(f"(?ai){re.escape(text)}", Dialect.PYTHON, search=False)
        return terms.literal(text)

    def _literal(self, token: Token) -> str:
        """Return the characters of a string literal, without its quotes and its flag."""
        return self.unescape(token, token.text.removesuffix("i")[1:-1])

    def _terminal(self, token: Token) -> Term:
        """Return the regular expression of a named terminal, parsing its definition
        on first use.
        """
        name = token.text
        if name not in self._terminals:
            if name not in self._definitions:
                self.fail(token, f"the terminal {name} is not defined")
            if name in self._open:
                self.fail(token, f"the terminal {name} holds itself, which only a rule can")
            self._open.append(name)
            self._terminals[name] = self._body(self._definitions[name])
            self._open.pop()
        return self._terminals[name]

    def _pattern(self, token: Token) -> Term:
        """Parse a `/pattern/flags` token into a plain term."""
        source, _, flags = token.text[1:].rpartition("/")
        try:
            text = parse(f"(?{flags.replace('l', '')}){source}", Dialect.PYTHON, search=False)
            if _LAZY.search(_ESCAPE_OR_CLASS.sub("_", source)):
                # As in /".*?"/, the terminal ends as soon as it can.
                longer = terms.sequence(plain(text), terms.repeat(terms.ANY, 1, UNBOUNDED))
                text = terms.all_of((text, terms.negation(longer)))
            return plain(text)
        except FormatError as error:
            self.fail(token, str(error))
