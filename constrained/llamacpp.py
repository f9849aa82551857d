"""A drop-in logits processor for llama-cpp-python."""

from .runtimes.llama_vocabulary import vocabulary_of

__all__ = ["vocabulary_of"]
