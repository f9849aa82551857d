"""A drop-in logits processor for Hugging Face Transformers."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from .extras import requiring
from .options import Options
from .processor import Processor
from .profiles import Profile
from .profiles.detection import detect
from .runtimes.huggingface import template_of, text_tokenizer, vocabulary_of

with requiring("transformers"):
    from .runtimes.transformers.processor import TransformersProcessor

__all__ = ["TransformersProcessor", "logits_processor", "vocabulary_of"]


def logits_processor(
    tokenizer: Any,
    format: Any,
    *,
    profile: str | Path | Profile | None = None,
    prompt: str | None = None,
    **options: Unpack[Options],
) -> TransformersProcessor:
    """A processor for `logits_processor=[...]` in a model's `generate`.

    Give it `max_tokens` equal to `max_new_tokens`, and read `replies(output)` afterwards. With
    no `profile`, one is detected from the chat template.
    """
    vocabulary = vocabulary_of(tokenizer)
    if profile is None:
        profile = detect(template_of(tokenizer), vocabulary).profile
    blank = Processor(vocabulary, format, profile=profile, prompt=prompt, **options)
    return TransformersProcessor(blank, vocabulary, text_tokenizer(tokenizer).pad_token_id)
