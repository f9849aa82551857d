"""Regular expressions and numeric ranges, as machines that read one character at a time.

This package takes a pattern's text, or the bounds of a number. It gives an automaton that says
which characters may follow, and how the text can end. Read `terms.py` first, then `automaton.py`.

    characters, dialects   sets of characters, and what each regex engine means by a class
    syntax, terms          the parser, and the trees that it builds
    derivatives            what is left of a tree after one character
    automaton              those derivatives as states, built on demand
    completions            the shortest texts that finish a match
    writing                a tree as a pattern that llguidance and outlines-core read
    numerals               the same job for JSON numbers in a range
    magnitudes, decimals   the arithmetic behind that
"""
