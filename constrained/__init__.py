"""Valid structured output from local reasoning models."""

from .errors import (
    BudgetError,
    ConstrainedError,
    FormatError,
    GenerationError,
    InvalidReplyError,
    MissingExtraError,
    ModelError,
    OptionError,
    ProfileError,
    SchemaError,
    SchemaWarning,
    TemplateError,
)
from .formats.describing import describe
from .formats.quotes.annotation import Quote
from .formats.types import Choice, Grammar, Regex
from .model import Model, load
from .processor import Processor
from .profiles import FAMILIES, Profile
from .reply import Event, Reply, TokenLogprob, ToolCall, ToolCallDelta, Usage
from .transcripts import Split, has_thinking, repair, repair_file, split
from .vocabulary import Vocabulary

__all__ = [
    "FAMILIES",
    "BudgetError",
    "Choice",
    "ConstrainedError",
    "Event",
    "FormatError",
    "GenerationError",
    "Grammar",
    "InvalidReplyError",
    "MissingExtraError",
    "Model",
    "ModelError",
    "OptionError",
    "Processor",
    "Profile",
    "ProfileError",
    "Quote",
    "Regex",
    "Reply",
    "SchemaError",
    "SchemaWarning",
    "Split",
    "TemplateError",
    "TokenLogprob",
    "ToolCall",
    "ToolCallDelta",
    "Usage",
    "Vocabulary",
    "describe",
    "has_thinking",
    "load",
    "repair",
    "repair_file",
    "split",
]
