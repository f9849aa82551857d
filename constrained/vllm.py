"""A plugin for vLLM: `vllm serve MODEL --logits-processors constrained.vllm:LogitsProcessor`.

`extra_args` and `reply` are for its clients, and work without vLLM.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from .reply import Reply
from .runtimes.vllm.requests import Host, check, extra_args

if TYPE_CHECKING or find_spec("vllm") is None:
    _Base = object
else:
    from vllm.v1.sample.logits_processor import LogitsProcessor as _Base

__all__ = ["LogitsProcessor", "extra_args", "reply"]


class LogitsProcessor(_Base):
    """Constrains each request that has `constrained` in its `extra_args` or `vllm_xargs`."""

    def __init__(self, vllm_config: Any, device: Any, is_pin_memory: bool):
        from transformers import AutoTokenizer

        from .runtimes.vllm.rows import Rows

        model = vllm_config.model_config
        tokenizer = AutoTokenizer.from_pretrained(
            model.tokenizer,
            revision=model.tokenizer_revision,
            trust_remote_code=model.trust_remote_code,
        )
        ends = model.try_get_generation_config().get("eos_token_id")
        self._rows = Rows(Host(tokenizer, [ends] if isinstance(ends, int) else ends or ()))

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """vLLM answers the `ValueError` of a bad request with a 400, before it is scheduled."""
        check(sampling_params.extra_args)

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: Any) -> None:
        if batch_update is not None:
            self._rows.update(batch_update)

    def apply(self, logits: Any) -> Any:
        return self._rows.apply(logits)


def reply(
    tokenizer: Any,
    extra_args: Mapping[str, Any],
    prompt_token_ids: Sequence[int],
    token_ids: Sequence[int],
    *,
    max_tokens: int | None = None,
    format: Any = None,
) -> Reply:
    """The `Reply` of a request that had these `extra_args` and `max_tokens`.

    Give `format` to have `parsed` as its type. A request that could not start raises its error.
    """
    # A model may have more end tokens than its tokenizer names.
    ends = [token for token in token_ids[-1:] if token in tokenizer.all_special_ids]
    is_cut = max_tokens is not None and len(token_ids) >= max_tokens
    host = Host(tokenizer, () if is_cut else ends)
    cursor = host.cursor(extra_args, prompt_token_ids, max_tokens, format)
    for token in token_ids:
        cursor.advance(token, cursor.compute_mask())
    return cursor.reply(len(prompt_token_ids))
