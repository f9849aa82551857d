"""From the options of `run` to a target and its settings, refusing what cannot be meant."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from .errors import SuiteError
from .local import DEMO, VISION_DEMOS, LocalTarget, describe_build
from .records import Budget, Settings
from .runner import Target
from .server import Api, Server, ServerTarget

_DEMO_BUDGET = Budget(4096, 512)
_THINKING_BUDGET = Budget(16_384, 8192)
_ANSWER_BUDGET = Budget(16_384, 2200)


@dataclass(frozen=True)
class Choices:
    """The options as the user gave them, with None for those left out."""

    model: str | None
    projector: Path | None
    profile: str | None
    threads: int | None
    one_tile: bool
    url: str | None
    api: Api | None
    api_key: str | None
    timeout: float
    think: bool | None
    mode: Literal["single-pass", "two-pass"]
    format: Literal["json", "schema"]
    binding: Literal["deferred", "immediate", "none"]
    context: int | None
    max_tokens: int | None
    temperature: float
    seed: int

    def open(self) -> tuple[Target, Settings]:
        return self._local() if self.url is None else self._server(self.url)

    def _local(self) -> tuple[Target, Settings]:
        if self.api:
            raise SuiteError("--api describes a server; give its address with --url")
        if self.mode == "two-pass" and self.binding != "deferred":
            raise SuiteError("--mode two-pass binds after the thought, so needs --binding deferred")
        model = self.model or DEMO
        if self.one_tile and (model in VISION_DEMOS or model.endswith(".gguf")):
            raise SuiteError("--one-tile is for MLX models; a GGUF's projector fixes its tiles")
        settings = replace(
            self._settings(model, "local"),
            profile=self.profile,
            one_tile=self.one_tile,
            build=describe_build(model, self.projector, self.profile),
        )
        return LocalTarget(settings, self.projector, self.threads), settings

    def _server(self, url: str) -> tuple[Target, Settings]:
        local_only = {
            "--binding immediate": self.binding == "immediate",
            "--mode two-pass": self.mode == "two-pass",
            "--projector": self.projector,
            "--profile": self.profile,
            "--threads": self.threads,
            "--one-tile": self.one_tile,
        }
        for option, given in local_only.items():
            if given:
                raise SuiteError(f"{option} needs a local model: a server decides that for itself")
        server = Server(url, self.api, self.api_key, self.timeout)
        if self.context and server.api == "openai":
            raise SuiteError(
                "--context cannot be sent to this server; set it where that is started"
            )
        settings = replace(
            self._settings(self.model or server.only_model(), server.api),
            url=server.root,
            binding="none" if self.binding == "none" else "server",
        )
        return ServerTarget(server, settings), settings

    def _settings(self, model: str, api: Api | Literal["local"]) -> Settings:
        usual = _ANSWER_BUDGET if self.think is False else _THINKING_BUDGET
        if model in VISION_DEMOS and api == "local":
            usual = _DEMO_BUDGET
        if self.context is None:
            max_tokens = self.max_tokens or usual.max_tokens
            context = max(usual.context or 0, 2 * max_tokens)
        else:
            max_tokens = self.max_tokens or min(usual.max_tokens, self.context // 2)
            context = self.context
        if max_tokens >= context:
            raise SuiteError(f"--max-tokens leaves no room for a prompt in a context of {context}")
        return Settings(
            model,
            api,
            Budget(None if api == "openai" else context, max_tokens),
            think=self.think,
            mode=self.mode,
            format=self.format,
            binding=self.binding,
            temperature=self.temperature,
            seed=self.seed,
        )
