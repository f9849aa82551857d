"""The runtime protocol on MLX. mlx-lm runs text models, and mlx-vlm runs vision models."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import ModelError, OptionError
from ...extras import requiring
from ...masks import Scores
from ...options import check_flags

with requiring("mlx"):
    import mlx.core as mx
    from mlx_lm.utils import maybe_set_recommended_wired_limit

from ...loading.sources import locate
from ..caches import CachePool
from ..folders import UNSTATED_CONTEXT, published_sampling
from ..huggingface import HuggingFaceTokenizer, template_of, text_tokenizer
from ..protocol import Draft, Prompt, Sampling, Session
from ..tokenizing import encode, with_one_bos
from .context import Context
from .loading import Loaded, load_folder
from .sampling import checked, scores_of

_OPTIONS = "adapter_path, draft_model, num_draft_tokens, split_images and trust_remote_code"


class MlxRuntime(HuggingFaceTokenizer):
    """A loaded MLX folder. Its options are described in docs/mlx.md."""

    parallel = 8

    def __init__(
        self,
        folder: Path,
        *,
        context: int | None = None,
        adapter_path: str | os.PathLike[str] | None = None,
        draft_model: str | os.PathLike[str] | None = None,
        num_draft_tokens: int = 2,
        split_images: bool | None = None,
        trust_remote_code: bool = False,
        **unknown: Any,
    ):
        unknown.pop("n_threads", None)  # MLX has no such setting, but callers need not know.
        if unknown:
            raise OptionError(f"an MLX model has no option {min(unknown)!r}; it has {_OPTIONS}")
        if type(num_draft_tokens) is not int or num_draft_tokens < 1:
            raise OptionError(f"num_draft_tokens must be at least 1, not {num_draft_tokens!r}")
        check_flags(trust_remote_code=trust_remote_code)
        for name, path in (("adapter_path", adapter_path), ("draft_model", draft_model)):
            if not isinstance(path, str | os.PathLike | None):
                raise OptionError(f"{name} must be a path or a name, not a {type(path).__name__}")
        adapter = None if adapter_path is None else os.fspath(adapter_path)
        loaded = load_folder(folder, adapter_path=adapter, trust_remote_code=trust_remote_code)
        super().__init__(loaded.tokenizer)
        tokenizer = text_tokenizer(loaded.tokenizer)
        self.published_sampling = published_sampling(folder)
        self.template = template_of(loaded.tokenizer)
        self.bos_token: str = tokenizer.bos_token or ""
        self.eos_token: str = tokenizer.eos_token or ""
        self.context = context or loaded.context or UNSTATED_CONTEXT
        self.image_part: Mapping[str, Any] | None = {"type": "image"} if loaded.vision else None
        if split_images is not None and loaded.vision:
            _set_splitting(loaded.tokenizer.image_processor, split_images)
        self._loaded: Loaded | None = loaded
        self._draft = None
        if draft_model is not None:
            self._draft = _load_draft(draft_model, tokenizer, trust_remote_code)
        self._draft_tokens = num_draft_tokens
        self._contexts: CachePool[Any] = CachePool()
        self._draft_contexts: CachePool[Context] = CachePool()
        maybe_set_recommended_wired_limit()  # As mlx-lm's server does, or macOS pages weights out.

    def start(self, prompt: Prompt, sampling: Sampling) -> MlxSession:
        if (loaded := self._loaded) is None:
            raise ModelError("the model is closed")
        if not loaded.vision:
            ids = with_one_bos(encode(self, prompt.segments), self.bos_id)
            return MlxSession(ids, partial(self._open, loaded, None), sampling)
        from .vision import VisionInputs, prepare

        if prompt.images:
            inputs = prepare(loaded.model, loaded.tokenizer, self.vocabulary, prompt)
        else:
            inputs = VisionInputs(with_one_bos(encode(self, prompt.segments), self.bos_id))
        return MlxSession(inputs.ids, partial(self._open, loaded, inputs), sampling)

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        """Do nothing, since each session runs the model when it is asked for its scores."""
        return [True] * len(queries)

    def close(self) -> None:
        self._loaded = self._draft = None
        self._contexts.clear()
        self._draft_contexts.clear()
        mx.clear_cache()

    def _open(
        self, loaded: Loaded, inputs: Any, session: MlxSession, history: list[int]
    ) -> tuple[Context, _Drafter | None]:
        """Give `session` its caches. `inputs` is the prompt of a vision model, or None."""
        length = len(session.prompt_ids)
        if inputs is None:
            context = self._contexts.take(session, history, length, Context(loaded.model))
        else:
            from .vision import VisionContext

            empty = VisionContext(loaded.model)
            empty.expect(inputs)
            context = self._contexts.take(session, history, length, empty)
            context.expect(inputs)
        if self._draft is None:
            return context, None
        draft = self._draft_contexts.take(session, history, length, Context(self._draft))
        return context, _Drafter(draft, self._draft_tokens, self.context, len(self.vocabulary))


class _Drafter:
    """A small model that guesses the next tokens. No guess is sampled, so no reply changes."""

    def __init__(self, context: Context, count: int, limit: int, width: int):
        self._context, self._count, self._limit, self._width = context, count, limit, width

    def extend(self, history: list[int], target: Context) -> list[int]:
        length = min(len(history) + self._count, self._limit)
        if not (target.can_rewind_at(length) and self._context.can_rewind_at(length)):
            return history
        guess = list(history)
        while len(guess) < length:
            guess.append(mx.argmax(self._context.score(guess)[0, 0, : self._width]).item())
        return guess


class MlxSession:
    """One request to an `MlxRuntime`.

    It takes a cache only when it is first asked for scores. By then the requests ahead of it have
    evaluated their prompts, so it can start from one of theirs.
    """

    def __init__(
        self,
        prompt_ids: list[int],
        open_caches: Callable[[MlxSession, list[int]], tuple[Context, _Drafter | None]],
        sampling: Sampling,
    ):
        self.prompt_ids = prompt_ids
        self._open_caches = open_caches
        self._caches: tuple[Context, _Drafter | None] | None = None
        self._processors = list(map(checked, sampling.logits_processors))
        self._scored: list[int] = []
        self._rows: mx.array = None
        """The logits after each of the last few tokens of `_scored`, of which some are guesses."""

    def scores(self, history: Sequence[int]) -> Scores:
        history = list(history)
        context, drafter = self._caches = self._caches or self._open_caches(self, history)
        is_prefix = self._scored[: len(history)] == history
        if not (is_prefix and len(self._scored) - len(history) < self._rows.shape[1]):
            scored = drafter.extend(history, context) if drafter and self._scored else history
            self._rows = context.score(scored, len(scored) - len(history) + 1)
            self._scored = scored
        logits = self._rows[:, len(history) - len(self._scored) - 1]
        for processor in self._processors:
            logits = processor(mx.array(np.array(history, dtype=np.int32)), logits)
        return scores_of(logits)


def _set_splitting(image_processor: Any, split: bool) -> None:
    if hasattr(image_processor, "do_image_splitting"):
        image_processor.do_image_splitting = split
    else:
        warnings.warn("split_images does nothing: this model has no such setting", stacklevel=2)


def _load_draft(source: str | os.PathLike[str], tokenizer: Any, trust_remote_code: bool) -> Any:
    folder = locate(source).path
    if not folder.is_dir():
        raise ModelError(f"the draft model {source} must be an MLX model too")
    draft = load_folder(folder, adapter_path=None, trust_remote_code=trust_remote_code)
    if draft.vision:
        raise ModelError(f"the draft model {source} is a vision model; use a text model")
    if draft.tokenizer.vocab_size != tokenizer.vocab_size or len(draft.tokenizer) < len(tokenizer):
        raise ModelError(f"the draft model {source} has another tokenizer than the model")
    return draft.model
