"""Rewriting `oneOf`, `if` and dependencies as conjunctions, disjunctions and negations.

Most become negations. The solver applies those last, when it knows the most about a value, and
drops the ones that cannot apply to it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .formulas import (
    ANYTHING,
    Disjunction,
    Formula,
    Location,
    Negation,
    Node,
    OneOfBranches,
    every,
    having,
    negate,
    only,
)


def one_of(parts: list[Formula], location: Location) -> Formula:
    """Return a formula for the values that fit exactly one of `parts`."""
    branches = OneOfBranches(parts)
    alone = [
        every([part, Negation(branches, location, i)], location) for i, part in enumerate(parts)
    ]
    return Disjunction(alone, location)


def implies(condition: Formula, consequence: Formula, location: Location) -> Formula:
    """Return a formula for the values that fit `consequence` if they fit `condition`."""
    if consequence is ANYTHING:
        return ANYTHING
    return negate(every([condition, negate(consequence, location)], location), location)


def conditional(
    condition: Formula, then: Formula, otherwise: Formula, location: Location
) -> Formula:
    """Return the formula of `if`, `then` and `else`."""
    unmet = negate(condition, location)
    return every(
        [implies(condition, then, location), implies(unmet, otherwise, location)], location
    )


def dependencies(
    rules: dict[str, Any], read: Callable[[Node | bool], Formula], location: Location
) -> Formula:
    """Return the formula of `dependentRequired`, `dependentSchemas` or the older `dependencies`."""
    parts = []
    for name, rule in rules.items():
        needed = only(having(*rule)) if isinstance(rule, list) else read(rule)
        parts.append(implies(only(having(name)), needed, location))
    return every(parts, location)
