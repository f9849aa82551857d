"""Generating JSON under a schema's shapes, a token at a time.

    names, frames -> states -> endings, outlines -> walks -> masking -> matcher
      texts -> trie -> sorting --------------------/

`states` says what is allowed. The lower row groups a vocabulary's tokens, for all schemas.
"""

from __future__ import annotations

from ...errors import SchemaError
from ..matcher import FormatSettings
from ..schema.shapes import Union
from .endings import Endings
from .frames import Frame, Syntax
from .shortest import MAX_LENGTH
from .states import VALUE, between


def shortest(root: Union) -> str:
    """The shortest valid document."""
    syntax = Syntax(FormatSettings())
    first = between(Frame.top(syntax, root), VALUE)
    text = Endings(syntax, has_unique_items=True).find(first)
    if text is None:
        raise SchemaError(
            f"no valid answer of up to {MAX_LENGTH:,} bytes was found",
            remedy="Lower its minItems, minLength or minProperties.",
        )
    return text.decode()
