"""The error about a file that was handed to `extract` or `eval`."""

from ..errors import OptionError


class InputError(OptionError):
    """A document or a table cannot be read. The message names the file and the cause."""
