"""Asking a model that `constrained.load` can open."""

from __future__ import annotations

import hashlib
import os
import time
from importlib import metadata
from pathlib import Path
from typing import Any

import constrained

from .cases import Case
from .images import picture
from .records import Attempt, Budget, Settings

DEMO = "demo-vision"
VISION_DEMOS = (DEMO, "demo-vision-500m")

# The baseline is the model left wholly to itself.
_NO_GUARDS = {"close_thinking": False, "close_answer": False, "break_loops": False}


class LocalTarget:
    """Loads the model when it is first asked, and afresh for each rung's context."""

    def __init__(self, settings: Settings, projector: Path | None, threads: int | None):
        self._settings = settings
        self._projector = projector
        self._runtime_options: dict[str, Any] = {"n_threads": threads} if threads else {}
        if settings.one_tile:
            self._runtime_options["split_images"] = False
        self._model: constrained.Model | None = None
        self._context: int | None = None

    def ask(self, case: Case, budget: Budget) -> Attempt:
        model = self._load(budget.context)
        images = [picture(name).png for name in case.images]
        options = generation_options(case, self._settings, budget)
        started = time.perf_counter()
        try:
            reply = model.generate(case.prompt, images=images, describe=False, **options)
        except (constrained.BudgetError, constrained.GenerationError) as error:
            overflow = isinstance(error, constrained.BudgetError)
            return Attempt(budget, "", error=str(error), overflow=overflow)
        return Attempt(
            budget,
            content=reply.content,
            reasoning=reply.reasoning,
            raw=reply.raw,
            finish_reason=reply.finish_reason,
            interventions=tuple(reply.interventions),
            prompt_tokens=reply.usage.prompt_tokens,
            completion_tokens=reply.usage.completion_tokens,
            reasoning_tokens=reply.usage.reasoning_tokens,
            seconds=round(time.perf_counter() - started, 3),
        )

    def close(self) -> None:
        if self._model is not None:
            self._model.close()
            self._model = None

    def _load(self, context: int | None) -> constrained.Model:
        if self._model is None or context != self._context:
            self.close()
            self._model = constrained.load(
                self._settings.model,
                projector=self._projector,
                context=context,
                profile=self._settings.profile,
                **self._runtime_options,
            )
            self._context = context
        return self._model


def generation_options(case: Case, settings: Settings, budget: Budget) -> dict[str, Any]:
    """What the axes mean to `Model.generate`."""
    options: dict[str, Any] = {
        "think": settings.think,
        "mode": settings.mode,
        "temperature": settings.temperature,
        "seed": settings.seed,
        "max_tokens": budget.max_tokens,
    }
    if settings.binding == "none":
        return options | {"format": None} | _NO_GUARDS
    options["format"] = case.schema if settings.format == "schema" else "json"
    if settings.binding == "immediate":
        return options | {"profile": "none"}
    return options | {"think_budget": budget.thinking}


def describe_build(*sources: str | Path | None) -> str:
    """The releases in use, and a stamp that changes when a file among `sources` does."""
    parts = []
    for package in ("constrained", "llama-cpp-python", "mlx-vlm"):
        try:
            parts.append(f"{package} {metadata.version(package)}")
        except metadata.PackageNotFoundError:
            continue
    # `Path.expanduser` raises for an unknown ~user, which `load` reports better.
    paths = [Path(os.path.expanduser(source)) for source in sources if source]  # noqa: PTH111
    files = [file for path in paths for file in (path, *sorted(path.glob("*"))) if file.is_file()]
    if files:
        # Hashing the weights themselves would take minutes.
        stamp = repr([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files])
        parts.append(f"files {hashlib.sha256(stamp.encode()).hexdigest()[:8]}")
    return ", ".join(parts)
