"""The runtime protocol on Transformers, for text models."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import ModelError, OptionError
from ...extras import requiring
from ...masks import Scores
from ...options import check_names
from ..caches import CachePool
from ..folders import UNSTATED_CONTEXT, published_sampling, trained_context
from ..huggingface import HuggingFaceTokenizer, template_of
from ..protocol import Draft, Prompt, Sampling, Session
from ..tokenizing import encode, with_one_bos

with requiring("transformers"):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from .cache import TransformersCache

_OPTIONS = ("device", "dtype", "attn_implementation", "trust_remote_code", "n_threads")


class TransformersRuntime(HuggingFaceTokenizer):
    """A folder of safetensors. Its options are described in docs/transformers.md."""

    parallel = 8
    image_part = None

    def __init__(self, folder: Path, *, context: int | None = None, **options: Any):
        check_names(options, _OPTIONS)
        if threads := options.pop("n_threads", None):
            torch.set_num_threads(threads)
        device = options.pop("device", None) or _best_device()
        trust = {"trust_remote_code": options.pop("trust_remote_code", False)}
        # Most CPUs have no quick 16-bit arithmetic.
        options.setdefault("dtype", "float32" if device == "cpu" else "auto")
        try:
            tokenizer = AutoTokenizer.from_pretrained(folder, **trust)
            model = AutoModelForCausalLM.from_pretrained(folder, **trust, **options).to(device)
        except Exception as cause:  # Each architecture and file format fails in its own way.
            reason = str(cause).strip().partition("\n")[0]
            raise ModelError(f"Transformers cannot load {folder}: {reason}") from cause
        ends = model.generation_config.eos_token_id
        super().__init__(tokenizer, [ends] if isinstance(ends, int) else ends or ())
        self.template = template_of(tokenizer)
        self.bos_token: str = tokenizer.bos_token or ""
        self.eos_token: str = tokenizer.eos_token or ""
        self.context = context or trained_context(model.config.to_dict()) or UNSTATED_CONTEXT
        self.published_sampling = published_sampling(folder)
        self._model = model
        self._pool: CachePool[TransformersCache] = CachePool()

    def start(self, prompt: Prompt, sampling: Sampling) -> TransformersSession:
        ids = with_one_bos(encode(self, prompt.segments), self.bos_id)
        return TransformersSession(self._model, ids, self._pool, sampling)

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        """Do nothing, since each session runs the model when it is asked for its scores."""
        return [True] * len(queries)

    def close(self) -> None:
        self._model = None
        self._pool.clear()


class TransformersSession:
    """One request to a `TransformersRuntime`. It takes a cache when it is first asked to score."""

    def __init__(
        self,
        model: Any,
        prompt_ids: list[int],
        pool: CachePool[TransformersCache],
        sampling: Sampling,
    ):
        self.prompt_ids = prompt_ids
        self._model = model
        self._pool = pool
        self._cache: TransformersCache | None = None
        self._processors = sampling.logits_processors

    def scores(self, history: Sequence[int]) -> Scores:
        ids = list(history)
        if self._cache is None:
            empty = TransformersCache(self._model)
            self._cache = self._pool.take(self, ids, len(self.prompt_ids), empty)
        logits = self._cache.score(ids)[:, -1].float()
        for processor in self._processors:
            edited = processor(torch.tensor([ids], device=self._model.device), logits)
            if not isinstance(edited, torch.Tensor) or edited.shape != logits.shape:
                raise OptionError("a logits processor must return the scores, in the same shape")
            logits = edited
        row: Scores = logits[0].float().cpu().numpy()
        return row


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
