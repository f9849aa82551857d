"""The matcher that `Regex`, `Choice` and `Grammar` share.

This package takes an engine that computes masks, and a `Machine` that follows the same text. The
machine knows what no engine tells: how the text can end. It gives a `Matcher`. Read `matching.py`
first.

    machine    a machine over characters, and the same over UTF-8 bytes
    tokens     runs many tokens through a machine at once
    routes     endings in the tokens of one vocabulary
    indexing   outlines-core as an engine
    matching   the compiled format and its matcher
"""
