"""An extraction: its prompts, and its examples as the model should write them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from ..errors import OptionError
from ..formats.compile import CompiledFormat
from ..formats.describing import describe
from ..formats.schema import read_format
from ..reply import Reply
from .examples import Example, ExampleIndex
from .prompts import Fits, Messages, conversation, pick
from .review import Reviewer

INSTRUCTION = "Extract the information from the text."


class Extraction:
    """A format, an instruction and examples, checked once for many texts. Threads may share it."""

    def __init__(
        self,
        format: Any,
        compiled: CompiledFormat,
        instruction: str,
        pairs: Sequence[tuple[str, Any]],
    ):
        self._format = format
        self._compiled = compiled
        self._instruction = instruction or INSTRUCTION
        orders = list(_key_orders([read_format(format).load()[0]])) if compiled.is_json else []
        written = [_written(at, pair[1], compiled, orders) for at, pair in enumerate(pairs)]
        self._index = ExampleIndex([Example(p[0], a) for p, a in zip(pairs, written, strict=True)])

    def messages(self, text: str, fits: Fits, *, described: bool = True) -> Messages:
        """Return the chat that asks about `text`. It tells the format if `described`."""
        told = describe(self._format) if described else ""
        head = "\n\n".join(filter(None, (self._instruction, told)))
        return conversation(head, pick(self._index, text, fits), text)

    def review(self, text: str, reply: Reply) -> Reply:
        """Return the model's `reply` about `text`, corrected where the examples disagree."""
        return self._reviewer.review(text, reply) if self._compiled.is_json else reply

    @cached_property
    def _reviewer(self) -> Reviewer:
        return Reviewer(self._index.examples, self._compiled.parse)


def _written(at: int, answer: Any, compiled: CompiledFormat, orders: list[list[str]]) -> str:
    """Check the answer of an example, and return it as the model should write it."""
    try:
        value = to_jsonable_python(answer)
        if compiled.is_json:
            return _shortest_json(_in_order(value, orders), compiled.parse)
        compiled.parse(text := str(value))
    except (ValueError, PydanticSerializationError) as error:
        raise OptionError(f"examples[{at}] does not fit the format: {error}") from error
    return text


def _key_orders(schema: Any) -> Iterator[list[str]]:
    """Yield the keys of each object that `schema` describes, in their order."""
    if isinstance(schema, dict) and isinstance(schema.get("properties"), dict):
        yield list(schema["properties"])
    for part in schema.values() if isinstance(schema, dict) else schema:
        yield from _key_orders(part) if isinstance(part, dict | list) else ()


def _in_order(value: Any, orders: list[list[str]]) -> Any:
    """Put each object's keys in the schema's order, since the mask may allow no other."""
    if isinstance(value, dict):
        keys = min((it for it in orders if value.keys() <= set(it)), key=len, default=list(value))
        return {key: _in_order(value[key], orders) for key in keys if key in value}
    return [_in_order(item, orders) for item in value] if isinstance(value, list) else value


def _shortest_json(value: Any, parse: Callable[[str], Any]) -> str:
    """Leave out null fields where that means the same, so that the model learns to skip them."""
    whole, short = (json.dumps(each, ensure_ascii=False) for each in (value, _no_nulls(value)))
    meant = parse(whole)
    with suppress(ValueError):
        if short != whole and _no_nulls(parse(short)) == _no_nulls(meant):
            return short
    return whole


def _no_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _no_nulls(item) for key, item in value.items() if item is not None}
    return [_no_nulls(item) for item in value] if isinstance(value, list) else value
