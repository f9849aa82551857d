"""MLX under `Model`: text through mlx-lm, images through mlx-vlm."""

from __future__ import annotations

import os
import warnings
import weakref
from collections.abc import Mapping, Sequence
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
        self._last: tuple[weakref.ref[MlxSession], Context, Context | None] | None = None
        maybe_set_recommended_wired_limit()  # As mlx-lm's server does, or macOS pages weights out.

    def start(self, prompt: Prompt, sampling: Sampling) -> MlxSession:
        if (loaded := self._loaded) is None:
            raise ModelError("the model is closed")
        target, draft = self._contexts(loaded)
        if loaded.vision:
            ids = self._expect_images(loaded, target, prompt)
        else:
            ids = with_one_bos(encode(self, prompt.segments), self.bos_id)
        width = len(self.vocabulary)
        drafter = _Drafter(draft, self._draft_tokens, self.context, width) if draft else None
        session = MlxSession(ids, target, drafter, sampling)
        self._last = weakref.ref(session), target, draft
        return session

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        """Each session has a cache of its own, and runs the model when it is asked for scores."""
        return [True] * len(queries)

    def close(self) -> None:
        self._loaded = self._draft = self._last = None
        mx.clear_cache()

    def _contexts(self, loaded: Loaded) -> tuple[Context, Context | None]:
        # A request inherits the last one's caches, unless that one may still be resumed.
        if self._last is not None and self._last[0]() is None:
            return self._last[1:]
        draft = None if self._draft is None else Context(self._draft)
        if loaded.vision:
            from .vision import VisionContext

            return VisionContext(loaded.model), draft
        return Context(loaded.model), draft

    def _expect_images(self, loaded: Loaded, context: Any, prompt: Prompt) -> list[int]:
        from .vision import VisionInputs, prepare

        if prompt.images:
            inputs = prepare(loaded.model, loaded.tokenizer, self.vocabulary, prompt)
        else:
            inputs = VisionInputs(with_one_bos(encode(self, prompt.segments), self.bos_id))
        context.expect(inputs)
        return inputs.ids


class _Drafter:
    """Guesses the next tokens. The sampler never sees a guess, so a reply cannot depend on it."""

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
    def __init__(
        self,
        prompt_ids: list[int],
        context: Context,
        drafter: _Drafter | None,
        sampling: Sampling,
    ):
        self.prompt_ids = prompt_ids
        self._context = context
        self._drafter = drafter
        self._processors = list(map(checked, sampling.logits_processors))
        self._scored: list[int] = []  # `_rows` follow the last tokens of this.
        self._rows: mx.array = None

    def scores(self, history: Sequence[int]) -> Scores:
        history = list(history)
        if len(history) > len(self._scored) or self._scored[: len(history)] != history:
            drafter = self._drafter if self._scored else None
            self._scored = drafter.extend(history, self._context) if drafter else history
            self._rows = self._context.score(self._scored, len(self._scored) - len(history) + 1)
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
