"""The runtime protocol on llama-cpp-python."""

from __future__ import annotations

import inspect
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ...errors import ModelError, OptionError
from ...extras import requiring
from ...masks import Scores
from ...profiles.templates import Segment
from ..protocol import Draft, Prompt, Sampling
from ..tokenizing import encode, shared_length, with_one_bos

with requiring("llamacpp"):
    import llama_cpp

    from ...loading.llama_logs import SILENT, collecting_errors, logging_to
    from .memory import Goal, Memory
    from .slots import Cell, ImageCell
    from .vision import MEDIA_MARKER, Projector, Tile
    from .vocabulary import template_of, vocabulary_of

if TYPE_CHECKING:
    from PIL.Image import Image

    from ...vocabulary import Vocabulary

DEFAULT_CONTEXT = 8192
IMAGE_ID = -1
"""The id that stands in a history for each position of an image."""

_PARALLEL = 8
_MOST_PARALLEL = 64
# Where an image's tokens all attend to each other, one micro-batch must hold them: Gemma 4's 1,120.
_IMAGE_BATCH = 1152
_MOST_THREADS = 512  # ggml's own limit. Far past it, the process aborts.
_SAMPLING_KEYS = {"temp": "temperature", "top_k": "top_k", "top_p": "top_p", "min_p": "min_p"}
_UNUSED_OPTIONS = {
    "chat_format": "give template= for another chat template",
    "chat_handler": "give projector= for images, or template= for another chat template",
    "tokenizer": "it tokenizes with the file's own",
    "vocab_only": "it needs the weights",
}


class LlamaRuntime:
    """A GGUF model. `options` go to `llama_cpp.Llama`."""

    def __init__(self, path: Path, *, projector: Path | None, context: int | None, **options: Any):
        for file in filter(None, (path, projector)):
            _check_is_gguf(file)
        # `Llama` would keep every row of scores for a draft model, and we need only a batch's.
        self._drafter = options.pop("draft_model", None)
        if not (self._drafter is None or callable(self._drafter)):
            raise OptionError(
                "for a GGUF model, draft_model is an object of llama_cpp.llama_speculative, "
                "such as LlamaPromptLookupDecoding()"
            )
        context = context or options.pop("n_ctx", None)
        parallel = options.pop("parallel", _PARALLEL)
        if type(parallel) is not int or not 0 < parallel <= _MOST_PARALLEL:
            raise OptionError(f"parallel must be from 1 to {_MOST_PARALLEL}, not {parallel!r}")
        if projector is not None:
            options = dict.fromkeys(("n_batch", "n_ubatch"), _IMAGE_BATCH) | options
        # llama.cpp aborts if a batch cannot hold a token of each sequence.
        self.parallel: int = min(parallel, options.get("n_batch") or parallel, context or parallel)
        self._llm = llm = _load(
            path, self.parallel, {**options, "n_ctx": context or DEFAULT_CONTEXT}
        )
        self.context: int = context or min(
            DEFAULT_CONTEXT, llama_cpp.llama_model_n_ctx_train(llm.model) or DEFAULT_CONTEXT
        )
        self.vocabulary: Vocabulary = vocabulary_of(llm)
        self.template = template_of(llm)
        self.bos_token = self.vocabulary.decode([llm.token_bos()]).decode(errors="replace")
        self.eos_token = self.vocabulary.decode([llm.token_eos()]).decode(errors="replace")
        self.published_sampling = _published_sampling(llm.metadata)
        self._vocab = llama_cpp.llama_model_get_vocab(llm.model)
        self._bos_id = llm.token_bos() if llama_cpp.llama_vocab_get_add_bos(self._vocab) else None
        self._memory = Memory(llm)
        self._projector = None if projector is None else Projector(projector, llm)
        # No message can spell this, and so claim an image.
        self._image_marker = f"<image-{uuid.uuid4().hex}>"

    @property
    def image_part(self) -> Mapping[str, Any] | None:
        return None if self._projector is None else {"type": "text", "text": self._image_marker}

    def tokenize(self, text: str) -> list[int]:
        # Not `Llama.tokenize`, which allocates a whole context's worth of ids at each call.
        data = text.encode()
        ids = (llama_cpp.llama_token * (len(data) + 1))()
        while (
            count := llama_cpp.llama_tokenize(
                self._vocab, data, len(data), ids, len(ids), False, True
            )
        ) < 0:
            ids = (llama_cpp.llama_token * -count)()
        return list(ids[:count])

    def start(self, prompt: Prompt, sampling: Sampling) -> LlamaSession:
        first, *others = (encode(self, text) for text in self._around_images(prompt))
        cells: list[Cell] = list(with_one_bos(first, self._bos_id))
        for image, ids in zip(prompt.images, others, strict=True):
            cells += self._image_cells(image)
            cells += ids
        if not cells or isinstance(cells[-1], ImageCell):
            raise OptionError("the prompt must end with some text")
        return LlamaSession(self._memory, cells, sampling)

    def evaluate(
        self, queries: Sequence[tuple[Any, Sequence[int]]], draft: Draft = list
    ) -> list[bool]:
        goals = [
            session.goal(history, partial(self._draft, history, list if at else draft))
            for at, (session, history) in enumerate(queries)
        ]
        self._memory.evaluate(goals)
        return [self._memory.scores(goal) is not None for goal in goals]

    def close(self) -> None:
        if self._projector is not None:
            self._projector.close()
        self._llm.close()

    def _around_images(self, prompt: Prompt) -> list[list[Segment]]:
        if not prompt.images:
            return [list(prompt.segments)]
        # The caller of a raw prompt places images with llama.cpp's own marker.
        marker = self._image_marker if self._image_marker in prompt.text else MEDIA_MARKER
        texts: list[list[Segment]] = [[]]
        for segment in prompt.segments:
            first, *others = segment.text.split(marker)
            texts[-1].append(Segment(first, segment.literal))
            texts += [[Segment(text, segment.literal)] for text in others]
        if len(texts) - 1 != len(prompt.images):
            raise OptionError(
                f"the prompt has places for {len(texts) - 1} images, not {len(prompt.images)}; "
                f"a raw prompt needs one {MEDIA_MARKER} for each"
            )
        return texts

    def _image_cells(self, image: Image) -> Iterator[Cell]:
        if self._projector is None:
            raise ModelError("images need a projector")
        for piece in self._projector.split(image):
            if isinstance(piece, Tile):
                cell = ImageCell(piece.image_hash, piece.index, piece, self._projector)
                yield from [cell] * piece.size
            else:
                yield piece

    def _draft(self, history: Sequence[int], own: Draft) -> list[int]:
        draft = list(own()) if self._memory.gains_from_short_batches else []
        if self._drafter is not None and not draft:
            draft = self._drafter(np.array(history, dtype=np.intc)).tolist()
        if IMAGE_ID in draft:
            del draft[draft.index(IMAGE_ID) :]
        return draft[: self.context - len(history)]


class LlamaSession:
    """One request to a `LlamaRuntime`."""

    def __init__(self, memory: Memory, prompt: list[Cell], sampling: Sampling):
        self.prompt_ids = [IMAGE_ID if isinstance(cell, ImageCell) else cell for cell in prompt]
        self._memory = memory
        self._prompt = prompt
        self._processors = sampling.logits_processors

    def goal(self, history: Sequence[int], draft: Draft = list) -> Goal:
        """Return the goal of scoring `history`, with the prompt's images in their places."""
        history = list(history)
        shared = shared_length(self.prompt_ids, history)
        return Goal(self, [*self._prompt[:shared], *history[shared:]], len(self._prompt), draft)

    def scores(self, history: Sequence[int]) -> Scores:
        goal = self.goal(history)
        while (scores := self._memory.scores(goal)) is None:
            self._memory.evaluate([goal])
        scores = scores.copy()  # Callers edit the row, and may ask for the same history again.
        for processor in self._processors:
            edited = processor(np.array(history, dtype=np.intc), scores)
            if np.shape(edited) != scores.shape:
                raise OptionError("a logits processor must return the scores, in the same shape")
            scores[:] = edited
        return scores


class _Llama(llama_cpp.Llama):  # type: ignore[misc]
    """A `Llama` with two settings that it has no keyword for, set while it builds its own."""

    def __init__(self, path: str, sequences: int, **options: Any):
        self._sequences = sequences
        self._chooses_attention = options.get("flash_attn") is None
        super().__init__(path, **options)

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if settings := vars(self).get("context_params"):
            settings.n_seq_max, settings.kv_unified = self._sequences, True
            if self._chooses_attention:
                settings.flash_attn_type = llama_cpp.LLAMA_FLASH_ATTN_TYPE_AUTO


def _published_sampling(metadata: Mapping[str, str]) -> dict[str, float]:
    settings = {}
    for key, name in _SAMPLING_KEYS.items():
        with suppress(KeyError, ValueError):
            value = float(metadata[f"general.sampling.{key}"])
            settings[name] = max(int(value), 0) if name == "top_k" else value
    return settings


def _check_is_gguf(path: Path) -> None:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as cause:
        raise ModelError(f"cannot read {path}: {cause.strerror}") from cause
    if magic != b"GGUF":
        raise ModelError(f"{path} is not a GGUF file")


def _load(path: Path, sequences: int, options: dict[str, Any]) -> llama_cpp.Llama:
    known = inspect.signature(llama_cpp.Llama).parameters.keys() - {"model_path", "kwargs"}
    if unknown := sorted(options.keys() - known):
        raise OptionError(f"neither load nor llama_cpp.Llama has the option {unknown[0]!r}")
    for name, remedy in _UNUSED_OPTIONS.items():
        if options.get(name):
            raise OptionError(f"load cannot use llama_cpp.Llama's option {name}; {remedy}")
    threads = options.get("n_threads") or _default_threads()
    if not isinstance(threads, Integral) or int(threads) > _MOST_THREADS:
        raise OptionError(
            f"n_threads must be a whole number up to {_MOST_THREADS}, not {threads!r}"
        )
    # These are the defaults of llama.cpp's own programs, which `Llama` departs from.
    defaults = {"n_gpu_layers": -1, "n_threads_batch": threads, "verbose": False}
    options = defaults | options | {"n_threads": threads}
    with suppress(Exception), nullcontext() if options["verbose"] else logging_to(SILENT):
        return _Llama(str(path), sequences, **options)
    # Only the log says why it failed, so try again and listen.
    with collecting_errors() as errors:
        try:
            return _Llama(str(path), sequences, **options)
        except Exception as cause:
            reason = errors[0].split(": ", 1)[-1] if errors else cause
            raise ModelError(f"cannot load {path}: {reason}") from cause


def _default_threads() -> int:
    """Count the physical cores that this process may use, taking each to be two logical ones."""
    affinity = getattr(os, "sched_getaffinity", None)
    return max((len(affinity(0)) if affinity else os.cpu_count() or 1) // 2, 1)
