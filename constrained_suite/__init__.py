"""A suite of 27 questions about images, which tells whether a model gives usable JSON.

Its interface is the `constrained-suite` command and the `results.jsonl` that it writes.
"""
