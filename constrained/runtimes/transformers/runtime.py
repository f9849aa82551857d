"""The runtime protocol on Transformers, for text models."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...errors import ModelError, OptionError
from ...extras import requiring
from ...masks import Scores
from ...options import check_names
from ..folders import UNSTATED_CONTEXT, published_sampling, trained_context
from ..huggingface import HuggingFaceTokenizer, template_of
from ..protocol import Draft, Prompt, Sampling, Session
from ..tokenizing import encode, shared_length, with_one_bos

with requiring("transformers"):
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

_OPTIONS = ("device", "dtype", "attn_implementation", "trust_remote_code", "n_threads")
_CHUNK = 512


@dataclass
class _Past:
    """A model's cache, and the ids that it holds."""

    ids: list[int] = field(default_factory=list)
    cache: Any = None

    def keep(self, length: int) -> None:
        """Go back to the first `length` ids or, where the cache cannot, to none."""
        if length < len(self.ids):
            layers = getattr(self.cache, "layers", [None])
            if length and all(type(layer).__name__ == "DynamicLayer" for layer in layers):
                self.cache.crop(length - len(self.ids))
                del self.ids[length:]
            else:
                self.ids, self.cache = [], None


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
        self._last: tuple[weakref.ref[TransformersSession], _Past] | None = None

    def start(self, prompt: Prompt, sampling: Sampling) -> TransformersSession:
        # A request inherits the last one's cache, unless that one may still be resumed.
        past = self._last[1] if self._last and self._last[0]() is None else _Past()
        ids = with_one_bos(encode(self, prompt.segments), self.bos_id)
        session = TransformersSession(self._model, ids, past, sampling)
        self._last = weakref.ref(session), past
        return session

    def evaluate(
        self, queries: Sequence[tuple[Session, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        """Each session has a cache of its own, and runs the model when it is asked for scores."""
        return [True] * len(queries)

    def close(self) -> None:
        self._model = self._last = None


class TransformersSession:
    def __init__(self, model: Any, prompt_ids: list[int], past: _Past, sampling: Sampling):
        self.prompt_ids = prompt_ids
        self._model = model
        self._past = past
        self._processors = sampling.logits_processors

    def scores(self, history: Sequence[int]) -> Scores:
        past, ids = self._past, list(history)
        past.keep(min(shared_length(past.ids, ids), len(ids) - 1))
        tokens = torch.tensor([ids], device=self._model.device)
        # Off the record until it is whole, as an interrupted pass leaves the layers uneven.
        start, cache, past.ids, past.cache = len(past.ids), past.cache, [], None
        with torch.no_grad():
            for chunk in tokens[:, start:].split(_CHUNK, dim=1):
                output = self._model(chunk, cache=cache, use_cache=True, logits_to_keep=1)
                cache = output.past_key_values
        past.ids, past.cache = ids, cache
        logits = output.logits[:, -1].float()
        for processor in self._processors:
            edited = processor(tokens, logits)
            if not isinstance(edited, torch.Tensor) or edited.shape != logits.shape:
                raise OptionError("a logits processor must return the scores, in the same shape")
            logits = edited
        row: Scores = logits[0].float().cpu().numpy()
        return row


def _best_device() -> str:
    if torch.cuda.is_available():
        return "cuda"
    return "mps" if torch.backends.mps.is_available() else "cpu"
