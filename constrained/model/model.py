"""A model in any runtime: load it, then generate or stream."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from typing_extensions import Self, Unpack

from ..errors import OptionError
from ..loading.sources import Source, locate
from ..profiles import Profile, resolve
from ..profiles.detection import detect
from ..reply import Event, Reply
from ..runtimes.protocol import Runtime
from .batching import Batch, Prepared, Turns
from .loop import Generation, step
from .messages import Message
from .opening import open_runtime
from .requests import Preparer, Request

if TYPE_CHECKING:
    from ..vocabulary import Vocabulary

Messages = str | Sequence[Message]


def load(
    source: Source = None,
    *,
    runtime: str | None = None,
    projector: Source = None,
    context: int | None = None,
    profile: str | Path | Profile | None = None,
    template: str | None = None,
    **runtime_options: Any,
) -> Model:
    """Load a `.gguf` file, a model's folder or a hub name. With no `source`, the demo model.

    `runtime` is "llamacpp", "mlx" or "transformers"; by default, one that is installed.
    `projector` is a GGUF vision model's `mmproj` file. `context` is the most tokens of a prompt
    and its reply. `profile` replaces the detected one, and `template` the model's Jinja chat
    template. `runtime_options` go to the runtime, such as `n_threads` to `llama_cpp.Llama`.
    """
    if context is not None and (type(context) is not int or not 0 < context < 2**31):
        raise OptionError(f"context must be a whole number from 1 to 2**31 - 1, not {context!r}")
    if not isinstance(template, str | None) or (template and "{" not in template):
        raise OptionError("template must be the Jinja source, as a string; read a file first")
    chosen = None if profile is None else resolve(profile)
    opened = open_runtime(locate(source, projector, runtime), context, runtime_options)
    return Model(opened, profile=chosen, template=template)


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
        self._turns = Turns()
        self._preparer = Preparer(runtime, self._turns, self.template, self.profile)
        self._batch = Batch(runtime, self._turns)

    def generate(self, messages: Messages, format: Any = None, **request: Unpack[Request]) -> Reply:
        """The reply to chat `messages`, or to one user message given as a string.

        The answer is valid for `format`, or the reply says why not. With no `format` the reply
        is only split into reasoning and content.
        """
        with self._turns:
            replies = (event.reply for event in self.stream(messages, format, **request))
            return next(filter(None, replies))

    def stream(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> Generator[Event, None, None]:
        """`generate`, as `"reasoning"` and `"content"` events, then `"done"` with the reply.

        A request that cannot work raises here, at the call. A stream holds no lock between
        events, so it may be closed or dropped at any point.
        """
        return self._events(self._preparer.prepare(messages, format, request))

    def generate_many(
        self, conversations: Iterable[Messages], format: Any = None, **request: Unpack[Request]
    ) -> list[Reply]:
        """The reply to each of `conversations`, in order. They are decoded together.

        A request that cannot work raises before any is started.
        """
        if isinstance(conversations, str | Mapping) or not isinstance(conversations, Iterable):
            raise OptionError("generate_many takes a list, of prompts or of lists of messages")
        waiting = deque(
            self._preparer.prepare(messages, format, request) for messages in conversations
        )
        futures: list[Future[Reply]] = [Future() for _ in waiting]
        # Weakly, so that a finished request frees its part of the cache.
        started = WeakSet(waiting)
        try:
            for future in futures:
                self._batch.add(waiting.popleft(), partial(_settle, future))
            return [future.result() for future in futures]
        finally:
            for generation in started:
                self._batch.remove(generation)

    async def agenerate(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> Reply:
        """`generate` for asyncio. Requests that are awaited at once are decoded together."""
        events = self.astream(messages, format, **request)
        (reply,) = [event.reply async for event in events if event.reply]
        return reply

    async def astream(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> AsyncGenerator[Event, None]:
        """`stream` for asyncio. To close or cancel it stops the generation."""
        prepared = await asyncio.to_thread(self.prepare, messages, format, **request)
        async with aclosing(prepared.events) as events:
            async for event in events:
                yield event

    def prepare(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> Prepared:
        """Do the blocking part of `astream`: check the request, render it and compile its format.

        A server calls this on a thread of its own, to know that a request can work before it
        starts to answer.

        Args:
            messages: Chat messages, or one user message as a string.
            format: The answer's format, or None for free text.
            **request: The keywords of `generate`.

        Returns:
            The number of `prompt_tokens`, and the `events` that `astream` would yield.

        Raises:
            ConstrainedError: The request cannot work.

        Example:
            ```python
            prepared = await asyncio.to_thread(model.prepare, "Hi", max_tokens=20)
            events = [event async for event in prepared.events]
            ```
        """
        generation = self._preparer.prepare(messages, format, request)
        return Prepared(len(generation.session.prompt_ids), self._batch.events(generation))

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._turns.closed

    @property
    def busy_seconds(self) -> float:
        """How long the present step has kept all other requests waiting, or 0 between steps."""
        return self._turns.held_seconds

    def tokenize(self, text: str) -> list[int]:
        """The ids of `text`, with its control tokens recognised and no BOS added."""
        if not isinstance(text, str):
            raise OptionError(f"tokenize takes a string, not {type(text).__name__}")
        with self._turns:
            self._turns.check_open()
            return self._runtime.tokenize(text)

    def close(self) -> None:
        """Free the weights."""
        with self._turns:
            if not self._turns.closed:
                self._turns.closed = True
                self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _events(self, generation: Generation) -> Generator[Event, None, None]:
        while True:
            with self._turns:
                self._turns.check_open()
                (events,) = step(self._runtime, [generation])
            if isinstance(events, Exception):
                raise events
            yield from events
            if events and events[-1].kind == "done":
                return


def _settle(future: Future[Reply], event: Event | Exception) -> None:
    if isinstance(event, Exception):
        future.set_exception(event)
    elif event.reply is not None:
        future.set_result(event.reply)
