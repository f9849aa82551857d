"""JSON Schema, rewritten exactly into what a grammar and a cursor can enforce.

    sources -> document -> reading -> solver -> building -> pruning -> emitting
    a format   checked     terms      cases     shapes      no dead ends  for llguidance

`validation` checks an answer against the document alone, so it does not depend on any rewrite.
"""

from .compiling import Schema, compile_schema
from .sources import SchemaSource, read_format

__all__ = ["Schema", "SchemaSource", "compile_schema", "read_format"]
