"""How people write numbers, dates and other values in a text.

`numbers_meant` and `dates_meant` take one written value, and give all that it can mean.
`Spellings` takes a whole text, and gives the place at which it holds a value. Read `finding.py`
first. The locales come from Babel and the number words from text2num, both imported on first use.
"""

from .dates import dates_meant
from .finding import Spellings
from .numbers import numbers_meant

__all__ = ["Spellings", "dates_meant", "numbers_meant"]
