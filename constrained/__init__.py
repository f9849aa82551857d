"""Valid structured output from local reasoning models."""

from .vocabulary import Vocabulary

__all__ = ["Vocabulary"]
