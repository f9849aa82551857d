"""Validating a value against the user's own schema, independently of every rewrite.

jsonschema does the walk. The keywords replaced here are those where it knows one draft at a time,
reads patterns as Python does, divides in floats, or would go to the network.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from operator import is_
from typing import Any, NamedTuple

from jsonschema import (
    Draft4Validator,
    Draft7Validator,
    Draft202012Validator,
    ValidationError,
    validators,
)
from jsonschema.exceptions import best_match

from .document import Document, escape, tuple_form
from .formulas import Node
from .scalars import has_format, meets
from .string_formats import QUOTE
from .strings import search
from .unevaluated import covers_all_items
from .wellformed import BOUNDS, REFERENCES

Errors = Iterator[ValidationError]
_STOCK = Draft202012Validator.VALIDATORS
_LONGEST_MESSAGE = 300
_MAX_OPEN_REFERENCES = 20


class _Fault(NamedTuple):
    """One reason why a value is invalid, with the keyword that failed and the path to the value."""

    message: str
    keyword: Any
    path: Sequence[str | int]


@dataclass
class _Run:
    """The state of one validation: how to check a quote, and the result for each
    reference and value.

    Without those results, alternatives that share a recursive member take time exponential in the
    depth.
    """

    holds_quote: Callable[[str], object] | None
    faults: dict[tuple[int, int], _Fault | None] = field(default_factory=dict)
    depth: int = 0


class _TooDeep(Exception):
    """Raised to have a schema and a value checked first, from an empty stack."""


_RUN: ContextVar[_Run] = ContextVar("run")


class Validator:
    """Validates values against one schema document."""

    def __init__(self, document: Document):
        self._document = document
        keywords: dict[str, Callable[..., Errors]] = {
            **_STOCK,
            **{keyword: partial(self._reference, keyword) for keyword in REFERENCES},
            **{keyword: partial(_number, keyword) for keyword in (*BOUNDS, "multipleOf")},
            "type": self._type,
            "pattern": _pattern,
            "format": _format,
            "items": _items,
            "patternProperties": _pattern_properties,
            "additionalProperties": _additional_properties,
            "dependencies": Draft7Validator.VALIDATORS["dependencies"],
            "unevaluatedProperties": partial(self._unevaluated, dict),
            "unevaluatedItems": partial(self._unevaluated, list),
        }
        # To draft 4, 1.0 is no integer.
        draft = Draft4Validator if "draft-04" in document.dialect else Draft202012Validator
        kind = validators.create(
            meta_schema={},
            validators=keywords,
            type_checker=draft.TYPE_CHECKER,
            applicable_validators=self._applicable,
        )
        self._validator: Any = kind(document.root)

    def fault(self, value: Any, holds_quote: Callable[[str], object] | None = None) -> str | None:
        """Return a message on where and why `value` breaks the schema, or None if it is valid.

        `holds_quote` tells whether a string is in the source text. Without it, any quote that is
        not empty passes.
        """
        token = _RUN.set(run := _Run(holds_quote))
        try:
            pending: list[tuple[Any, ...]] = [(self._document.root, value)]
            while pending:
                try:
                    found = self._check(run, *pending[-1])
                    pending.pop()
                except _TooDeep as deeper:
                    if any(all(map(is_, deeper.args, job)) for job in pending):
                        raise RecursionError from None
                    pending.append(deeper.args)
                    run.depth = 0
        finally:
            _RUN.reset(token)
        if found is None:
            return None
        message, half = found.message, _LONGEST_MESSAGE // 2
        if len(message) > _LONGEST_MESSAGE:
            message = f"{message[:half]} ... {message[-half:]}"
        pointer = "".join(f"/{escape(step)}" for step in found.path)
        return f"at #{pointer} ({found.keyword or 'false'}): {message}"

    def _check(self, run: _Run, schema: Node | bool, value: Any) -> _Fault | None:
        """Return the most relevant reason why `value` fails `schema`, or None if it is valid.

        The result is cached in `run`. Under too many open references this raises `_TooDeep`, so
        that the caller checks this value first, from an empty stack.
        """
        key = id(schema), id(value)
        if key not in run.faults:
            if run.depth > _MAX_OPEN_REFERENCES and isinstance(value, dict | list):
                raise _TooDeep(schema, value)
            run.depth += 1
            error = best_match(self._validator.descend(value, schema))
            run.depth -= 1
            run.faults[key] = error and _Fault(error.message, error.validator, error.absolute_path)
        return run.faults[key]

    def _applicable(self, node: Any) -> Iterable[tuple[str, Any]]:
        """Give jsonschema the keywords of `node` that apply in this version of JSON Schema."""
        return self._document.in_force(node).items()

    def _reference(self, keyword: str, validator: Any, _: str, value: Any, node: Node) -> Errors:
        """Check a reference keyword, resolving it within the document."""
        found = self._check(_RUN.get(), self._document.target(node, keyword), value)
        if found is not None:
            yield ValidationError(found.message, validator=found.keyword, path=found.path)

    def _type(self, validator: Any, _: Any, value: Any, node: Node) -> Errors:
        """Check `type`, with OpenAPI's `nullable`."""
        yield from _STOCK["type"](validator, self._document.types(node), value, node)

    def _unevaluated(self, kind: Any, validator: Any, rest: Any, value: Any, node: Node) -> Errors:
        """Check `unevaluatedProperties` or `unevaluatedItems` on the members that
        nothing else evaluated.
        """
        if isinstance(value, kind):
            evaluated = set(self._evaluated(validator, value, node, outermost=True))
            for key in _keys(value):
                if key not in evaluated:
                    yield from _member(validator, value, key, rest)

    def _evaluated(
        self, validator: Any, value: Any, node: Node | bool, *, outermost: bool = False
    ) -> Iterator[str | int]:
        """Yield the keys or indexes of `value` that keywords such as `properties` or `items` cover.

        The keywords are those of `node`, and of its subschemas that `value` passes. The
        `unevaluated` keywords skip these members. `outermost` marks the node whose own
        `unevaluated` keyword is being checked.
        """

        def passes(schema: Node | bool, instance: Any = value) -> bool:
            """Tell whether `instance` is valid under `schema`."""
            return next(validator.descend(instance, schema), None) is None

        if isinstance(node, bool):
            return
        parts = [self._document.target(node, key) for key in REFERENCES if key in node]
        parts += node.get("allOf", ())
        parts += filter(passes, (*node.get("anyOf", ()), *node.get("oneOf", ())))
        if "if" in node:
            met = passes(node["if"])
            parts += (node["if"], node.get("then", True)) if met else (node.get("else", True),)
        if isinstance(value, dict):
            rest = "additionalProperties" in node
            rest |= not outermost and "unevaluatedProperties" in node
            yield from (key for key in value if rest or _is_named(key, node))
            parts += (
                part for key, part in node.get("dependentSchemas", {}).items() if key in value
            )
        else:
            rest = covers_all_items(node) or (not outermost and "unevaluatedItems" in node)
            yield from range(len(value if rest else tuple_form(node)[0]))
            yield from (
                i for i, item in enumerate(value) if passes(node.get("contains", False), item)
            )
        for part in parts:
            yield from self._evaluated(validator, value, part)


def _keys(value: dict[str, Any] | list[Any]) -> list[Any]:
    """Return the keys of an object, or the indexes of an array."""
    return list(value if isinstance(value, dict) else range(len(value)))


def _member(validator: Any, value: Any, key: str | int, schema: Node | bool) -> Errors:
    """Check the member of `value` at `key` against `schema`."""
    if schema is False:
        yield ValidationError(f"{key!r} is not allowed here")
    else:
        yield from validator.descend(value[key], schema, path=key)


def _is_named(key: str, node: Node) -> bool:
    """Tell whether `properties` or `patternProperties` of `node` applies to `key`."""
    patterns = node.get("patternProperties", ())
    return key in node.get("properties", ()) or any(search(pattern, key) for pattern in patterns)


def _number(keyword: str, validator: Any, limit: Any, value: Any, node: Node) -> Errors:
    """Check a bound or `multipleOf`, in exact decimal arithmetic."""
    if isinstance(limit, bool) or not validator.is_type(value, "number"):
        return
    if not meets(node, keyword, value):
        yield ValidationError(f"{value!r} does not meet {keyword} {limit!r}")


def _pattern(validator: Any, pattern: str, value: Any, node: Node) -> Errors:
    """Check `pattern` by the rules of ECMA-262."""
    if isinstance(value, str) and not search(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _format(validator: Any, name: str, value: Any, node: Node) -> Errors:
    """Check `format`, including that a quote is a span of the source."""
    if isinstance(value, str) and name == QUOTE:
        if not (_RUN.get().holds_quote or bool)(value):
            yield ValidationError(f"{value!r} is not a quote from the source")
    elif isinstance(value, str) and not has_format(name, value):
        yield ValidationError(f"{value!r} is not a valid {name}")


def _items(validator: Any, _: Any, value: Any, node: Node) -> Errors:
    """Yield an error for each item that breaks `items`, `prefixItems` or `additionalItems`."""
    if isinstance(value, list):
        head, tail = tuple_form(node)
        for index in range(len(value)):
            yield from _member(validator, value, index, head[index] if index < len(head) else tail)


def _pattern_properties(validator: Any, patterns: Node, value: Any, node: Node) -> Errors:
    """Check `patternProperties` by the rules of ECMA-262."""
    for key in value if isinstance(value, dict) else ():
        for pattern, schema in patterns.items():
            if search(pattern, key):
                yield from _member(validator, value, key, schema)


def _additional_properties(validator: Any, rest: Node | bool, value: Any, node: Node) -> Errors:
    """Check the members that neither `properties` nor `patternProperties` names."""
    for key in value if isinstance(value, dict) else ():
        if not _is_named(key, node):
            yield from _member(validator, value, key, rest)
