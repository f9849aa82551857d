"""Compiling a JSON Schema into shapes, which can be enforced one byte at a time.

This package takes a schema or a Python type. It gives a `Schema`: a graph of shapes, a warning for
each keyword that they do not enforce, and a validator. Read `shapes.py` first, then `compiling.py`,
which runs these steps:

    sources    turns any format into a JSON Schema
    document   checks it, and resolves its references
    reading    turns its keywords into formulas (`formulas.py`)
    solver     rewrites each formula as cases, without conjunctions or negations
    building   turns the cases into shapes
    pruning    removes the shapes that have no value

`validation` checks an answer against the document alone, so it does not depend on any rewrite.
"""

from .compiling import Schema, compile_schema
from .sources import SchemaSource, read_format

__all__ = ["Schema", "SchemaSource", "compile_schema", "read_format"]
