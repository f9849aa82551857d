"""Everything that this package raises or warns of on purpose."""


class ConstrainedError(Exception):
    """Base of every error in this package."""


class OptionError(ConstrainedError, ValueError):
    """An argument has a value that cannot work."""


class ProfileError(ConstrainedError, ValueError):
    """A profile is unknown or malformed."""


class TemplateError(ConstrainedError):
    """A chat template is missing, or failed to render."""


class FormatError(ConstrainedError, ValueError):
    """A format cannot be read or compiled."""


class _SchemaFinding(Exception):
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
    """A JSON Schema was refused. Has a JSON `pointer`, a `keyword` and a `remedy`."""


class SchemaWarning(_SchemaFinding, UserWarning):
    """A keyword is checked only after generation. Has the attributes of `SchemaError`."""


class BudgetError(ConstrainedError, ValueError):
    """No valid answer fits in `max_tokens`, or in what the prompt leaves of the context."""


class ModelError(ConstrainedError):
    """A model cannot be found, loaded or used as asked."""


class MissingExtraError(ConstrainedError, ImportError):
    """An optional dependency is not installed."""

    def __init__(self, package: str, extra: str):
        super().__init__(package, extra)

    def __str__(self) -> str:
        package, extra = self.args
        return (
            f"{package} is not installed; add the extra constrained[{extra}]. "
            f'In a clone of the project: pip install ".[{extra}]"'
        )


class GenerationError(ConstrainedError):
    """The host did not run the processor, or sampled a token that it had masked."""


class InvalidReplyError(ConstrainedError, ValueError):
    """`Reply.parsed` was read on a reply that is not valid."""
