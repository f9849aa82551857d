"""The logits processor for vLLM's first model runner, which vLLM removed in version 0.34."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

from ...errors import ModelError
from .requests import Host, check

_Base: Any = object
if not TYPE_CHECKING:
    try:
        from vllm.v1.sample.logits_processor import LogitsProcessor as _Base
    except ImportError:
        _Base = object

_LATER_INTERFACES = (
    "vllm.v1.worker.gpu.sample.logits_processor.interface",
    "vllm.v1.worker.cpu.logits_processors",
)


class LogitsProcessor(_Base):  # type: ignore[misc]
    """Constrains each request that has `constrained` in its `extra_args` or `vllm_xargs`.

    It works on vLLM's first model runner, up to version 0.33. Prefer `Scheduler`.

    Args:
        vllm_config: vLLM's configuration, which names the model's tokenizer.
        device: The device of the logits.
        is_pin_memory: It is not used. Only the first model runner passes it.

    Raises:
        ModelError: The model runner has another interface for logits processors.

    Example:
        `vllm serve MODEL --logits-processors constrained.vllm:LogitsProcessor`
    """

    def __init__(self, vllm_config: Any, device: Any, is_pin_memory: bool | None = None):
        if is_pin_memory is None:
            raise ModelError(
                "constrained.vllm:LogitsProcessor needs the first model runner of vLLM 0.33 or "
                "earlier; use --scheduler-cls constrained.vllm.Scheduler in its place"
            )
        from .rows import Rows

        self._rows = Rows(Host.of(vllm_config))

    @classmethod
    def validate_params(cls, sampling_params: Any) -> None:
        """Raise a `ValueError` for a bad request, which vLLM answers with a 400."""
        check(sampling_params.extra_args)

    def is_argmax_invariant(self) -> bool:
        """Return False, since a mask can change which token is best."""
        return False

    def update_state(self, batch_update: Any) -> None:
        """Follow the requests that have joined, left or moved in the batch."""
        if batch_update is not None:
            self._rows.update(batch_update)

    def apply(self, logits: Any) -> Any:
        """Mask the rows of the constrained requests, and return `logits`."""
        return self._rows.apply(logits)


def admit_to_later_loaders() -> None:
    """Pass a later runner's type check, so that its user gets our advice and not its refusal."""
    for name in _LATER_INTERFACES:
        if name in sys.modules:
            sys.modules[name].LogitsProcessor.register(LogitsProcessor)
