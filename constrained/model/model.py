"""`Model`, the public methods of a loaded model. The work is done in the modules beside it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping, Sequence
from contextlib import aclosing
from enum import Enum
from typing import TYPE_CHECKING, Any

from typing_extensions import Self, Unpack

from ..errors import OptionError
from ..profiles import Profile
from ..profiles.detection import detect
from ..reply import Event, Reply
from ..runtimes.protocol import Runtime
from .batching import Batch, Prepared, Turns
from .loop import Job, step
from .messages import Message
from .requests import Preparer, Request
from .retries import with_retries
from .tasks import Tasks

if TYPE_CHECKING:
    from ..vocabulary import Vocabulary

Messages = str | Sequence[Message]
Examples = Iterable[tuple[str, Any]]
Labels = Iterable[str | int | Enum] | Mapping[Any, str | None]


class Model:
    """A loaded model, in any runtime. Get one from `load`.

    Threads may share a model, and their requests take turns.

    Attributes:
        context: The most tokens that a prompt and its reply may have together.
        profile: The markers around the model's thought and its tool calls.
        template: The Jinja source of the chat template, or None if the model has none.
        has_vision: Whether the model can take images.
        vocabulary: The bytes of each token.
        published_sampling: The sampling settings that the model's files recommend.

    Example:
        ```python
        model = constrained.load("model.gguf")
        model.generate("Is the sky blue?", {"type": "boolean"}).parsed
        ```
    """

    def __init__(
        self, runtime: Runtime, *, profile: Profile | None = None, template: str | None = None
    ):
        self.vocabulary: Vocabulary = runtime.vocabulary
        self.context = runtime.context
        self.template = template or runtime.template
        self.profile = profile or detect(self.template, self.vocabulary).profile
        self.published_sampling = runtime.published_sampling
        self.has_vision = runtime.image_part is not None
        self._runtime = runtime
        self._turns = Turns()
        self._preparer = Preparer(runtime, self._turns, self.template, self.profile)
        self._batch = Batch(runtime, self._turns)
        self._tasks = Tasks(runtime, self._turns, self._preparer, self._batch)

    def generate(self, messages: Messages, format: Any = None, **request: Unpack[Request]) -> Reply:
        """Return the model's reply to a chat.

        Args:
            messages: Chat messages in OpenAI's form, or one user message as a string.
            format: The answer's format: a Pydantic model or another type, a JSON Schema,
                `"json"`, a `Regex`, a `Choice` or a `Grammar`. With None the answer is free, and
                the reply is only split into reasoning and content.
            **request: Options such as `think`, `max_tokens` and `temperature`. `Request` and
                `Options` describe them all.

        Returns:
            A reply that is valid for `format`, or whose `error` says why it is not.

        Raises:
            FormatError: The format cannot be read or compiled.
            OptionError: A message or an option cannot work.
            BudgetError: No valid answer fits in `max_tokens`, or in the context.
            ModelError: The model is closed, or the runtime failed.

        Example:
            ```python
            model.generate("Who wrote Emma?", Author, max_tokens=500).parsed
            ```
        """
        with self._turns:
            replies = (event.reply for event in self.stream(messages, format, **request))
            return next(filter(None, replies))

    def stream(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> Generator[Event, None, None]:
        """Yield the reply while it is written. The arguments are those of `generate`.

        A stream holds no lock between events, so it may be closed or dropped at any point. It
        never takes text back, so with `retries` it holds an attempt's events until that attempt is
        known to be the last.

        Returns:
            `"reasoning"`, `"content"` and `"tool_call"` events, then `"done"` with the reply.

        Raises:
            ConstrainedError: As for `generate`. A request that cannot work raises at the call.

        Example:
            ```python
            for event in model.stream("Who wrote Emma?", Author):
                print(event.text, end="")
            ```
        """
        return self._events(with_retries(self._preparer, messages, format, request))

    def generate_many(
        self, conversations: Iterable[Messages], format: Any = None, **request: Unpack[Request]
    ) -> list[Reply]:
        """Answer many chats, decoding them together.

        Args:
            conversations: A list whose items are what `generate` takes as `messages`.
            format: The format of every answer.
            **request: The options of `generate`, for every chat.

        Returns:
            The replies, in the order of `conversations`.

        Raises:
            ConstrainedError: As for `generate`. All requests are checked before any starts.

        Example:
            ```python
            replies = model.generate_many(["Who wrote Emma?", "Who wrote Kim?"], Author)
            ```
        """
        if isinstance(conversations, str | Mapping) or not isinstance(conversations, Iterable):
            raise OptionError("generate_many takes a list, of prompts or of lists of messages")
        return self._batch.replies(
            with_retries(self._preparer, messages, format, request) for messages in conversations
        )

    def extract(
        self,
        text: str,
        format: Any,
        *,
        instruction: str | None = None,
        examples: Examples = (),
        **options: Unpack[Request],
    ) -> Reply:
        """Fill in a format from a text. The library writes the prompt.

        Args:
            text: The text to read. It is the request's `source`, so a `Quote` is copied from it.
            format: The answer's format, such as a Pydantic model or a JSON Schema.
            instruction: What the text is, or what to look for in it.
            examples: `(text, answer)` pairs, up to 20,000. They are indexed once, and those most
                like `text` are shown. An example is never used for its own text.
            **options: The options of `generate`, such as `think=False`.

        Returns:
            The reply. Its `sources` say where in `text` each value stands.

        Raises:
            OptionError: An example does not fit the format, or an option cannot work.
            ConstrainedError: As for `generate`.

        Example:
            ```python
            reply = model.extract("Acme Ltd. Total: 12.50", Invoice, instruction="This is a bill.")
            reply.parsed.total, reply.sources["/total"]
            ```
        """
        return self._tasks.extract([text], format, instruction, examples, options)[0]

    def extract_many(
        self,
        texts: Iterable[str],
        format: Any,
        *,
        instruction: str | None = None,
        examples: Examples = (),
        **options: Unpack[Request],
    ) -> list[Reply]:
        """Do what `extract` does for each of `texts`, decoding them together.

        Returns:
            The replies, in the order of `texts`.

        Example:
            ```python
            invoices = [reply.parsed for reply in model.extract_many(bills, Invoice)]
            ```
        """
        return self._tasks.extract(texts, format, instruction, examples, options)

    def classify(
        self,
        text: str,
        labels: Labels,
        *,
        instruction: str | None = None,
        examples: Examples = (),
        multiple: bool = False,
        **options: Unpack[Request],
    ) -> Reply:
        """Choose the label that fits a text, by scoring whole labels. The model may think first.

        Args:
            text: The text to label.
            labels: A list of labels, a dict of label to description, or an `Enum`.
            instruction: The question that the labels answer.
            examples: `(text, label)` pairs, up to 20,000. Those most like `text` are shown, and
                also weigh in on the probabilities. An example is never used for its own text.
            multiple: Whether any number of labels can apply. Each is then asked about in turn,
                and an example's answer is a list.
            **options: The options of `generate`. Sampling and limits apply to the thought alone.

        Returns:
            The reply. `parsed` is the most probable label, and `probabilities` has each label's.
            They sum to 1. With `multiple` they do not, and `parsed` lists the labels above 0.5.

        Raises:
            FormatError: The labels cannot work.
            OptionError: An example's answer is not a label, or an option cannot work.
            ConstrainedError: As for `generate`.

        Example:
            ```python
            reply = model.classify(text, {"refund": "Wants money back", "other": "Anything else"})
            reply.parsed, reply.probabilities["refund"]
            ```
        """
        return self._tasks.classify([text], labels, instruction, examples, multiple, options)[0]

    def classify_many(
        self,
        texts: Iterable[str],
        labels: Labels,
        *,
        instruction: str | None = None,
        examples: Examples = (),
        multiple: bool = False,
        **options: Unpack[Request],
    ) -> list[Reply]:
        """Do what `classify` does for each of `texts`, decoding them together.

        Returns:
            The replies, in the order of `texts`.

        Example:
            ```python
            moods = [reply.parsed for reply in model.classify_many(reviews, ["good", "bad"])]
            ```
        """
        return self._tasks.classify(texts, labels, instruction, examples, multiple, options)

    async def agenerate(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> Reply:
        """Do what `generate` does, in asyncio. Requests awaited at once are decoded together.

        Example:
            ```python
            replies = await asyncio.gather(*(model.agenerate(q, Author) for q in questions))
            ```
        """
        events = self.astream(messages, format, **request)
        (reply,) = [event.reply async for event in events if event.reply]
        return reply

    async def astream(
        self, messages: Messages, format: Any = None, **request: Unpack[Request]
    ) -> AsyncGenerator[Event, None]:
        """Do what `stream` does, in asyncio. Closing or cancelling it stops the generation.

        Example:
            ```python
            async for event in model.astream("Who wrote Emma?", Author):
                print(event.text, end="")
            ```
        """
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
        generation = with_retries(self._preparer, messages, format, request)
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
        """Return the token ids of `text`. Control tokens are recognised, and no BOS is added."""
        if not isinstance(text, str):
            raise OptionError(f"tokenize takes a string, not {type(text).__name__}")
        with self._turns:
            self._turns.check_open()
            return self._runtime.tokenize(text)

    def close(self) -> None:
        """Free the weights. Later requests raise `ModelError`, and a second call does nothing."""
        with self._turns:
            if not self._turns.closed:
                self._turns.closed = True
                self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _events(self, generation: Job) -> Generator[Event, None, None]:
        while True:
            with self._turns:
                self._turns.check_open()
                (events,) = step(self._runtime, [generation])
            if isinstance(events, Exception):
                raise events
            yield from events
            if events and events[-1].kind == "done":
                return
