"""Tool calls as a format: a family's syntax around arguments that are valid for their tool.

This package takes the tools' schemas and a profile's call syntaxes (`profiles/calls.py`). It gives
a `Matcher` for the calls, which the engine drives as it does an answer's, and the `ToolCall`s that
the matcher has accepted.

Read `format.py` first, then `matcher.py`. Below those, `grammar.py` describes the valid calls as
the parts of `parts.py`, `parsing.py` follows bytes through the parts, and `masking.py` finds the
tokens that may come next. `arguments.py` turns a parse into JSON, and `streaming.py` into events.
`bare.py` and `quoting.py` match strings that are not in JSON's quotes. `unbound.py` reads the calls
of a model whose syntax is not known.
"""
