"""What `Model.extract` and `Model.classify` know about their tasks, apart from any runtime.

A task takes a format or labels, an instruction and labelled examples. It gives the messages for
each text, and weighs the model's answer against the examples. Read `extraction.py` and
`classification.py` first. A text that is longer than the context is cut up by `parts.py`, and
`merging.py` makes one reply of the replies about its parts.
"""
