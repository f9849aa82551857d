"""What was asked and what came back. All else about a result is computed from these."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict, dataclass
from typing import Literal

from .cases import Case
from .images import picture


@dataclass(frozen=True)
class Budget:
    """`context` is None where the server fixes it."""

    context: int | None
    max_tokens: int

    def doubled(self, times: int) -> Budget:
        return Budget(self.context and self.context << times, self.max_tokens << times)

    @property
    def thinking(self) -> int:
        """The share of `max_tokens` that a thought may take, where the engine is in charge."""
        return self.max_tokens * 3 // 4


@dataclass(frozen=True)
class Settings:
    """All that can change a reply, besides the case. `budget` is the ladder's first rung."""

    model: str
    api: Literal["local", "openai", "ollama"]
    budget: Budget
    url: str | None = None
    build: str | None = None
    """Tells apart two files, or two releases of a runtime, that share a name."""
    think: bool | None = None
    mode: Literal["single-pass", "two-pass"] = "single-pass"
    format: Literal["json", "schema"] = "schema"
    binding: Literal["deferred", "immediate", "none", "server"] = "deferred"
    profile: str | None = None
    one_tile: bool = False
    temperature: float = 0.0
    seed: int = 0

    def describe(self) -> dict[str, str]:
        """Each setting that applies, in words."""
        words = {
            "model": self.model,
            "server": self.url and f"{self.url} ({self.api})",
            "binding": self.binding,
            "format": None if self.binding == "none" else self.format,
            "thinking": {True: "on", False: "off", None: "model's default"}[self.think],
            "mode": self.mode,
            "profile": self.profile,
            "images": "one tile each" if self.one_tile else None,
            "context": self.budget.context,
            "max tokens": self.budget.max_tokens,
            "temperature": self.temperature,
            "seed": self.seed,
            "build": self.build,
        }
        return {name: str(word) for name, word in words.items() if word is not None}


@dataclass(frozen=True)
class Attempt:
    """One request's outcome. A count or `interventions` is None where the target did not say."""

    budget: Budget
    content: str
    reasoning: str = ""
    raw: str | None = None
    finish_reason: str | None = None
    interventions: tuple[str, ...] | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    reasoning_tokens: int | None = None
    seconds: float = 0.0
    error: str | None = None
    overflow: bool = False
    """Whether the error was a lack of room, which a higher rung may cure."""


@dataclass(frozen=True)
class Result:
    """One case's last `reply`, and the `earlier` ones from lower rungs of the ladder."""

    case: str
    reply: Attempt
    earlier: tuple[Attempt, ...]
    settings: Settings
    prompt: str
    images: dict[str, str]
    fingerprint: str

    @classmethod
    def of(cls, case: Case, settings: Settings, *attempts: Attempt) -> Result:
        key, digests = fingerprint(case, settings), _digests(case)
        return cls(case.name, attempts[-1], attempts[:-1], settings, case.prompt, digests, key)


def fingerprint(case: Case, settings: Settings) -> str:
    """Equal only where a stored reply answers the very same request."""
    request = [case.name, case.prompt, case.schema, _digests(case), asdict(settings)]
    return hashlib.sha256(json.dumps(request).encode()).hexdigest()[:16]


def _digests(case: Case) -> dict[str, str]:
    return {name: picture(name).digest for name in case.images}
