"""A drop-in logits processor for Hugging Face Transformers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from typing_extensions import Unpack

from .errors import OptionError
from .extras import requiring
from .options import Options
from .processor import Processor
from .profiles import Profile
from .profiles.detection import detect
from .runtimes.huggingface import template_of, text_tokenizer, vocabulary_of

with requiring("transformers"):
    from transformers import GenerationConfig

    from .runtimes.transformers.processor import TransformersProcessor

__all__ = ["TransformersProcessor", "logits_processor", "vocabulary_of"]


def logits_processor(
    tokenizer: Any,
    format: Any,
    *,
    profile: str | Path | Profile | None = None,
    prompt: str | None = None,
    eos_token_id: int | Sequence[int] | None = None,
    **options: Unpack[Options],
) -> TransformersProcessor:
    """Make a processor to pass as `logits_processor=[...]` to a model's `generate`.

    Args:
        tokenizer: The model's tokenizer, from `AutoTokenizer`.
        format: What the answer must match, such as a Pydantic model or a JSON Schema.
        profile: How the model marks its thought. By default it is detected from the chat template.
        prompt: The text that tells whether a thought is already open. By default it is the end of
            each row's own prompt.
        eos_token_id: The tokens that end a reply, besides the tokenizer's own. By default they are
            those of the `generation_config.json` that was saved beside the tokenizer.
        **options: The options of every entry point. Set `max_tokens` to the call's
            `max_new_tokens`, so that the answer ends in time.

    Returns:
        The processor. After the call, its `replies(output)` gives the `Reply` of each row.

    Raises:
        OptionError: An option is unknown, or has a value that cannot work.
        FormatError: The format cannot be compiled.

    Examples:
        >>> processor = logits_processor(tokenizer, Person, max_tokens=64)
        >>> output = model.generate(**inputs, logits_processor=[processor], max_new_tokens=64)
        >>> processor.replies(output)[0].parsed
        Person(name='Ada', age=36)
    """
    vocabulary = vocabulary_of(tokenizer, _end_ids(text_tokenizer(tokenizer), eos_token_id))
    if profile is None:
        profile = detect(template_of(tokenizer), vocabulary).profile
    blank = Processor(vocabulary, format, profile=profile, prompt=prompt, **options)
    return TransformersProcessor(blank, vocabulary, text_tokenizer(tokenizer).pad_token_id)


def _end_ids(tokenizer: Any, given: object) -> Sequence[int]:
    """Return the ids that `generate` stops at. A tokenizer knows only one of them."""
    if given is None:
        try:
            config = GenerationConfig.from_pretrained(tokenizer.name_or_path, local_files_only=True)
        except (OSError, ValueError):
            return []
        given = [] if config.eos_token_id is None else config.eos_token_id
    ids: Sequence[Any] = given if isinstance(given, Sequence) else [given]
    if not all(type(token) is int for token in ids):
        raise OptionError(f"eos_token_id must be a token id or a list of them, not {given!r}")
    return ids
