"""The limits that docs/schemas.md states."""

MAX_CHARACTERS = 4_000_000
"""Of a schema written as JSON."""

MAX_NESTING = 100
"""Of subschemas within one another."""

MAX_CHAIN = 50
"""Of references that lead on to one another for the same value."""

MAX_DEPTH = 250
"""Of different schemas along one path into an answer."""

MAX_MINIMUM = 100_000
"""Of minLength, minItems, minProperties and minContains."""

MAX_UNIQUE_ITEMS = 500
"""Of minItems beside uniqueItems. The search for an ending tries each against all before it."""

MAX_PROPERTIES = 2_000
"""Of one object."""

MAX_KEY_PATTERNS = 64
"""Of one object, and of the kinds of key that they make by overlapping."""

MAX_UNIONS = 30_000
"""Different subschemas, once they are combined."""

MAX_ALTERNATIVES = 256
"""That a rewrite may make of one value. Past it, the keyword is left to the final validation."""

MAX_STEPS = 150_000
"""Of work in rewriting. Past it, keywords are left to the validation; past twice it, refused."""

UNBOUNDED = 2**31
"""A maximum length or count this large is past any context, and so is no bound."""
