"""Hugging Face Transformers: a runtime for `Model`, and a processor for `generate`."""
