"""Finds a model's files.

This package takes the `source` that a user gives `load`, and gives a `Location`: a path on disk and
the runtime that reads it. Read `sources.py` first. It downloads through `hub.py`, and `demos.py`
converts the demo models with `conversion.py`. `quantization.py` checks an MLX folder.
"""
