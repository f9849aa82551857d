"""JSON Schema, rewritten exactly into shapes that can be enforced a byte at a time.

    sources -> document -> reading -> solver -> building -> pruning
    a format   checked     terms      cases     shapes      no dead ends

`validation` checks an answer against the document alone, so it does not depend on any rewrite.
"""

from .compiling import Schema, compile_schema
from .sources import SchemaSource, read_format

__all__ = ["Schema", "SchemaSource", "compile_schema", "read_format"]
