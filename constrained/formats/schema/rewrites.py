"""Keywords that are formulas of others.

Most become negations. The solver applies those last, when it knows the most about a value, and
drops the ones that cannot apply to it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .formulas import (
    ANYTHING,
    Branches,
    Disjunction,
    Location,
    Negation,
    Node,
    Term,
    every,
    having,
    negate,
    only,
)


def one_of(parts: list[Term], location: Location) -> Term:
    """Any branch, less the others."""
    branches = Branches(parts)
    alone = [
        every([part, Negation(branches, location, i)], location) for i, part in enumerate(parts)
    ]
    return Disjunction(alone, location)


def implies(condition: Term, consequence: Term, location: Location) -> Term:
    if consequence is ANYTHING:
        return ANYTHING
    return negate(every([condition, negate(consequence, location)], location), location)


def conditional(condition: Term, then: Term, otherwise: Term, location: Location) -> Term:
    unmet = negate(condition, location)
    return every(
        [implies(condition, then, location), implies(unmet, otherwise, location)], location
    )


def dependencies(
    rules: dict[str, Any], read: Callable[[Node | bool], Term], location: Location
) -> Term:
    """dependentRequired, dependentSchemas, and the `dependencies` that they replaced."""
    parts = []
    for name, rule in rules.items():
        needed = only(having(*rule)) if isinstance(rule, list) else read(rule)
        parts.append(implies(only(having(name)), needed, location))
    return every(parts, location)
