"""Estimating how many tokens an answer may reasonably take, from its schema alone."""

from __future__ import annotations

import json
import math

from ...vocabulary import Vocabulary
from .numbers import Number
from .shapes import Array, Literals, Object, Shape, Union
from .strings import String

_NUMBER = 12  # Many tokenizers spend a token on each digit.
_LAYOUT = 4  # A member's line break, indent, colon and comma.
_FINITE_STRING = 40  # Such as a date or a UUID.
_MOST_SHAPES = 256  # A larger schema, or a recursive one, has no small answer.


def roomy_tokens(root: Union, vocabulary: Vocabulary) -> float:
    """Estimate the tokens of a long but ordinary answer, as indented JSON.

    The result is infinite for free text or for a list with no limit.
    """
    visits = 0

    def spelled(value: object) -> int:
        """Count the tokens of `value` as JSON."""
        data = json.dumps(value).encode()
        return len(vocabulary.spell(data) or data)

    def of_union(union: Union) -> float:
        """Estimate the tokens of a long value of `union`, taking the largest of its shapes."""
        return max(map(of_shape, union.shapes), default=0)

    def of_shape(shape: Shape) -> float:
        """Estimate the tokens of a long value of `shape`, giving up on a large or
        recursive schema.
        """
        nonlocal visits
        if (visits := visits + 1) > _MOST_SHAPES:
            return math.inf
        match shape:
            case Literals(values):
                return spelled(max(values, key=lambda value: len(str(value))))
            case Number():
                return _NUMBER
            case String(max_length=int(length)):
                return length + 2
            case String():
                return _FINITE_STRING if shape.is_finite else math.inf
            case Array(prefix, items, max_items=most):
                members = [of_union(item) + _LAYOUT for item in prefix]
                if items.shapes and (most is None or most > len(prefix)):
                    count = math.inf if most is None else most - len(prefix)
                    members.append(count * (of_union(items) + _LAYOUT))
                return sum(members) + _LAYOUT
            case Object(properties, extras=extras):
                # Beside declared keys, others are seldom what the schema's author wanted.
                if extras and not properties:
                    return math.inf
                sizes = (spelled(key) + of_union(value) for key, value in properties.items())
                return sum(sizes) + _LAYOUT * (len(properties) + 1)

    return of_union(root) + 1
