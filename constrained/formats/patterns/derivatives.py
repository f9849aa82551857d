"""Brzozowski derivatives: what is left of a term once a character has been read."""

from __future__ import annotations

from ...errors import FormatError
from . import terms
from .terms import EMPTY, NOTHING, Kind, Term

# Stands for the character before the first.
NO_CHARACTER = -1
# The most alternatives that reading one character may build.
_MAX_WORK = 50_000


def ends(term: Term, before: int) -> bool:
    """Tell whether `term` matches the empty rest of a text whose last character is `before`."""
    if term.plain or term.shortest > 0:
        return term.shortest == 0
    match term.kind:
        case Kind.CHOICE:
            return any(ends(item, before) for item in term.items)
        case Kind.REPEAT:
            return term.low == 0 or ends(term.items[0], before)
        case Kind.NOT:
            return not ends(term.items[0], before)
        case Kind.BEHIND | Kind.NOT_BEHIND:
            return (before in term.characters) == (term.kind is Kind.BEHIND)
    return all(ends(item, before) for item in term.items)


class Derivation:
    """Computes derivatives by the character `code`, which follows `before`.

    It caches them in `derived`.
    """

    def __init__(self, code: int, before: int, derived: dict[Term, Term]):
        self.work = 0
        self._code = code
        self._before = before
        self._derived = derived

    def rest(self, term: Term) -> Term:
        """Return the term that the remaining text must match, once `term` has read the character.

        This is the Brzozowski derivative, for a `term` that has to match up to the end of the text.
        """
        return terms.whole(self._derive(term))

    def _derive(self, term: Term) -> Term:
        """Return what is left for `term` to match once it has read the character, using a cache."""
        if term.kind is Kind.CHARACTER:
            return EMPTY if self._code in term.characters else NOTHING
        derived = self._derived.get(term)
        if derived is None:
            derived = self._derived[term] = self._derive_afresh(term)
        return derived

    def _derive_afresh(self, term: Term) -> Term:
        """Compute what is left for `term` to match once it has read the character, by its kind."""
        match term.kind:
            case Kind.SEQUENCE:
                return self._derive_sequence(term.items)
            case Kind.CHOICE:
                return terms.widest_choice(map(self._derive, term.items))
            case Kind.REPEAT:
                return self._derive_repeat(term)
            case Kind.ALL:
                return terms.all_of(map(self.rest, term.items))
            case Kind.NOT:
                return terms.negation(self.rest(term.items[0]))
        return NOTHING

    def _derive_sequence(self, items: tuple[Term, ...]) -> Term:
        """Return what is left of the sequence `items` once it has read the character.

        Any item may be the one that reads it, if all the items before it can match the empty text.
        """
        options: list[Term] = []
        condition = EMPTY
        for index, item in enumerate(items):
            options += self._joined(condition, self._derive(item), items[index + 1 :])
            if item.shortest > 0 or index + 1 == len(items):
                break
            condition = terms.sequence(condition, self._skip(item))
            if condition is NOTHING:
                break
        return terms.choice(options)

    def _derive_repeat(self, term: Term) -> Term:
        """Return what is left of a repetition once it has read the character.

        That is the rest of the current round, followed by the remaining rounds.
        """
        body = term.items[0]
        derived = self._derive(body)
        if derived is NOTHING:
            return NOTHING
        options = self._joined(
            EMPTY, derived, (terms.repeat(body, max(term.low - 1, 0), term.high - 1),)
        )
        if term.low > 1 and body.shortest == 0:
            # The rounds that are owed may all match nothing, here.
            options += self._joined(
                self._skip(body), derived, (terms.repeat(body, 0, term.high - 2),)
            )
        return terms.choice(options)

    def _skip(self, term: Term) -> Term:
        """Return the condition for `term` to match the empty text just before this character.

        It is `EMPTY` for always, `NOTHING` for never, or a look-ahead on the text after the
        character.
        """
        if term.plain or term.shortest > 0:
            return EMPTY if term.shortest == 0 else NOTHING
        match term.kind:
            case Kind.SEQUENCE:
                return terms.sequence(*map(self._skip, term.items))
            case Kind.CHOICE:
                conditions = {self._skip(item) for item in term.items} - {NOTHING}
                if EMPTY in conditions:
                    return EMPTY
                return terms.ahead(terms.whole(terms.choice(c.items[0] for c in conditions)))
            case Kind.REPEAT:
                return self._skip(term.items[0]) if term.low else EMPTY
            case Kind.AHEAD:
                return terms.ahead(self.rest(term.items[0]))
        return EMPTY if ends(term, self._before) else NOTHING

    def _joined(self, condition: Term, head: Term, tail: tuple[Term, ...]) -> list[Term]:
        """Return one sequence for each alternative of `head`, between `condition` and `tail`.

        Raises `FormatError` once reading one character has built too many alternatives.
        """
        # One flat set of alternatives makes equal states the same term.
        heads = head.items if head.kind is Kind.CHOICE else (head,)
        self.work += len(heads)
        if self.work > _MAX_WORK:
            raise FormatError("the pattern is too ambiguous: a text can match it in too many ways")
        return [terms.sequence(condition, option, *tail) for option in heads]
