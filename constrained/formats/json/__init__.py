"""Generating JSON under a schema: guards that no grammar can express, and endings in time."""

from __future__ import annotations

from ...errors import SchemaError
from ..schema.shapes import Union
from .endings import Endings
from .outline import Outline
from .shortest import MAX_LENGTH, Shortest
from .walker import Walker


def shortest(root: Union) -> str:
    """The shortest valid document."""
    outline = Outline(root)
    walker = Walker(outline, unique_keys=True)
    text = Endings(walker, Shortest(outline, None), unique_items=True).find(walker.start())
    if text is None:
        raise SchemaError(
            f"no valid answer of up to {MAX_LENGTH:,} bytes was found",
            remedy="Lower its minItems, minLength or minProperties.",
        )
    return text.decode()
