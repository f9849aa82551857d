"""Deciding a value again where the mask has bent it.

A mask works a token at a time. A model that means `1.249.50` is stopped at the second point, and
goes on from `1.249` to a valid and wrong number. This package takes the steps of a generation,
and gives a cursor on which such a value has been replaced by a whole legal one.

- `watching.py` notices bends, and says how much of the text a stream may send. Read it first.
- `review.py` goes back to a bent value, and chooses its replacement.
- `meanings.py` reads what the model meant, and lists the legal ways to write that.
- `branches.py` asks the model about texts other than the one that it wrote.
"""

from .branches import Inquiry
from .watching import Reconsiderer

__all__ = ["Inquiry", "Reconsiderer"]
