"""Deriving the JSON Schema of a Python type, so tightly that whatever fits it also validates.

Pydantic's own schemas leave out much that its validators demand: the digits of a Decimal, the
scheme of a URL, the tag of a union, and the form of a dict's keys.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from pydantic import PydanticUndefinedAnnotation, PydanticUserError, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from ...errors import FormatError
from .document import escape
from .string_formats import FORMATS
from .typed_dicts import portable

_HEX = "[0-9A-Fa-f]"
_IPV4, _IPV6, _DATE = (FORMATS[name].pattern for name in ("ipv4", "ipv6", "date"))
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](?:\.[0-9]+)?"
_INTEGER = "(?:0|-?[1-9][0-9]*)"
_NUMBER = rf"{_INTEGER}(?:\.[0-9]+)?"
_IPV4_INTERFACE = f"{_IPV4}(?:/(?:[12]?[0-9]|3[0-2]))?"
_IPV6_INTERFACE = f"{_IPV6}(?:/(?:[1-9]?[0-9]|1[01][0-9]|12[0-8]))?"
_LABEL_END = "(?:-?[A-Za-z0-9])*"
# A URL parser reads a last label that starts with a digit as an address, and "--" as Punycode.
_DOMAIN = rf"(?:[A-Za-z0-9]{_LABEL_END}\.)*[A-Za-z]{_LABEL_END}"
_PORT = "(?:[0-9]{1,4}|[1-5][0-9]{4}|6[0-4][0-9]{3}|65[0-4][0-9]{2}|655[0-2][0-9]|6553[0-5])"
_PLAIN = "A-Za-z0-9._~!$&'()*+,;=:"
_TAIL = f"(?:[{_PLAIN}@/?-]|%{_HEX}{{2}})*"
_BASE64 = "(?:{0}{{4}})*(?:{0}[AQgw]==|{0}{{2}}[AEIMQUYcgkosw048]=)?"

_PATTERNS = {
    **{
        f"uuid{n}": f"{_HEX}{{8}}-{_HEX}{{4}}-{n}{_HEX}{{3}}-[89ABab]{_HEX}{{3}}-{_HEX}{{12}}"
        for n in range(1, 9)
    },
    "ipvanyaddress": f"{_IPV4}|{_IPV6}",
    "ipv4interface": _IPV4_INTERFACE,
    "ipv6interface": _IPV6_INTERFACE,
    "ipvanyinterface": f"{_IPV4_INTERFACE}|{_IPV6_INTERFACE}",
    "fraction": rf"{_NUMBER}|{_INTEGER}/[1-9][0-9]*",
    "base64url": _BASE64.format("[A-Za-z0-9_-]"),
    "base64": _BASE64.format("[A-Za-z0-9+/]"),
}
"""The patterns of the string formats that Pydantic adds to those of the specification."""

_BYTES = {"base64": _PATTERNS["base64url"], "hex": f"(?:{_HEX}{{2}})*"}
_KEYWORDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}

# A JSON number reaches Decimal by way of a float, which keeps this many digits.
_FLOAT_DIGITS = 15
_MANY = 2**63


def read_type(kind: Any) -> tuple[JsonSchemaValue, Callable[[str], Any]]:
    """Return the schema of the type `kind`, and a function that builds an instance
    from JSON text.
    """
    name = getattr(kind, "__name__", repr(kind))
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(portable(kind))
        schema = adapter.json_schema(schema_generator=_Generator)
    except (PydanticUserError, PydanticUndefinedAnnotation, NameError) as error:
        reason = str(error).partition("\n")[0]
        raise FormatError(f"{name} has no JSON Schema: {reason}") from error

    def convert(text: str) -> Any:
        """Build an instance from `text`, or raise a `ValueError` that says where
        validation failed.
        """
        try:
            return adapter.validate_json(text)
        except ValidationError as error:
            first = error.errors()[0]
            pointer = "".join(f"/{escape(step)}" for step in first["loc"])
            raise ValueError(f"{name} refused the answer at #{pointer}: {first['msg']}") from error
        except Exception as error:  # Pydantic passes on most of what a user's validator raises.
            raise ValueError(f"a validator of {name} raised {error!r}") from error

    return schema, convert


def _matching(pattern: str) -> JsonSchemaValue:
    """Return the schema of the strings that match `pattern` wholly."""
    return {"type": "string", "pattern": f"^(?:{pattern})$"}


class _Generator(GenerateJsonSchema):
    """Pydantic's schema generator, with the rules added that its validators enforce."""

    ignored_warning_kinds = {"skipped-choice", "non-serializable-default"}  # noqa: RUF012

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """Generate the JSON Schema of any part of a type, with rules that Pydantic leaves out.

        One of Pydantic's own string formats gets its pattern. Limits such as `ge` that are declared
        after a validator become keywords of JSON Schema.
        """
        result = super().generate_inner(schema)
        name = result.get("format")
        if name == "fraction":  # Older releases of Pydantic never call `fraction_schema`.
            return self.fraction_schema(schema)
        if isinstance(name, str) and name in _PATTERNS and "pattern" not in result:
            result.update(_matching(_PATTERNS[name]))
        return _with_late_limits(result) if schema["type"] == "function-after" else result

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a model's schema, closed to unknown keys."""
        result = super().model_schema(schema)
        return result if schema.get("root_model") else _closed(result)

    def dataclass_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a dataclass's schema, closed to unknown keys."""
        return _closed(super().dataclass_schema(schema))

    def typed_dict_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a TypedDict's schema, closed to unknown keys."""
        return _closed(super().typed_dict_schema(schema))

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a string's schema, whose limits also hold once its whitespace is stripped."""
        result = super().str_schema(schema)
        # Its length and pattern are checked once it is stripped.
        if schema.get("strip_whitespace", self._config.str_strip_whitespace):
            if "pattern" in result:
                result["allOf"] = [{"pattern": r"^(?:\S(?:[\s\S]*\S)?)?$"}]
            elif (least := result.get("minLength", 0)) > 0:
                more = rf"[\s\S]{{{least - 2},}}\S" if least > 1 else ""
                result["pattern"] = rf"^\s*\S{more}"
                del result["minLength"]
        return result

    def bytes_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate the schema of bytes, in the encoding that the model is configured to read."""
        result = super().bytes_schema(schema)
        if self._config.val_json_bytes in _BYTES:
            # Its lengths count the decoded bytes.
            return _matching(_BYTES[self._config.val_json_bytes])
        if "maxLength" in result and result["format"] == "binary":  # It counts bytes.
            result.update(_matching(r"[\x00-\x7f]*"))
        return result

    def complex_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a pattern for the strings that Pydantic reads as a complex number."""
        return _matching(rf"{_NUMBER}(?:(?:[+-][0-9]+(?:\.[0-9]+)?)?j)?")

    def fraction_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate the schema of a Fraction: a number, or a string such as "1/3"."""
        return {"anyOf": [{"type": "number"}, _matching(_PATTERNS["fraction"])]}

    def date_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a date's schema, with its bounds as patterns."""
        bounds = [_date_bound(key, str(schema[key])) for key in _KEYWORDS if key in schema]
        return super().date_schema(schema) | ({"allOf": bounds} if bounds else {})

    def set_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a set's schema, whose items must be hashable."""
        return _with_hashable_items(super().set_schema(schema))

    def frozenset_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a frozenset's schema, whose items must be hashable."""
        return _with_hashable_items(super().frozenset_schema(schema))

    def dataclass_args_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate the schema of a dataclass's fields, forbidding those with `init=False`."""
        given = [field for field in schema["fields"] if field.get("init", True)]
        derived = [field["name"] for field in schema["fields"] if not field.get("init", True)]
        result = super().dataclass_args_schema(schema | {"fields": given})
        result["properties"] |= dict.fromkeys(derived, False)
        return result

    def datetime_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a datetime's schema, with no time zone if it must be naive."""
        naive = schema.get("tz_constraint") == "naive"
        return _matching(f"{_DATE}T{_CLOCK}") if naive else super().datetime_schema(schema)

    def url_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a pattern for the URLs that Pydantic accepts, with their allowed schemes."""
        allowed = schema.get("allowed_schemes")
        host = rf"(?:[A-Za-z0-9._~:-]+@)?(?:{_DOMAIN}|{_IPV4}|\[{_IPV6}\])(?::{_PORT})?"
        if allowed:
            names = [name.replace("+", r"\+") for name in allowed if name != "file"]
            starts = [f"(?:{'|'.join(names)})://{host}"] * bool(names)
            starts += [f"file://(?:{_DOMAIN})?"] * ("file" in allowed)
        else:
            # A file URL takes no user or port.
            others = "(?:[a-eg-z]|f[a-hj-z0-9]|fi[a-km-z]|fil[a-df-z]|file[a-z0-9])[a-z0-9+.-]*"
            starts = [f"{others}://{host}"]
            if not schema.get("host_required"):
                starts += [f"file:///[{_PLAIN}@-]*", f"(?:mailto|urn|tel|data):[{_PLAIN}@-]+"]
        result = super().url_schema(schema)
        del result["format"]
        return result | _matching(f"(?:{'|'.join(starts)})(?:[/?]{_TAIL})?(?:#{_TAIL})?")

    def multi_host_url_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate the schema of a URL with several hosts, allowing just one."""
        return self.url_schema(schema)

    def tagged_union_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a discriminated union's schema, in which the tag is required."""
        result = super().tagged_union_schema(schema)
        if "discriminator" in result:  # The tag is needed even where it has a default.
            result["required"] = [result["discriminator"]["propertyName"]]
        return result

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a dict's schema, with keys that Pydantic can turn into the key type."""
        result = super().dict_schema(schema)
        if "patternProperties" in result:
            result["additionalProperties"] = False
        if "keys_schema" in schema:
            keys = self.resolve_ref_schema(self.generate_inner(schema["keys_schema"]))
            if (names := _as_names(keys)) is not None:
                result["propertyNames"] = names
        return result

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        """Generate a Decimal's schema, as a number or a string within its digits and bounds."""
        limits = {_KEYWORDS[key]: float(schema[key]) for key in _KEYWORDS if key in schema}
        places = schema.get("decimal_places")
        if places is None and "multiple_of" in schema:
            places = len(f"{Decimal(str(schema['multiple_of'])):f}".partition(".")[2])
        sizes = _decimal_sizes(schema.get("max_digits"), places)
        numbers = [_decimal_number(whole, after) for whole, after in sizes]
        forms = [{"type": "number", **limits, "anyOf": numbers}]
        # A pattern can hold the sign of a number in a string, but no other bound.
        if limits in ({}, {"minimum": 0}, {"exclusiveMinimum": 0}):
            digits = "|".join(_decimal_digits(whole, after) for whole, after in sizes)
            text = _matching(f"{'' if limits else '-?'}(?:{digits})")
            forms.append(text | {"allOf": [{"pattern": "[1-9]"}]} if "gt" in schema else text)
        return {"anyOf": forms}


def _closed(result: JsonSchemaValue) -> JsonSchemaValue:
    """Forbid undeclared keys in the object schema `result`, unless it has a rule for them.

    Pydantic would drop such a key, and with it whatever a misspelt field was to hold.
    """
    if "properties" in result:
        result.setdefault("additionalProperties", False)
    return result


def _with_late_limits(result: JsonSchemaValue) -> JsonSchemaValue:
    """Turn the limits that Pydantic left under its own names into JSON Schema keywords.

    On a union or after a validator, Pydantic writes `ge` for `minimum`, and `minLength` even for a
    list or a dict. `result` is changed in place, and returned.
    """
    for name, keyword in _KEYWORDS.items():
        if isinstance(result.get(name), int | float):
            result[keyword] = result.pop(name)
    for end in ("min", "max") if result.get("type") != "string" else ():
        if (length := result.get(f"{end}Length")) is not None:
            result |= {f"{end}Items": length, f"{end}Properties": length}
    return result


def _with_hashable_items(result: JsonSchemaValue) -> JsonSchemaValue:
    """Restrict a set's items to scalars, if its schema says nothing about them."""
    scalar = {"type": ["string", "number", "boolean", "null"]}
    return result | {"items": result.get("items") or scalar}


def _date_bound(key: str, date: str) -> JsonSchemaValue:
    """Return a schema whose pattern allows the ISO dates on one side of `date`.

    `key` is the comparison: "ge", "gt", "le" or "lt". Dates sort as text, so the first different
    digit decides.
    """
    starts = [date] if key in ("ge", "le") else []
    for at, digit in enumerate(date):
        beyond = [d for d in "0123456789" if (d > digit if key in ("ge", "gt") else d < digit)]
        if digit != "-" and beyond:
            starts.append(f"{date[:at]}[{''.join(beyond)}]")
    return {"pattern": f"^(?:{'|'.join(starts)})"}


def _as_names(keys: JsonSchemaValue) -> JsonSchemaValue | None:
    """Return the `propertyNames` schema for a dict whose key type has the schema `keys`.

    JSON keys are strings, so a number or a boolean is described by its text, such as "12" or
    "true". The result is None for any other key type.
    """
    if "anyOf" in keys and "type" not in keys:
        return {"anyOf": [_as_names(option) or option for option in keys["anyOf"]]}
    if keys.get("type") == "boolean":
        return {"enum": ["true", "false"]}
    if keys.get("type") not in ("integer", "number"):
        return None
    if "enum" in keys:
        return {"enum": [str(value) for value in keys["enum"]]}
    if keys["type"] == "number":
        return _matching(_NUMBER)
    low = math.ceil(keys.get("minimum", keys.get("exclusiveMinimum", -_MANY) + 1))
    high = math.floor(keys.get("maximum", keys.get("exclusiveMaximum", _MANY) - 1))
    if high - low < 1000:
        return _matching("|".join(map(str, range(low, high + 1))))
    return _matching("[1-9][0-9]*" if low > 0 else "0|[1-9][0-9]*" if low == 0 else _INTEGER)


def _decimal_sizes(digits: int | None, places: int | None) -> list[tuple[int | None, int | None]]:
    """List the ways to split a Decimal's `max_digits` and `decimal_places` around its point.

    Each is a pair of the most digits before the point and the most after it. None means no limit.
    """
    if digits is None:
        return [(None, places)]
    if places is None:
        return [(digits - after, after) for after in range(digits + 1)]
    return [(max(digits - places, 0), min(digits, places))]


def _decimal_number(whole: int | None, places: int | None) -> JsonSchemaValue:
    """Return the schema keywords that limit the digits of a Decimal written as a JSON number.

    It may have `whole` digits before the point and `places` after it, and no more than a float
    keeps.
    """
    number: JsonSchemaValue = {}
    if places is not None:
        places = min(places, _FLOAT_DIGITS // 2)
        number["multipleOf"] = float(Decimal(1).scaleb(-places))
    whole = min(_FLOAT_DIGITS - (places or 0), _FLOAT_DIGITS if whole is None else whole)
    if whole == 0:  # Pydantic counts the digit of a bare 0.
        number["not"] = {"const": 0}
    return number | {"exclusiveMinimum": -(10**whole), "exclusiveMaximum": 10**whole}


def _decimal_digits(whole: int | None, places: int | None) -> str:
    """Return a pattern for an unsigned Decimal with up to `whole` digits before the point.

    It has up to `places` digits after the point. None means no limit.
    """
    fraction = rf"\.[0-9]{{1,{'' if places is None else places}}}"
    if whole == 0:
        return rf"0\.[0-9]{{0,{(places or 1) - 1}}}[1-9]"
    before = f"(?:0|[1-9][0-9]{{0,{'' if whole is None else whole - 1}}})"
    return before if places == 0 else f"{before}(?:{fraction})?"
