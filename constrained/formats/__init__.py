"""Formats: what an answer or a tool call may be, and which tokens may come next in it.

This package takes a user's format, a vocabulary and the options. It gives a `Matcher`, which is all
that the engine knows of a format. Read `matcher.py` first, then `compile.py`.

    types, describing   `Regex`, `Choice` and `Grammar`, and a format in words for the prompt
    schema/             solves a JSON Schema into shapes
    json/               follows a JSON text through those shapes
    string_state        the interface between `json/` and what restricts a string
    quotes/             ties strings to a source text
    patterns/           regular expressions and numeric ranges, as automata
    regular, grammar/   compile the plain-text formats
    text/, guidance     their matcher, and llguidance behind it
    calls/              tool calls
"""
