"""`Quote`, the type with which a user asks for a string that is copied from the source."""

from __future__ import annotations

from typing import Any

from pydantic_core import CoreSchema, core_schema


class Quote(str):
    r"""A string that the model must copy exactly from the text given as `source`.

    Use it as the type of a field in a Pydantic model, a dataclass or a TypedDict, as the type of
    a tool's argument, or as the whole format. In a JSON Schema, write
    `{"type": "string", "format": "quote"}`. The parsed value is a plain `str`, and
    `reply.sources` holds its offsets.

    A quote is never empty. It starts and ends at the edge of a word, unless the request sets
    `whole_words=False`. With no `source`, the request gives a `SchemaWarning`, and nothing holds
    the model to a text.

    Example:
        ```python
        class Invoice(BaseModel):
            supplier: Quote

        reply = model.generate(f"Who sent this?\n{text}", Invoice, source=text)
        start, end = reply.sources["/supplier"]
        assert text[start:end] == reply.parsed.supplier
        ```
    """

    __slots__ = ()

    @classmethod
    def __get_pydantic_core_schema__(cls, kind: Any, handler: Any) -> CoreSchema:
        """Tell Pydantic to validate a quote as a plain string, and to give it `"format": "quote"`
        in a JSON Schema.
        """
        return core_schema.str_schema(metadata={"pydantic_js_updates": {"format": "quote"}})
