"""Everything that this package raises or warns of on purpose."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ConstrainedError(Exception):
    """The base of every error in this package.

    Example:
        ```python
        try:
            person = model.generate(question, Person).parsed
        except constrained.ConstrainedError as error:
            print(error)
        ```
    """


class OptionError(ConstrainedError, ValueError):
    """An argument has a value that cannot work, such as `max_tokens=0` or a tool with no name."""


class ProfileError(ConstrainedError, ValueError):
    """A profile's name is not in `FAMILIES`, or its file or its markers are malformed."""


class TemplateError(ConstrainedError):
    """The model has no chat template, or the template failed to render the messages."""


class FormatError(ConstrainedError, ValueError):
    """A format cannot be read or compiled, such as a `Regex` with an open bracket."""


class _SchemaFinding(Exception):
    """The attributes and the message that `SchemaError` and `SchemaWarning` share."""

    def __init__(self, problem: str, pointer: str = "", keyword: str = "", remedy: str = ""):
        super().__init__(problem, pointer, keyword, remedy)
        self.problem = problem
        self.pointer = pointer
        self.keyword = keyword
        self.remedy = remedy

    def __str__(self) -> str:
        keyword = f" ({self.keyword})" if self.keyword else ""
        return f"schema at #{self.pointer}{keyword}: {self.problem}. {self.remedy}".rstrip()


class SchemaError(_SchemaFinding, FormatError):
    """A JSON Schema was refused.

    It is malformed, no value can meet it, or `strict=True` found a keyword that cannot be enforced.

    Attributes:
        problem: What is wrong.
        pointer: The JSON pointer of the place in the schema.
        keyword: The keyword at fault, or `""` if there is no single one.
        remedy: What to change, or `""` if nothing is known to help.

    Example:
        ```python
        try:
            model.generate(question, {"type": "integer", "minimum": 2, "maximum": 1})
        except constrained.SchemaError as error:
            print(error.pointer, error.problem)
        ```
    """


class SchemaWarning(_SchemaFinding, UserWarning):
    """The mask cannot enforce a schema's keyword, so it is checked only after generation.

    It has the attributes of `SchemaError`, which `strict=True` raises in its place.
    """


class BudgetError(ConstrainedError, ValueError):
    """No valid answer fits in `max_tokens`, or in what the prompt leaves of the context."""


class ModelError(ConstrainedError):
    """A model cannot be found, loaded or used as asked, such as a text model for an image."""


class MissingExtraError(ConstrainedError, ImportError):
    """An optional dependency is not installed. The message says how to install it.

    Args:
        package: The name of the missing package.
        extra: The extra of this project that brings it, such as `"serve"`.
    """

    def __init__(self, package: str, extra: str):
        super().__init__(package, extra)

    def __str__(self) -> str:
        package, extra = self.args
        return (
            f"{package} is not installed; add the extra constrained[{extra}]. "
            f'In a clone of the project: pip install ".[{extra}]"'
        )


class GenerationError(ConstrainedError):
    """The host did not run the processor, or sampled a token that the processor had masked."""


class InvalidReplyError(ConstrainedError, ValueError):
    """`Reply.parsed` was read on a reply that is not valid. The message is the reply's `error`."""


_collected: ContextVar[list[str] | None] = ContextVar("collected_warnings", default=None)


def warn(warning: str | Warning, stacklevel: int = 1) -> str:
    """Emit a Python warning, add its text to the request that is being prepared, and return it."""
    text, collected = str(warning), _collected.get()
    if collected is not None and text not in collected:
        collected.append(text)
    warnings.warn(warning, stacklevel=stacklevel + 1)
    return text


@contextmanager
def collect_warnings() -> Iterator[list[str]]:
    """Give the list of what `warn` is told in this block. A nested block shares the outer list."""
    outer = _collected.get()
    collected = [] if outer is None else outer
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)
