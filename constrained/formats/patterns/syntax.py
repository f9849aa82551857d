"""Parsing ECMA-262 and Python regular expressions into terms."""

from __future__ import annotations

import re
import unicodedata
from typing import NoReturn

from ...caching import cached
from ...checkpoints import checkpoint
from ...errors import FormatError
from . import dialects, terms
from .characters import EVERY, LAST, Characters
from .dialects import NEWLINE, Dialect
from .terms import UNBOUNDED, Kind, Term

MAX_LENGTH = 100_000
MAX_NESTING = 40
MAX_COUNT = 1_000_000
MAX_SHORTEST = 100_000

_COUNT = re.compile(r"\{([0-9]*)(,?)([0-9]*)\}")
_GROUP = re.compile(r"\?(?:(<?[=!])|P?<[\w$]+>|([aimsux]*)(?:-([imsx]+))?([:)]))")
_COMMENT = re.compile(r"\(\?#(?:[^)\\]|\\.)*\)", re.DOTALL)
_LAYOUT = re.compile(r"[ \t\n\r\f\v]+|#(?:[^\n\\]|\\.)*", re.DOTALL)
_HEX = re.compile(r"x([\da-fA-F]{2})|u([\da-fA-F]{4})|U([\da-fA-F]{8})|[ux]\{([\da-fA-F]+)\}", re.A)
_LOW_SURROGATE = re.compile(r"\\u([dD][c-fC-F][0-9a-fA-F]{2})")
_OCTAL = re.compile(r"0[0-7]{0,2}|[0-7]{3}")
_OCTAL_IN_CLASS = re.compile(r"[0-7]{1,3}")
_CONTROL = re.compile(r"c([A-Za-z])")
_NAMED = re.compile(r"N\{([^}]+)\}")
_PROPERTY = re.compile(r"([pP])(?:\{([\w =&-]+)\}|([A-Z]))")
_POSIX_CLASS = re.compile(r"\[:\^?[a-z]+:\]")
_ESCAPES = {"a": "\a", "b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t", "v": "\v"}
QUANTIFIERS = {"*": (0, UNBOUNDED), "+": (1, UNBOUNDED), "?": (0, 1)}


@cached()
def parse(pattern: str, dialect: Dialect, *, search: bool) -> Term:
    """Parse the regular expression `pattern` into a term, or raise `FormatError`.

    The term matches the texts that the pattern matches in full or, with `search`, anywhere.
    """
    term = terms.ending(_Parser(pattern, dialect).read(), anywhere=search)
    return terms.whole(terms.starting(term, anywhere=search))


class _Parser:
    """A recursive-descent parser of one pattern.

    Each method reads from `at`, and moves past what it read.
    """

    def __init__(self, pattern: str, dialect: Dialect):
        self.pattern = pattern
        self.dialect = dialect
        self.python = dialect is Dialect.PYTHON
        self.flags: frozenset[str] = frozenset()
        self.at = 0
        self.nesting = 0

    def read(self) -> Term:
        """Parse the whole pattern."""
        if len(self.pattern) > MAX_LENGTH:
            raise FormatError(f"a pattern may have at most {MAX_LENGTH:,} characters")
        term = self.alternatives()
        if self.peek():
            self.fail("an unmatched )")
        return term

    def fail(self, what: str) -> NoReturn:
        """Raise a `FormatError` that says the pattern has `what` at the current position."""
        shown = self.pattern if len(self.pattern) <= 80 else self.pattern[:77] + "..."
        raise FormatError(f"the pattern {shown!r} has {what} near position {self.at}")

    def peek(self) -> str:
        """Return the next character without consuming it, or "" at the end."""
        return self.pattern[self.at : self.at + 1]

    def next(self) -> str:
        """Consume and return the next character, failing at the end of the pattern."""
        if not (character := self.peek()):
            self.fail("an unfinished group, class or escape")
        self.at += 1
        return character

    def take(self, text: str) -> bool:
        """Consume `text` if it comes next, and tell whether it did."""
        if found := self.pattern.startswith(text, self.at):
            self.at += len(text)
        return found

    def match(self, expression: re.Pattern[str]) -> re.Match[str] | None:
        """Consume and return a match of `expression` at the current position, if there is one."""
        if found := expression.match(self.pattern, self.at):
            self.at = found.end()
        return found

    def skip_comments(self) -> None:
        """Skip comments, and also whitespace under the `x` flag."""
        while self.match(_COMMENT) or ("x" in self.flags and self.match(_LAYOUT)):
            pass

    def alternatives(self) -> Term:
        """Parse branches that are separated by `|`."""
        branches = [self.branch()]
        while self.take("|"):
            branches.append(self.branch())
        return terms.choice(branches)

    def branch(self) -> Term:
        """Parse a sequence of atoms with their quantifiers, up to a `|` or a `)`."""
        items: list[Term] = []
        while True:
            checkpoint()
            self.skip_comments()
            if self.peek() in "|)":
                return terms.sequence(*items)
            if (count := self.count()) is None:
                items.append(self.atom())
                continue
            if not items:
                self.fail("nothing to repeat")
            if not self.take("?") and self.take("+"):
                self.fail("an unsupported possessive repeat")
            items[-1] = terms.repeat(items[-1], *count)
            if MAX_SHORTEST < items[-1].shortest < UNBOUNDED or items[-1].depth > 4 * MAX_NESTING:
                self.fail(f"repeats that need more than the limit of {MAX_SHORTEST:,} characters")

    def count(self) -> tuple[int, float] | None:
        """Parse a quantifier into its least and greatest count, or return None if
        none comes next.
        """
        if (symbol := self.peek()) != "{":
            return QUANTIFIERS[self.next()] if symbol in QUANTIFIERS else None
        if self.pattern.startswith("{}", self.at) or not (found := self.match(_COUNT)):
            return None
        low, comma, high = found.groups()
        if any(len(digits) > 10 or int(digits or 0) > MAX_COUNT for digits in (low, high)):
            self.fail(f"a count above the limit of {MAX_COUNT:,}")
        least = int(low or 0)
        most = int(high) if high else UNBOUNDED if comma else least
        if least > most:
            self.fail("a count whose bounds are out of order")
        return least, most

    def atom(self) -> Term:
        """Parse one group, class, anchor, escape or literal character."""
        match character := self.next():
            case "(":
                return self.group()
            case "[":
                return terms.one_of(self.character_class())
            case ".":
                return terms.ANY if "s" in self.flags else terms.one_of(dialects.dot(self.dialect))
            case "^":
                return terms.behind(~NEWLINE, negated=True) if "m" in self.flags else terms.START
            case "$":
                return self.line_end()
            case "\\":
                return self.escaped_atom()
        return self.single(character)

    def single(self, character: str) -> Term:
        """Return the term of one literal character, in all its cases under the `i` flag."""
        if "i" in self.flags:
            return terms.one_of(self.cased(Characters.of(character)) & EVERY)
        return terms.character(character)

    def cased(self, characters: Characters) -> Characters:
        """Add the other cases of `characters` if the `i` flag is on."""
        if "i" not in self.flags:
            return characters
        return dialects.ignoring_case(characters, ascii_only="a" in self.flags)

    def shorthands(self, letters: str, dialect: Dialect) -> Characters:
        r"""Return the characters of escapes such as `\d` and `\W`, given by their `letters`."""
        return dialects.shorthands(frozenset(letters), dialect, ascii_only="a" in self.flags)

    def line_end(self) -> Term:
        """Return the term of `$`, whose meaning depends on the dialect and the `m` flag."""
        newline = terms.character("\n")
        if "m" in self.flags:
            newline = terms.sequence(newline, terms.ANYTHING)
        elif self.dialect in (Dialect.ECMA, Dialect.BOTH):
            return terms.END
        return terms.ahead(terms.repeat(newline, 0, 1))

    def group(self) -> Term:
        """Parse a group, a look-around or inline flags, after the opening parenthesis."""
        flags, dialect, look = self.flags, self.dialect, ""
        if self.peek() == "?":
            if not (opening := self.match(_GROUP)):
                self.fail("an unsupported back-reference, conditional or atomic group")
            look, added, removed, closer = opening.groups("")
            self.flags = flags.difference(removed, "a" if "u" in added else "").union(added)
            if closer == ")":
                return terms.EMPTY
        if self.nesting == MAX_NESTING:
            self.fail(f"groups nested more than {MAX_NESTING} deep")
        self.nesting += 1
        self.dialect = dialect.negated() if "!" in look else dialect
        body = self.alternatives()
        self.next()
        self.nesting -= 1
        self.flags, self.dialect = flags, dialect
        if look.startswith("<"):
            return self.look_behind(body, negated="!" in look)
        return _look_ahead(body, negated="!" in look) if look else body

    def look_behind(self, body: Term, *, negated: bool) -> Term:
        """Return the term of a look-behind, whose `body` must be one character long."""
        characters = Characters()
        for option in body.items if body.kind is Kind.CHOICE else (body,):
            if option.kind is not Kind.CHARACTER:
                self.fail("an unsupported look-behind that is not one character long")
            characters |= option.characters
        return terms.behind(characters, negated=negated)

    def escaped_atom(self) -> Term:
        """Parse what follows a backslash outside a class: an anchor, a shorthand
        class or a character.
        """
        if self.take("A"):
            return terms.START
        if self.take("Z") or self.take("z"):
            return terms.END
        if self.peek() in ("b", "B"):
            return self.word_boundary(negated=self.next() == "B")
        if self.peek() and self.peek() in "dDsSwW":
            return terms.one_of(self.shorthands(self.next(), self.dialect))
        value = self.escape(_OCTAL)
        return self.single(value) if isinstance(value, str) else terms.one_of(self.cased(value))

    def word_boundary(self, *, negated: bool) -> Term:
        r"""Return the term of `\b`, or of `\B` if `negated`."""
        word = self.shorthands("w", self.dialect)
        other = self.shorthands("W", self.dialect)
        after = (terms.behind(word), terms.behind(~other, negated=True))
        before = (
            _look_ahead(terms.one_of(word), negated=False),
            _look_ahead(terms.one_of(~other), negated=True),
        )
        pairs = zip(after, before if negated else before[::-1], strict=True)
        boundary = terms.choice(terms.sequence(*pair) for pair in pairs)
        if negated and self.dialect in (Dialect.PYTHON, Dialect.BOTH) and not re.match(r"\B", ""):
            # Before Python 3.14, \B does not match the empty text.
            some_text = terms.choice((terms.behind(EVERY), _look_ahead(terms.ANY, negated=False)))
            return terms.sequence(some_text, boundary)
        return boundary

    def escape(self, octal: re.Pattern[str]) -> str | Characters:
        """Parse an escape that stands for one character, or for a Unicode property's characters."""
        if found := self.match(_HEX):
            code = int(found[found.lastindex or 0], 16)
            if 0xD800 <= code < 0xDC00 and not self.python and (low := self.match(_LOW_SURROGATE)):
                code = 0x10000 + ((code - 0xD800) << 10) + int(low[1], 16) - 0xDC00
            return chr(code) if code <= LAST else self.fail("a code point past U+10FFFF")
        if found := self.match(octal):
            return chr(int(found[0], 8))
        if found := self.match(_CONTROL):
            return chr(ord(found[1]) % 32)
        if self.python and (found := self.match(_NAMED)):
            return unicodedata.lookup(found[1])
        if found := self.match(_PROPERTY):
            if (members := dialects.unicode_property(found[2] or found[3])) is None:
                self.fail("an unknown Unicode property")
            return members if found[1] == "p" else ~members
        character = self.next()
        if character in "123456789k":
            self.fail("an unsupported back-reference")
        if character.isascii() and character.isalnum() and character not in _ESCAPES:
            self.fail(f"the unknown escape \\{character}")
        return _ESCAPES.get(character, character)

    def character_class(self) -> Characters:
        """Parse a class such as `[^a-z]`, after its opening bracket."""
        negated = self.take("^")
        ranges: list[tuple[int, int]] = []
        letters = ""
        # Python reads a leading ] as a member. To ECMA-262, [] is empty and [^] is anything.
        literal_bracket = self.python
        while literal_bracket or not self.take("]"):
            literal_bracket = False
            if not self.python and self.match(_POSIX_CLASS):
                self.fail("a POSIX class, which engines read differently,")
            if self.at_shorthand():
                letters += self.pattern[self.at + 1]
                self.at += 2
            else:
                ranges += self.class_range()
        dialect = self.dialect.negated() if negated else self.dialect
        members = self.cased(Characters.between(*ranges))
        if letters:
            members |= self.shorthands(letters, dialect)
        return ~members if negated else members & EVERY

    def at_shorthand(self) -> bool:
        r"""Tell whether a class such as `\d` comes next."""
        return self.pattern.startswith((r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"), self.at)

    def class_range(self) -> list[tuple[int, int]]:
        """Parse one member or range inside a class, into ranges of code points."""
        first = self.class_member()
        if not isinstance(first, str):
            return first.ranges()
        if self.pattern.startswith("-]", self.at) or not self.take("-"):
            return [(ord(first), ord(first))]
        last = Characters() if self.at_shorthand() else self.class_member()
        if not isinstance(last, str):
            return (Characters.of(first + "-") | last).ranges()
        if last < first:
            self.fail("a range whose ends are out of order")
        return [(ord(first), ord(last))]

    def class_member(self) -> str | Characters:
        """Parse one character or escape inside a class."""
        return self.escape(_OCTAL_IN_CLASS) if self.take("\\") else self.next()


def _look_ahead(body: Term, *, negated: bool) -> Term:
    """Return the term of the look-ahead `(?=body)`, or of `(?!body)` if `negated`."""
    rest = terms.whole(terms.ending(body, anywhere=True))
    return terms.ahead(terms.negation(rest) if negated else rest)
