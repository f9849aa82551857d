"""Making `typing.TypedDict` work before Python 3.12, where Pydantic refuses it,
through a twin type.
"""

from __future__ import annotations

import dataclasses
import operator
import sys
import types
import typing
from functools import reduce
from typing import Annotated, Any

import typing_extensions
from pydantic import AfterValidator, PydanticUserError, TypeAdapter


def portable(kind: Any) -> Any:
    """Return `kind`, or an equivalent type if Pydantic refuses a TypedDict inside it."""
    if sys.version_info >= (3, 12):
        return kind
    try:
        TypeAdapter(kind)
    except PydanticUserError as error:
        if error.code == "typed-dict-version":
            return _twin(kind, {})
    return kind


def _twin(hint: Any, twins: dict[type, Any]) -> Any:
    """Return the type `hint` in a form that Pydantic accepts before Python 3.12.

    Each TypedDict and dataclass in it is replaced by an equivalent `typing_extensions.TypedDict`.
    `twins` holds the replacements made so far.
    """
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return Annotated[(_twin(arguments[0], twins), *arguments[1:])]
    if origin is not None:
        inner = tuple(_twin(argument, twins) for argument in arguments)
        if inner == arguments:
            return hint
        if origin is types.UnionType:
            return reduce(operator.or_, inner)
        return origin[inner if len(inner) > 1 else inner[0]]
    if not isinstance(hint, type) or hasattr(hint, "__pydantic_core_schema__"):
        return hint
    if hint not in twins and (
        typing_extensions.is_typeddict(hint) or dataclasses.is_dataclass(hint)
    ):
        _make_twin(hint, twins)
    return twins.get(hint, hint)


def _make_twin(kind: Any, twins: dict[type, Any]) -> None:
    """Copy a TypedDict or dataclass as a `typing_extensions.TypedDict`, into `twins[kind]`.

    Pydantic accepts the copy before Python 3.12, and still builds a dataclass's instances from it.
    The copy is stored before its fields are converted, since they may refer to it.
    """
    declare: Any = typing_extensions.TypedDict
    twin = declare(kind.__name__, {})
    hints = typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
    if dataclasses.is_dataclass(kind):
        fields = [field for field in dataclasses.fields(kind) if field.init]
        hints = {field.name: hints[field.name] for field in fields}
        missing = dataclasses.MISSING
        required = {f.name for f in fields if f.default is f.default_factory is missing}
        build: Any = kind
        twins[build] = Annotated[twin, AfterValidator(lambda values: build(**values))]
    else:
        required = set(kind.__required_keys__)
        twins[kind] = twin
        if hasattr(kind, "__pydantic_config__"):
            twin.__pydantic_config__ = kind.__pydantic_config__
    twin.__annotations__ = {name: _twin(hint, twins) for name, hint in hints.items()}
    twin.__required_keys__ = frozenset(required)
    twin.__optional_keys__ = frozenset(hints.keys() - required)
