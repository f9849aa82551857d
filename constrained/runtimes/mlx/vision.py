"""Prompts with images, prepared and prefilled by mlx-vlm."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import mlx.core as mx
from mlx_vlm.generate import generate_step
from mlx_vlm.models.cache import make_prompt_cache
from mlx_vlm.utils import prepare_inputs, should_add_special_tokens

from ...errors import ModelError
from ...vocabulary import Vocabulary
from ..protocol import Prompt
from ..tokenizing import shared_length
from .context import Context


@dataclass(frozen=True)
class VisionInputs:
    """The ids of a prompt, and the tensors that the model needs for its images."""

    ids: list[int]
    tensors: dict[str, Any] = field(default_factory=dict)
    digest: bytes = b""
    """A hash of the images, which is needed because any two of one size have the same ids."""


def prepare(model: Any, processor: Any, vocabulary: Vocabulary, prompt: Prompt) -> VisionInputs:
    """Let the model's processor expand each image, while literal segments stay text."""
    # The processor takes only text. So a literal goes in as one end token for each of its ids,
    # and is put back afterwards, which leaves every other tensor aligned.
    filler = min(vocabulary.eos_ids)
    spelling = vocabulary.tokens[filler].decode()
    text, meant = "", []
    for segment in prompt.segments:
        if segment.literal:
            spelt = vocabulary.spell(segment.text.encode()) or []
            text += spelling * len(spelt)
            meant += spelt
        else:
            text += segment.text
            meant += [filler] * segment.text.count(spelling)
    try:
        tensors = prepare_inputs(
            processor,
            images=list(prompt.images),
            prompts=text,
            image_token_index=_image_id(model),
            add_special_tokens=should_add_special_tokens(model.config.model_type, processor),
        )
    except ValueError as cause:
        raise ModelError(f"mlx-vlm cannot prepare the images: {cause}") from cause
    ids = tensors.pop("input_ids")[0].tolist()
    places = [at for at, token in enumerate(ids) if token == filler]
    # Counted from the end, since a BOS that the processor adds may be the same token.
    for at, token in zip(reversed(places), reversed(meant), strict=False):
        ids[at] = token
    mx.eval(tensors)  # The batch's thread could not evaluate what this one left lazy.
    digest = hashlib.sha256()
    for image in prompt.images:
        digest.update(repr(image.size).encode() + image.tobytes())
    return VisionInputs(ids, tensors, digest.digest())


class VisionContext(Context):
    """The cache of a vision model. mlx-vlm prefills it, and then the language model runs alone."""

    def __init__(self, model: Any):
        super().__init__(model)
        self._inputs = VisionInputs([])
        self._images_end = 0
        self._positions: dict[str, mx.array] = {}
        self._prefilled: tuple[list[int], mx.array] = [], None

    def expect(self, inputs: VisionInputs) -> None:
        """Take the next request's prompt. Images that the cache already holds are kept."""
        if inputs.digest != self._inputs.digest:
            self._clear()
        self._inputs = inputs
        image_id = _image_id(self._model)
        places = [at for at, token in enumerate(inputs.ids) if token == image_id]
        self._images_end = max(places, default=len(inputs.ids) - 1) + 1 if inputs.digest else 0

    def can_start_from(self, other: VisionContext) -> bool:
        return other._inputs.digest == self._inputs.digest

    def score(self, history: Sequence[int], rows: int = 1) -> mx.array:
        # A prompt with images has no checkpoint before its end, so its scores are kept instead.
        ids, logits = self._prefilled
        return logits if rows == 1 and list(history) == ids else super().score(history, rows)

    def _extend(self, history: list[int], rows: int) -> mx.array:
        if len(self.ids) < max(self._images_end, 1):
            ids = self._inputs.ids
            if not self._inputs.digest:
                end = len(history) - rows if rows > 1 else len(history)
                stop = self._checkpoints.next_stop(0, end) if self._needs_checkpoints() else end
                ids = history[:stop]
            self._prefill(ids)
            if history == ids:
                return self._prefilled[1]
            self._keep(min(shared_length(ids, history), len(history) - rows))
            if len(self.ids) < self._images_end:
                raise ModelError("this model cannot go back into a prompt that has images")
        return super()._extend(history, rows)

    def _prefill(self, ids: list[int]) -> None:
        self._clear()
        tensors, shown = dict(self._inputs.tensors), []

        def capture(_: mx.array, logits: mx.array) -> mx.array:
            shown.append(logits)
            return logits

        steps = generate_step(
            mx.array([ids]),
            self._model,
            tensors.pop("pixel_values", None),
            tensors.pop("attention_mask", None),
            max_tokens=0,
            temperature=0,
            prompt_cache=self._cache,
            logits_processors=[capture],
            **tensors,
        )
        next(steps, None)
        self.ids += ids
        # Qwen's models keep the prompt's position offset on themselves, where the next request
        # overwrites it. mlx-vlm's own batches carry it along in this way.
        deltas = getattr(self._model.language_model, "_rope_deltas", None)
        self._positions = {} if deltas is None else {"rope_deltas": deltas}
        self._prefilled = ids, shown[0][:, None]
        states = [layer.state for layer in self._cache]
        mx.eval(self._prefilled[1], self._positions, self._model.state, states)
        self._checkpoints.plan_branch(len(ids))  # Without one, it would read the images again.
        self._save_if_due()

    def _clear(self) -> None:
        super()._clear()
        self._prefilled = [], None

    def _logits(self, ids: mx.array) -> mx.array:
        return self._model.language_model(ids, cache=self._cache, **self._positions).logits

    def _new_cache(self) -> Any:
        return make_prompt_cache(self._model.language_model)


def _image_id(model: Any) -> int | None:
    config = model.config
    return getattr(config, "image_token_index", None) or getattr(config, "image_token_id", None)
