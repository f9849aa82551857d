"""The extra keys of an object, as patterns that llguidance takes.

It needs to prove the patterns disjoint, and it applies them to declared properties as well.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache

from llguidance import LLMatcher

from ...errors import FormatError
from .shapes import ANY, EMPTY, Array, Object, Union
from .strings import String

_pattern = lru_cache(maxsize=1024)(String.to_pattern)


def key_patterns(shape: Object) -> tuple[dict[str, Union], Union]:
    """What to give as patternProperties and as additionalProperties. May raise `FormatError`."""
    # The keys that match no pattern would make by far the largest regex, and can do without one.
    *matched, (_, rest) = shape.extras
    if matched and takes_any_key(shape):
        return _patterns(shape, matched), rest
    return _patterns(shape, list(shape.extras)), EMPTY


def takes_any_key(shape: Object) -> bool:
    """Whether its last extra is for exactly the keys that match none of the others."""
    if not shape.extras:
        return False
    *matched, (last, _) = shape.extras
    unmatched = {String(patterns=(pattern,)) for pattern in last.not_patterns}
    only_negated = last == String(not_patterns=last.not_patterns)
    return only_negated and unmatched == {keys for keys, _ in matched}


def _patterns(shape: Object, extras: list[tuple[String, Union]]) -> dict[str, Union]:
    patterns = {}
    for keys, value in extras:
        if names := list(_disturbed(shape, keys, value)):
            keys = keys.without(names)
        patterns[_pattern(keys)] = value
    if len(patterns) > 1 and not _provably_disjoint(tuple(patterns)):
        raise FormatError("its key patterns are too complex for the engine to tell apart")
    return patterns


def _disturbed(shape: Object, keys: String, value: Union) -> Iterator[str]:
    """The declared names whose schemas would change, or grow, by being merged with `value`."""
    if value is ANY:
        return
    is_scalar = not any(isinstance(option, Array | Object) for option in value.shapes)
    for name, own in shape.properties.items():
        if own.shapes and not (own is value and is_scalar) and keys.accepts(name):
            yield name


@lru_cache(maxsize=256)
def _provably_disjoint(patterns: tuple[str, ...]) -> bool:
    schema = {"type": "object", "patternProperties": dict.fromkeys(patterns, True)}
    return not LLMatcher.validate_grammar(LLMatcher.grammar_from_json_schema(schema))
