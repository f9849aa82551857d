"""Generating JSON under a schema, one token at a time.

This package takes the shapes of a compiled schema, a vocabulary and a few settings. It gives a
`Matcher`. Read `states.py` first: it defines which bytes are allowed, and everything else is worked
out from it.

Following a text:

    frames, names   the open containers, and the fixed keys and values
    states          the state after each byte
    escapes         how a string's characters are spelled
    matcher         the `Matcher` that the engine calls

Ending it in time:

    shortest        the shortest text of each shape
    distinct        different short items, for `uniqueItems`
    endings         the shortest way to finish from a state
    bounds, costs   how many tokens that may take

Masking. Tokens that act alike form groups, which serve all schemas:

    trie, texts        the vocabulary, arranged by what its tokens do to JSON
    grouping           the groups inside a string or a number
    quotes             the tokens that continue a quote
    walks              the walk through the trie, which collects the allowed groups
    signatures         the keys under which states share a walk
    context_dependent  the tokens that have to be tried one by one
    masking            the mask, as the union of what a walk found
"""

from __future__ import annotations

from ...errors import SchemaError
from ..matcher import FormatSettings
from ..schema.shapes import Union
from .endings import Endings
from .frames import Frame, Syntax
from .shortest import MAX_LENGTH
from .states import VALUE, between, walk


def shortest(root: Union) -> str:
    """Return the shortest valid JSON text of `root`, or raise `SchemaError` if none is found."""
    syntax = Syntax(FormatSettings())
    first = between(Frame.top(syntax, root), VALUE)
    text = Endings(syntax, has_unique_items=True).find(first)
    if text is None or walk(first, text) is None:  # No text can spell a lone surrogate.
        raise SchemaError(
            f"no valid answer of up to {MAX_LENGTH:,} bytes was found",
            remedy="Lower its minItems, minLength or minProperties.",
        )
    return text.decode()
