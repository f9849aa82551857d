"""Keywords that are formulas of others.

Most become negations. The solver applies those last, when it knows the most about a value, and
drops the ones that cannot apply to it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .terms import (
    ANYTHING,
    Branches,
    Disjunction,
    Negation,
    Node,
    Place,
    Term,
    every,
    having,
    negate,
    only,
)


def one_of(parts: list[Term], place: Place) -> Term:
    """Any branch, less the others."""
    branches = Branches(parts)
    alone = [every([part, Negation(branches, place, i)], place) for i, part in enumerate(parts)]
    return Disjunction(alone, place)


def implies(condition: Term, consequence: Term, place: Place) -> Term:
    if consequence is ANYTHING:
        return ANYTHING
    return negate(every([condition, negate(consequence, place)], place), place)


def conditional(condition: Term, then: Term, otherwise: Term, place: Place) -> Term:
    unmet = negate(condition, place)
    return every([implies(condition, then, place), implies(unmet, otherwise, place)], place)


def dependencies(rules: dict[str, Any], read: Callable[[Node | bool], Term], place: Place) -> Term:
    """dependentRequired, dependentSchemas, and the `dependencies` that they replaced."""
    parts = []
    for name, rule in rules.items():
        needed = only(having(*rule)) if isinstance(rule, list) else read(rule)
        parts.append(implies(only(having(name)), needed, place))
    return every(parts, place)
