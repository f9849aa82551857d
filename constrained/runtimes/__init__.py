"""The runtimes, each of which takes a rendered prompt and gives scores for the next token.

Read `protocol.py` first: it is all that `Model` knows of a runtime. Each subpackage adapts one
host to it, and the other files here are helpers that several of them share.
"""
