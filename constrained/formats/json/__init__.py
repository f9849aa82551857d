"""Generating JSON under a schema's shapes, a token at a time.

    frames, names -> states -> endings -> masking -> matcher
                   trie -> sorting -----/

`states` says what is allowed. `trie` and `sorting` group a vocabulary's tokens, for all schemas.
"""

from __future__ import annotations

from ...errors import SchemaError
from ...options import Settings
from ..schema.shapes import Union
from .endings import Endings
from .frames import Frame, Rules
from .shortest import MAX_LENGTH
from .states import VALUE, between


def shortest(root: Union) -> str:
    """The shortest valid document."""
    rules = Rules(Settings())
    first = between(Frame.top(rules, root), VALUE)
    text = Endings(rules, has_unique_items=True).find(first)
    if text is None:
        raise SchemaError(
            f"no valid answer of up to {MAX_LENGTH:,} bytes was found",
            remedy="Lower its minItems, minLength or minProperties.",
        )
    return text.decode()
