"""Wrappers of mlx-lm's `generate` and `stream_generate`, and a processor for it and mlx-vlm."""

from __future__ import annotations

import inspect
from collections.abc import Generator, Sequence
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from .errors import OptionError
from .extras import requiring
from .options import OPTION_NAMES, Options, check_names
from .processor import Processor
from .profiles import Profile, resolve
from .profiles.detection import detect
from .reply import Event, Reply
from .runtimes.protocol import Mode, Sampling, is_two_pass
from .runtimes.tokenizing import check_unicode

with requiring("mlx"):
    import mlx.core as mx
    import mlx_lm
    from mlx_lm.generate import generate_step, speculative_generate_step

from .runtimes.folders import trained_context
from .runtimes.huggingface import HuggingFaceTokenizer, template_of, text_tokenizer, vocabulary_of
from .runtimes.mlx.processor import LogitsProcessor
from .runtimes.mlx.sampling import checked, make_sampler
from .runtimes.mlx.stream import MlxStream

__all__ = ["LogitsProcessor", "generate", "logits_processor", "stream_generate", "vocabulary_of"]

_HOST_OPTIONS = {
    *inspect.signature(generate_step).parameters,
    *inspect.signature(speculative_generate_step).parameters,
} - {"max_tokens", "logits_processors"}
_SAMPLER_OPTIONS = ("temperature", "top_k", "top_p", "min_p", "seed")
_KEYWORDS = {*OPTION_NAMES, *_HOST_OPTIONS, *_SAMPLER_OPTIONS, "logits_processors"}
# mlx-lm's own -1 for "no limit" turns drafting off.
_UNLIMITED = 2**31


def logits_processor(
    tokenizer: Any,
    format: Any,
    *,
    prompt: str | Sequence[int] | mx.array | None = None,
    profile: str | Path | Profile | None = None,
    **options: Unpack[Options],
) -> LogitsProcessor:
    """Make a processor to put last in the `logits_processors` of mlx-lm or mlx-vlm.

    Args:
        tokenizer: The tokenizer of mlx-lm, or the processor of mlx-vlm.
        format: What the answer must match, such as a Pydantic model or a JSON Schema.
        prompt: The rendered prompt, as text or ids. Give it with a draft model or a prompt cache,
            since the host then shows a processor only the end of the prompt.
        profile: How the model marks its thought. By default it is detected from the chat template.
        **options: The options of every entry point. Set `max_tokens` to the call's, so that the
            answer ends in time.

    Returns:
        The processor. After a call, its `reply()` gives the result.

    Raises:
        OptionError: An option is unknown, or has a value that cannot work.
        FormatError: The format cannot be compiled.
        BudgetError: No valid answer fits `max_tokens`.

    Examples:
        >>> processor = logits_processor(tokenizer, Person, prompt=prompt, max_tokens=64)
        >>> mlx_lm.generate(model, tokenizer, prompt, logits_processors=[processor], max_tokens=64)
        >>> processor.reply().parsed
        Person(name='Ada', age=36)
    """
    ids = [] if prompt is None else _prompt_ids(tokenizer, prompt)
    profile = _detected(tokenizer) if profile is None else resolve(profile)
    text = None if prompt is None else _prompt_text(tokenizer, prompt, ids)
    vocabulary = vocabulary_of(tokenizer)
    return LogitsProcessor(
        Processor(vocabulary, format, profile=profile, prompt=text, **options),
        vocabulary,
        prompt_tokens=len(ids),
        needs_prompt=prompt is None and bool(profile.closings),
    )


def generate(
    model: Any,
    tokenizer: Any,
    prompt: str | Sequence[int] | mx.array,
    format: Any = None,
    *,
    verbose: bool = False,
    **options: Any,
) -> Reply:
    """Run `mlx_lm.generate` so that its answer is valid for `format`, or the reply says why not.

    Args:
        model: The model from `mlx_lm.load`.
        tokenizer: The tokenizer from `mlx_lm.load`.
        prompt: The rendered prompt, as text or ids.
        format: What the answer must match. With None, the reply is only split at its markers.
        verbose: Whether to print the text as it comes.
        **options: The keywords of `stream_generate`.

    Returns:
        The reply.

    Raises:
        ConstrainedError: The request cannot work, for a reason that `stream_generate` lists.

    Examples:
        >>> generate(model, tokenizer, prompt, Choice(["Paris", "Rome"])).parsed
        'Paris'
    """
    for event in stream_generate(model, tokenizer, prompt, format, **options):
        if verbose:
            print(event.text, end="\n" if event.reply else "", flush=True)
    assert event.reply is not None
    return event.reply


def stream_generate(
    model: Any,
    tokenizer: Any,
    prompt: str | Sequence[int] | mx.array,
    format: Any = None,
    *,
    mode: Mode = "single-pass",
    profile: str | Path | Profile | None = None,
    max_tokens: int | None = None,
    **options: Any,
) -> Generator[Event, None, None]:
    """Run `mlx_lm.stream_generate` under `format`, and give its text as events.

    Args:
        model: The model from `mlx_lm.load`.
        tokenizer: The tokenizer from `mlx_lm.load`.
        prompt: The rendered prompt, as text or ids.
        format: What the answer must match. With None, the reply is only split at its markers.
        mode: With "two-pass", we write the markers between the thought and the answer.
        profile: How the model marks its thought. By default it is detected from the chat template.
        max_tokens: The cap. By default it is what the prompt leaves of the model's context.
        **options: The options of every entry point, the sampling options, and those of
            `mlx_lm.stream_generate`, such as `draft_model` and `prompt_cache`.

    Returns:
        A generator of "reasoning" and "content" events. Its last event is "done", with the reply.

    Raises:
        OptionError: An option is unknown, or has a value that cannot work.
        FormatError: The format cannot be compiled.
        BudgetError: No valid answer fits `max_tokens`.

    Examples:
        >>> for event in stream_generate(model, tokenizer, prompt, Person):
        ...     print(event.text, end="")
        {"name": "Ada", "age": 36}
    """
    check_names(options, _KEYWORDS)
    two_pass = is_two_pass(mode)
    if text_tokenizer(tokenizer) is not tokenizer:
        raise OptionError("for mlx-vlm's models, use logits_processor or constrained.load")
    host = {name: options.pop(name) for name in _HOST_OPTIONS & options.keys()}
    for name, value in (("model", model), ("draft_model", host.get("draft_model") or model)):
        if not callable(value):
            raise OptionError(
                f"{name} must be a model from mlx_lm.load, not {type(value).__name__}"
            )
    given = [name for name in _SAMPLER_OPTIONS if options.get(name) is not None]
    sampling = Sampling.take(options)
    if host.get("sampler") is None:
        host["sampler"] = make_sampler(sampling)
    elif given:
        raise OptionError(f"{given[0]} would do nothing beside a sampler; give one or the other")
    ids, vocabulary = _prompt_ids(tokenizer, prompt), vocabulary_of(tokenizer)
    # MLX does not check an index, so such an id reads stray memory or ends the process.
    if stray := [token for token in ids if not 0 <= token < len(vocabulary)]:
        raise OptionError(f"the prompt has the id {stray[0]}, which is not this tokenizer's")
    if max_tokens in (None, -1):
        max_tokens = _room(model, len(ids))
    processor = Processor(
        vocabulary,
        format,
        profile=_detected(tokenizer) if profile is None else profile,
        prompt=_prompt_text(tokenizer, prompt, ids),
        max_tokens=max_tokens,
        **options,
    )
    stream = MlxStream(HuggingFaceTokenizer(tokenizer), processor, two_pass=two_pass)
    responses = mlx_lm.stream_generate(
        model,
        tokenizer,
        ids,
        max_tokens=max_tokens or _UNLIMITED,
        logits_processors=[*map(checked, sampling.logits_processors), stream],
        **host,
    )
    return stream.events(responses, len(ids))


def _detected(tokenizer: Any) -> Profile:
    return detect(template_of(tokenizer), vocabulary_of(tokenizer)).profile


def _prompt_ids(tokenizer: Any, prompt: object) -> list[int]:
    if isinstance(prompt, str):
        check_unicode(prompt)
        tokenizer = text_tokenizer(tokenizer)
        has_bos = bool(tokenizer.bos_token) and prompt.startswith(tokenizer.bos_token)
        prompt = tokenizer.encode(prompt, add_special_tokens=not has_bos)
    elif isinstance(prompt, mx.array | np.ndarray):
        prompt = prompt.tolist()
    if not isinstance(prompt, list | tuple) or not all(isinstance(x, Integral) for x in prompt):
        raise OptionError(
            "prompt must be text or token ids; render messages with "
            "tokenizer.apply_chat_template(messages, add_generation_prompt=True)"
        )
    if not prompt:
        raise OptionError("the prompt is empty")
    return list(map(int, prompt))


def _prompt_text(tokenizer: Any, prompt: object, ids: list[int]) -> str:
    if isinstance(prompt, str):
        return prompt
    return vocabulary_of(tokenizer).decode(ids).decode(errors="replace")


def _room(model: Any, prompt_tokens: int) -> int | None:
    """Return what the prompt leaves of the trained context, or None if it leaves nothing."""
    context = trained_context(getattr(getattr(model, "args", None), "__dict__", {}))
    return context - prompt_tokens if context and context > prompt_tokens else None
