"""A context-free grammar.

Each rule's body is a regular expression whose characters stand for symbols.
"""

from __future__ import annotations

from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import TypeAlias

from ...checkpoints import checkpoint
from ...errors import FormatError
from ..patterns import terms
from ..patterns.syntax import MAX_NESTING, MAX_SHORTEST
from ..patterns.terms import NOTHING, UNBOUNDED, Kind, Term
from ..patterns.writing import plain, write

# llguidance recurses through each level of each rule of a chain, and crashes at about 7,000.
MAX_LEVELS = 3_000
MAX_SYMBOLS = 50_000
_MAX_INLINED = 5_000
_FIRST_CODE = 0x10000

Symbol: TypeAlias = int
# A number of characters, and the lexemes that have them as a string of symbols.
Plan: TypeAlias = tuple[float, str]
NO_PLAN: Plan = (UNBOUNDED, "")


class Rules:
    """The rules and lexemes of a grammar.

    A reader fills it and calls `finish`, after which it never changes.
    """

    def __init__(self) -> None:
        self.bodies: dict[Symbol, Term] = {}
        self.lexemes: dict[Symbol, Term] = {}
        self.ignored = NOTHING
        self.start = NOTHING
        self._symbols: dict[str | Term, Symbol] = {}
        self._names: dict[Symbol, str] = {}
        self._plans: dict[Symbol, Plan] = {}

    def rule(self, name: str) -> Term:
        """Return a term that refers to the rule `name`, which may be defined later."""
        symbol = self._symbol(name)
        self._names[symbol] = name
        return _mention(symbol)

    def lexeme(self, text: Term) -> Term:
        """Register the regular expression `text` as a lexeme, and return a term that refers to it.

        That term is for a rule's body. It is optional if `text` may be empty.
        """
        text = plain(text)
        if text.longest == 0:
            return text
        symbol = self._symbol(text)
        self.lexemes[symbol] = text
        return terms.repeat(_mention(symbol), int(text.shortest > 0), 1)

    def define(self, name: str, body: Term) -> None:
        """Give the rule `name` its `body`, and refuse a second definition."""
        symbol = symbol_of(self.rule(name))
        if symbol in self.bodies:
            raise FormatError(f"the Grammar defines the rule {name!r} twice")
        self.bodies[symbol] = body

    def finish(self, start: str) -> Rules:
        """Check and simplify the grammar that begins at the rule `start`, and return it.

        This also finds each rule's shortest text. Raises `FormatError` if a rule is missing or
        matches nothing, or if the rules nest too deeply.
        """
        self.start = self.rule(start)
        if self._levels() > MAX_LEVELS:
            raise FormatError(
                f"a Grammar may nest at most {MAX_LEVELS:,} levels along a chain of rules, "
                "where all the rules that recur count as one chain"
            )
        for symbol, name in self._names.items():
            if symbol not in self.bodies:
                raise FormatError(f"the Grammar has no rule {name!r}")
        for symbol in list(self.bodies):
            self._disambiguate(symbol)
        self._drop_unreachable()
        self._make_plans()
        return self

    def plan(self, term: Term) -> Plan:
        """Return the cheapest lexemes that `term` derives, with the number of their characters."""
        match term.kind:
            case Kind.SEQUENCE:
                return joined(*map(self.plan, term.items))
            case Kind.CHOICE:
                return min(map(self.plan, term.items), default=NO_PLAN)
            case Kind.REPEAT:
                length, lexemes = self.plan(term.items[0]) if term.low else (0, "")
                too_long = length * term.low > MAX_SHORTEST
                return NO_PLAN if too_long else (length * term.low, lexemes * term.low)
        return self._plans.get(symbol_of(term), NO_PLAN)

    def inlined(self) -> Term | None:
        """Return the whole grammar as one regular expression, or None if it is
        recursive or too large.
        """
        texts = dict(self.lexemes)
        order = TopologicalSorter({s: _mentioned(body) for s, body in self.bodies.items()})
        try:
            symbols = [symbol for symbol in order.static_order() if symbol in self.bodies]
        except CycleError:
            return None
        for symbol in symbols:
            text = terms.substituted(self.bodies[symbol], lambda one: texts[one.bounds[0]])
            if text.size > _MAX_INLINED or text.depth > MAX_NESTING:
                return None
            texts[symbol] = text
        return texts[symbol_of(self.start)]

    def to_lark(self) -> str:
        """Write the grammar in the Lark notation that llguidance reads."""
        lines = [f"start: {self._write(self.start)}"]
        lines += [f"r{symbol}: {self._write(body)}" for symbol, body in self.bodies.items()]
        lines += [f"T{symbol}: /{write(text)}/" for symbol, text in self.lexemes.items()]
        if self.ignored is not NOTHING:
            lines.append(f"%ignore /{write(self.ignored)}/")
        return "\n".join(lines)

    def _levels(self) -> int:
        """Return an upper bound on how deeply llguidance recurses through these rules."""
        order = TopologicalSorter({s: _mentioned(body) for s, body in self.bodies.items()})
        with suppress(CycleError):  # It then goes as far as the cycles allow.
            order.prepare()
        levels: dict[Symbol, int] = {}
        while ready := order.get_ready():
            for symbol in ready:
                if body := self.bodies.get(symbol):
                    below = (levels.get(other, 0) for other in _mentioned(body))
                    levels[symbol] = body.depth + max(below, default=0)
                order.done(symbol)
        recurring = sum(body.depth for s, body in self.bodies.items() if s not in levels)
        return recurring + max(levels.values(), default=0)

    def _symbol(self, key: str | Term) -> Symbol:
        """Return the number that stands for a rule's name or a lexeme, assigned on first use."""
        if len(self._symbols) > MAX_SYMBOLS:
            raise FormatError(f"a Grammar may have at most {MAX_SYMBOLS:,} rules and terminals")
        return self._symbols.setdefault(key, _FIRST_CODE + len(self._symbols))

    def _disambiguate(self, symbol: Symbol) -> None:
        """Rewrite `e: e "+" e | n` as `e: e "+" n | n`, which has the same texts and parses in
        linear time.
        """
        itself = _mention(symbol)
        branches = []
        for branch in _parts(Kind.CHOICE, self.bodies[symbol]):
            named = self.bodies.get(symbol_of(branch)) if branch.kind is Kind.CHARACTER else None
            inline = named is not None and _parts(Kind.SEQUENCE, named)[:1] == (itself,)
            branches.append(_parts(Kind.SEQUENCE, named if named and inline else branch))
        left = any(items[:1] == (itself,) for items in branches)
        if not left or not any(items[1:][-1:] == (itself,) for items in branches):
            return
        operand = self.rule(f"{self._names[symbol]} (as an operand)")
        operations, operands = [operand], list[Term]()
        for items in branches:
            if items[1:] and items[-1] is itself:
                items = (*items[:-1], operand)
            (operations if items[:1] == (itself,) else operands).append(terms.sequence(*items))
        self.bodies[symbol] = terms.choice(operations)
        self.bodies[symbol_of(operand)] = terms.choice(operands)

    def _drop_unreachable(self) -> None:
        """Remove the rules and lexemes that the start rule never uses."""
        reached, pending = set[Symbol](), [self.start]
        while pending:
            fresh = _mentioned(pending.pop()) - reached
            reached |= fresh
            pending += [self.bodies[symbol] for symbol in fresh if symbol in self.bodies]
        self.bodies = {s: body for s, body in self.bodies.items() if s in reached}
        self.lexemes = {s: text for s, text in self.lexemes.items() if s in reached}

    def _make_plans(self) -> None:
        """Find the cheapest lexemes of each rule, and refuse a rule that matches no text."""
        self._plans = {s: (max(text.shortest, 1), chr(s)) for s, text in self.lexemes.items()}
        users: dict[Symbol, set[Symbol]] = {}
        for symbol, body in self.bodies.items():
            for used in _mentioned(body):
                users.setdefault(used, set()).add(symbol)
        pending = set(self.bodies)
        while pending:
            checkpoint()
            plan = self.plan(self.bodies[symbol := pending.pop()])
            if plan[0] <= MAX_SHORTEST and plan < self._plans.get(symbol, NO_PLAN):
                self._plans[symbol] = plan
                pending |= users.get(symbol, set())
        for symbol in reversed(self.bodies):
            if symbol not in self._plans:
                raise FormatError(
                    f"the Grammar's rule {self._names[symbol]!r} matches no text "
                    f"of up to {MAX_SHORTEST:,} characters"
                )

    def _write(self, term: Term) -> str:
        """Write the body of a rule in Lark's notation."""
        parts = [self._write(item) for item in term.items]
        match term.kind:
            case Kind.SEQUENCE:
                return " ".join(parts) or '""'
            case Kind.CHOICE:
                return f"({' | '.join(sorted(parts))})"
            case Kind.REPEAT:
                return f"({parts[0]}){{{term.low},{'' if term.high == UNBOUNDED else term.high}}}"
        symbol = symbol_of(term)
        return f"T{symbol}" if symbol in self.lexemes else f"r{symbol}"


def symbol_of(term: Term) -> Symbol:
    """Return the symbol that a one-symbol term refers to."""
    return term.characters.bounds[0]


def joined(*plans: Plan) -> Plan:
    """Return the plan that follows each of `plans` in turn."""
    return sum(length for length, _ in plans), "".join(lexemes for _, lexemes in plans)


def _mention(symbol: Symbol) -> Term:
    """Return the term that refers to `symbol`."""
    return terms.character(chr(symbol))


def _mentioned(term: Term) -> set[Symbol]:
    """Return all the symbols that `term` refers to."""
    return {symbol_of(part) for part in term.parts() if part.kind is Kind.CHARACTER}


def _parts(kind: Kind, term: Term) -> tuple[Term, ...]:
    """Return the items of `term` if it is of this `kind`, or else `term` alone."""
    return term.items if term.kind is kind else (term,)
