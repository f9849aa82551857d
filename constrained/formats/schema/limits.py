"""The limits on a schema, which docs/schemas.md states."""

MAX_CHARACTERS = 4_000_000
"""The most characters of a schema, written as compact JSON."""

MAX_NESTING = 100
"""The most levels of subschemas within one another."""

MAX_CHAIN = 50
"""The most references that may lead on to one another for the same value."""

MAX_DEPTH = 250
"""The most different subschemas along one path into an answer."""

MAX_MINIMUM = 100_000
"""The highest minLength, minItems, minProperties and minContains."""

MAX_UNIQUE_ITEMS = 500
"""The highest minItems beside uniqueItems. That many different items are listed in advance."""

MAX_PROPERTIES = 2_000
"""The most properties of one object."""

MAX_KEY_PATTERNS = 64
"""The most key patterns of one object, and the most kinds of key that they make by overlapping."""

MAX_UNIONS = 30_000
"""The most different subschemas, once they are combined."""

MAX_ALTERNATIVES = 256
"""The most cases that a rewrite may make of one value. Past it, the keyword is only validated."""

MAX_STEPS = 150_000
"""The most steps of rewriting.

Past it, keywords are only validated. Past twice it, the schema is refused.
"""

UNBOUNDED = 2**31
"""A maximum length or count this large is past any context, and so is no bound."""
