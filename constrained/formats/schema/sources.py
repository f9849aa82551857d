"""Turning every format that stands for JSON into a JSON Schema."""

from __future__ import annotations

import json
import os
import reprlib
import sys
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, NewType, get_origin

from ...errors import FormatError, SchemaError
from ...files import read_json
from ..types import Choice, Grammar, Regex
from .limits import MAX_CHARACTERS, MAX_NESTING
from .wellformed import TESTS

_ANY_OBJECT = {"type": "object"}
_TOOL_FIELDS = {"type", "name", "description", "parameters", "strict"}
_HOLD_VALUES = ("const", "default", "contentSchema")
_ENCODER = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False)


class SchemaSource(NamedTuple):
    """A schema as the user gave it, in hashable form: JSON text, or a Python type.

    Later changes to the caller's dict cannot reach the text.
    """

    key: Hashable

    def compiled_size(self) -> int:
        """Estimate the bytes that this schema keeps alive once it is compiled."""
        if not isinstance(self.key, str):
            return 0
        # The text is kept as a key and as a document. A subschema or a value costs far more.
        return 2 * sys.getsizeof(self.key) + 1000 * self.key.count("{") + 150 * self.key.count(",")

    def load(self) -> tuple[Any, Callable[[str], Any] | None]:
        """Return a private copy of the JSON Schema, and a function that converts a valid answer.

        For a Python type, the function builds an instance from JSON text. Otherwise it is None.
        """
        if isinstance(self.key, str):
            return json.loads(self.key), None
        from .models import read_type

        schema, convert = read_type(self.key)
        return json.loads(_text(schema)), convert


def read_format(format: Any) -> SchemaSource:
    """Turn a user's JSON format into a hashable `SchemaSource`, or raise `FormatError`.

    The format may be a schema, the path of one, an OpenAI `response_format`, "json" or a Python
    type.
    """
    if isinstance(format, os.PathLike):
        path = Path(format)
        if path.suffix.lower() in (".yaml", ".yml"):
            raise FormatError(f"{path} is YAML; save it as JSON, or pass yaml.safe_load(text)")
        format = read_json(path, FormatError)
        if not isinstance(format, dict | bool):
            raise FormatError(f"{path} holds no schema; that is a JSON object, true or false")
    if isinstance(format, dict):
        return SchemaSource(_text(_unwrap(format)))
    if isinstance(format, bool):
        return SchemaSource(_text(format))
    if isinstance(format, str) and format == "json":
        return SchemaSource(_text(_ANY_OBJECT))
    # They are dataclasses, and so would be read as the schemas of their own fields.
    if any(format is kind for kind in (Choice, Grammar, Regex)):
        raise FormatError(f"give {format.__name__}(...) as the format, not the class itself")
    if _is_type(format):
        return SchemaSource(format)
    hint = " For a file, pass a pathlib.Path; for JSON text, a dict." * isinstance(format, str)
    raise FormatError(
        f'{reprlib.repr(format)} is not a format. Use "json", a JSON Schema, a type such as '
        f"a Pydantic model, a response_format, Quote, Regex, Choice or Grammar.{hint}"
    )


def _is_type(format: Any) -> bool:
    """Tell whether `format` is a Python type that Pydantic can give a schema."""
    if get_origin(format) is not None:
        try:
            hash(format)
        except TypeError:
            return False
        return True
    # Pydantic says later whether it has a schema. NewType and `type` statements make no class.
    return isinstance(format, type | NewType) or type(format).__name__ == "TypeAliasType"


def _unwrap(format: dict[str, Any]) -> Any:
    """Return the schema inside an OpenAI `response_format` or a tool.

    Any other dict is a schema itself.
    """
    kind = format.get("type")
    if kind == "json_object":
        schema = format.get("schema")
        return _ANY_OBJECT if schema is None else schema
    if kind == "json_schema":
        envelope = format.get("json_schema", format)
        if not isinstance(envelope, dict) or "schema" not in envelope:
            raise FormatError('this response_format needs {"json_schema": {"schema": ...}}')
        return envelope["schema"]
    if kind == "text":
        raise FormatError("a text response_format constrains nothing; pass None as the format")
    # Read as a schema, a bare envelope would allow anything.
    if "schema" in format and format.keys() <= {"name", "description", "schema", "strict"}:
        return format["schema"]
    match format:
        case {"type": "function", "function": {"parameters": dict(parameters)}}:
            return parameters
        case {"name": str(), "parameters": dict(parameters)} if format.keys() <= _TOOL_FIELDS:
            return parameters
    fields = (
        key not in TESTS and key not in _HOLD_VALUES and isinstance(value, dict) and "type" in value
        for key, value in format.items()
    )
    if format and all(fields):
        raise FormatError(
            'this schema allows anything; wrap its fields in {"type": "object", "properties": ...}'
        )
    return format


def _text(schema: Any) -> str:
    """Write `schema` as compact JSON, or raise `SchemaError` if it is not JSON or is too large."""
    if not isinstance(schema, dict | bool):
        problem = f"malformed: {reprlib.repr(schema)} is not a schema"
        raise SchemaError(problem, remedy="Pass a JSON object, true or false.")
    try:
        text = _ENCODER.encode(schema)
    except (TypeError, ValueError) as error:
        remedy = "Use only JSON values in it, and `$ref` to recur."
        raise SchemaError(f"it cannot be written as JSON: {error}", remedy=remedy) from error
    except RecursionError:
        raise too_deep() from None
    if len(text) > MAX_CHARACTERS:
        problem = f"it is larger than the limit of {MAX_CHARACTERS:,} characters"
        raise SchemaError(problem, remedy="Leave out the parts that are not used.")
    return text


def too_deep() -> SchemaError:
    """Return the error for a schema that nests past the limit."""
    return SchemaError(f"it nests past the limit of {MAX_NESTING} levels", remedy="Flatten it.")
