"""A model in either runtime: load it, then generate or stream."""

from __future__ import annotations

import threading
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from typing_extensions import Self, Unpack

from ..errors import ModelError, OptionError
from ..loading.sources import Source, locate
from ..options import Options, Settings, check_flags, check_names
from ..processor import Processor
from ..profiles import Profile, resolve
from ..profiles.detection import detect
from ..reply import Event, Reply
from ..runtimes.context import within_context
from ..runtimes.protocol import LogitsProcessor, Mode, Runtime, Sampling, is_two_pass
from .loop import Generation
from .opening import open_runtime
from .prompts import Message, Prompter

if TYPE_CHECKING:
    from ..vocabulary import Vocabulary


class Request(Options, total=False):
    """The keywords of `generate` and `stream`, described in docs/runtimes.md."""

    think: bool | None
    mode: Mode
    images: Sequence[Any]
    profile: str | Path | Profile | None
    prompt: str | None
    raw: bool
    jump_forward: bool
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    seed: int | None
    logits_processors: Sequence[LogitsProcessor]


def load(
    source: Source = None,
    *,
    projector: Source = None,
    context: int | None = None,
    profile: str | Path | Profile | None = None,
    template: str | None = None,
    **runtime_options: Any,
) -> Model:
    """Load a `.gguf` file, an MLX folder or a hub name. With no `source`, the small demo model.

    `projector` is a GGUF vision model's `mmproj` file. `context` is the most tokens of a prompt
    and its reply. `profile` replaces the detected one, and `template` the model's Jinja chat
    template. `runtime_options` go to the runtime, such as `n_threads` to `llama_cpp.Llama`.
    """
    if context is not None and (type(context) is not int or not 0 < context < 2**31):
        raise OptionError(f"context must be a whole number from 1 to 2**31 - 1, not {context!r}")
    if not isinstance(template, str | None) or (template and "{" not in template):
        raise OptionError("template must be the Jinja source, as a string; read a file first")
    chosen = None if profile is None else resolve(profile)
    runtime = open_runtime(locate(source, projector), context, runtime_options)
    return Model(runtime, profile=chosen, template=template)


class Model:
    """Made by `load`. Threads may share one: their requests take turns."""

    def __init__(
        self, runtime: Runtime, *, profile: Profile | None = None, template: str | None = None
    ):
        self.vocabulary: Vocabulary = runtime.vocabulary
        self.context = runtime.context
        self.template = template or runtime.template
        self.profile = profile or detect(self.template, self.vocabulary).profile
        self.published_sampling = runtime.published_sampling
        self._runtime = runtime
        self._prompter = Prompter(runtime, self.template)
        self._lock = threading.RLock()
        self._closed = False

    def generate(
        self, messages: str | Sequence[Message], format: Any = None, **request: Unpack[Request]
    ) -> Reply:
        """The reply to chat `messages`, or to one user message given as a string.

        The answer is valid for `format`, or the reply says why not. With no `format` the reply
        is only split into reasoning and content.
        """
        with self._lock:
            replies = (event.reply for event in self.stream(messages, format, **request))
            return next(filter(None, replies))

    def stream(
        self, messages: str | Sequence[Message], format: Any = None, **request: Unpack[Request]
    ) -> Generator[Event, None, None]:
        """`generate`, as `"reasoning"` and `"content"` events, then `"done"` with the reply.

        A request that cannot work raises here, at the call. A stream holds nothing between
        events, so it may be closed or dropped at any point.
        """
        check_names(request, Request.__annotations__)
        with self._lock:
            self._check_open()
            return self._events(self._prepare(messages, format, **request))

    def tokenize(self, text: str) -> list[int]:
        """The ids of `text`, with its control tokens recognised and no BOS added."""
        with self._lock:
            self._check_open()
            return self._runtime.tokenize(text)

    def close(self) -> None:
        """Free the weights."""
        with self._lock:
            if not self._closed:
                self._closed = True
                self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(
        self,
        messages: object,
        format: Any,
        *,
        think: bool | None = None,
        mode: str = "single-pass",
        images: object = (),
        profile: str | Path | Profile | None = None,
        prompt: str | None = None,
        raw: bool = False,
        jump_forward: bool = True,
        **options: Any,
    ) -> Generation:
        two_pass = is_two_pass(mode)
        check_flags(raw=raw, jump_forward=jump_forward)
        if raw and think is not None:
            raise OptionError("think sets a switch in the chat template, which raw=True skips")
        sampling = Sampling.take(options)
        settings = Settings.of(options)
        if raw:
            rendered = self._prompter.raw(messages, images)
        else:
            rendered = self._prompter.chat(messages, images, think, settings.tools)
        session = self._runtime.start(rendered, sampling)
        processor = within_context(
            lambda cap: Processor(
                self.vocabulary,
                format,
                profile=self.profile if profile is None else profile,
                prompt=rendered.text if prompt is None else prompt,
                **{**options, "max_tokens": cap},
            ),
            settings.max_tokens,
            len(session.prompt_ids),
            self.context,
        )
        return Generation(
            self._runtime,
            session,
            processor,
            two_pass=two_pass,
            jump_forward=jump_forward,
        )

    def _events(self, generation: Generation) -> Generator[Event, None, None]:
        while True:
            with self._lock:
                self._check_open()
                events = generation.step()
            yield from events
            if events and events[-1].kind == "done":
                return

    def _check_open(self) -> None:
        if self._closed:
            raise ModelError("the model is closed")
