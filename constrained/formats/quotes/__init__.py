"""Quotes: strings that must be copied from a source text.

This package takes a compiled schema and the text of one request. It gives a copy of the schema in
which each quote allows only the spans of that text. Read `binding.py` first.

    annotation   the public type, `Quote`
    source       the text, with its word edges and its suffix array
    spans        the shape of a quote, and its state while it is written
    binding      puts those shapes into a copy of a schema

`formats/json/quotes.py` finds the tokens that continue a quote.
"""
