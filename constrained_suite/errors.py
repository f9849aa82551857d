"""What the suite raises on purpose."""

from constrained import ConstrainedError


class SuiteError(ConstrainedError):
    """The run cannot start, or cannot go on."""
