"""One request through mlx-lm's own loop, as events."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import closing
from typing import Any

import mlx.core as mx

from ...masks import Mask
from ...processor import Processor
from ...reply import Event
from ..huggingface import HuggingFaceTokenizer
from ..rows import pack
from ..tokenizing import continuation
from .processor import MlxRow
from .sampling import flags_of, masked


class MlxStream:
    """The logits processor of one request, and the reader of the tokens that mlx-lm accepts.

    In two-pass mode the header is forced inside the running loop. That appends it to the same
    cache with no restart, so a caller's prompt cache, draft model and processors see no seam.
    """

    def __init__(self, tokenizer: HuggingFaceTokenizer, processor: Processor, *, two_pass: bool):
        self._tokenizer = tokenizer
        self._processor = processor
        self._row = MlxRow(processor, tokenizer.vocabulary)
        self._two_pass = two_pass
        self._header: list[int] = []
        self._header_start = 0

    def __call__(self, tokens: mx.array, logits: mx.array) -> mx.array:
        mx.async_eval(logits)  # The device runs the model while the mask is worked out here.
        self._row.move(pack(tokens))
        token = self._header_token(len(tokens)) if self._two_pass else None
        if token is None:
            return self._row.constrain(logits)
        only = Mask.allowing(len(self._tokenizer.vocabulary), [token])
        return masked(logits, flags_of(only, logits.shape[-1]))

    def events(
        self, responses: Generator[Any, None, None], prompt_tokens: int
    ) -> Generator[Event, None, None]:
        """Read `mlx_lm.stream_generate`, which must have this object as its last processor."""
        accepted = b""
        with closing(responses):
            for response in responses:
                accepted += pack([response.token])
                # Going back to the middle of a verified run would undo what was decided after it.
                if response.from_draft and response.finish_reason is None:
                    continue
                self._row.move(self._row.prompt + accepted)
                if self._processor.finished:
                    break
                yield from self._processor.drain()
        yield from self._processor.drain(final=True)
        yield Event("done", reply=self._row.reply(prompt_tokens))

    def _header_token(self, position: int) -> int | None:
        mask = self._row.mask()  # First, so that a closing which a draft chose is forgotten.
        if not 0 < position - self._header_start < len(self._header):
            header = self._processor.header()
            self._header = continuation(self._tokenizer, header) if header else []
            self._header_start = position
        token = self._header[position - self._header_start] if self._header else None
        return token if token is not None and token in mask else None
