"""The keywords of a request, and the steps that turn a request into a `Generation`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..engine.cursor import Cursor
from ..engine.lookahead import look_ahead
from ..engine.setup import Setup
from ..errors import BudgetError, OptionError, collect_warnings, warn
from ..formats import describing
from ..formats.compile import compile_format
from ..options import Options, Settings, check_flags, check_names
from ..profiles import Profile, resolve
from ..runtimes.context import within_context
from ..runtimes.protocol import LogitsProcessor, Mode, Runtime, Sampling, is_two_pass
from .batching import Turns
from .logprobs import LogprobRecorder
from .loop import Generation
from .prompts import Prompter
from .timing import Timer


class Request(Options, total=False):
    """The keywords that `Model`'s methods take, beside those of `Options`. All are optional.

    Attributes:
        think: Sets the chat template's thinking switch. By default the template decides.
        mode: `"single-pass"`, or `"two-pass"`, in which the engine writes the answer's header.
        images: Paths, encoded bytes or PIL images, for a vision model.
        profile: The markers to use for this request, in place of the model's.
        prompt: Another text from which to read whether a thought is open. The model never sees it.
        raw: Whether `messages` is a rendered prompt, which skips the chat template.
        jump_forward: Whether to skip sampling where the format leaves no choice. It is on by
            default.
        reconsider: Whether to decide a value again where the mask bent it. It is on by default.
        describe: Whether to tell the model the format. It is on by default.
        template_options: Variables for the chat template.
        timeout: The seconds within which to close the thought and end the answer.
        retries: How often to ask again, with the error, after a validator has refused the answer.
        logprobs: Fills `Reply.logprobs`, with this many of the likeliest tokens at each step.
        temperature: The sampling temperature. The default is 0, which is greedy.
        top_k: Sample only from this many of the likeliest tokens.
        top_p: Sample only from the likeliest tokens that have this much probability together.
        min_p: Drop the tokens whose probability is below this share of the best one's.
        repeat_penalty: Divides the scores of the reply's last 64 tokens. The default is 1.
        presence_penalty: Is subtracted from the score of each token that the reply has used.
        frequency_penalty: Is subtracted from a token's score for each use in the reply.
        seed: Makes sampling repeatable.
        logits_processors: Your own `(input_ids, scores) -> scores` functions, in the runtime's
            array type. They run before the mask.

    Example:
        ```python
        model.generate(question, Person, think=True, temperature=0.6, retries=2)
        ```
    """

    think: bool | None
    mode: Mode
    images: Sequence[Any]
    profile: str | Path | Profile | None
    prompt: str | None
    raw: bool
    jump_forward: bool
    reconsider: bool
    describe: bool
    template_options: Mapping[str, Any] | None
    timeout: float | None
    retries: int
    logprobs: int | None
    temperature: float
    top_k: int
    top_p: float
    min_p: float
    repeat_penalty: float
    presence_penalty: float
    frequency_penalty: float
    seed: int | None
    logits_processors: Sequence[LogitsProcessor]


class Preparer:
    """Prepares the requests of one model. Threads may share it."""

    def __init__(self, runtime: Runtime, turns: Turns, template: str | None, profile: Profile):
        self._runtime = runtime
        self._turns = turns
        self._profile = profile
        self._prompter = Prompter(runtime, template, profile)

    @collect_warnings()
    def prepare(self, messages: object, format: Any, request: Mapping[str, Any]) -> Generation:
        """Check a request and render its prompt. The model evaluates nothing yet."""
        check_names(request, Request.__annotations__)
        request = {"confidence": True, **request}
        with suppress(BudgetError):
            return self._start(messages, format, None, **request)
        try:
            return self._start(messages, format, describing.ABRIDGED_CHOICES, **request)
        except BudgetError:
            # Better an answer from a model that was not told the format, than none.
            generation = self._start(messages, format, None, **{**request, "describe": False})
            warn("the context has no room to describe the format", stacklevel=4)
            return generation

    def _start(
        self,
        messages: object,
        format: Any,
        most_choices: int | None,
        *,
        think: bool | None = None,
        mode: str = "single-pass",
        images: object = (),
        profile: str | Path | Profile | None = None,
        prompt: str | None = None,
        raw: bool = False,
        jump_forward: bool = True,
        reconsider: bool = True,
        describe: bool = True,
        template_options: object = None,
        timeout: object = None,
        logprobs: object = None,
        **options: Any,
    ) -> Generation:
        timer, two_pass = None if timeout is None else Timer(timeout), is_two_pass(mode)
        check_flags(raw=raw, jump_forward=jump_forward, reconsider=reconsider, describe=describe)
        if raw and think is not None:
            raise OptionError("think sets a switch in the chat template, which raw=True skips")
        if raw and template_options:
            raise OptionError("template_options go to the chat template, which raw=True skips")
        recorder = None if logprobs is None else LogprobRecorder(self._runtime.vocabulary, logprobs)
        sampling = Sampling.take(options)
        settings = Settings.of(options)
        self._turns.check_open()

        def parse(answer: str) -> object:
            compiled = compile_format(format, self._runtime.vocabulary, settings)
            return compiled and compiled.parse(answer)

        chosen = self._profile if profile is None else resolve(profile)
        told = describing.instruction_for(format if describe and not raw else None, most_choices)
        if raw:
            rendered = self._prompter.raw(messages, images)
        else:
            rendered = self._prompter.chat(
                messages,
                images,
                think,
                settings.tools,
                instruction=told,
                parse=parse,
                variables=template_options,
                profile=chosen,
                may_open_thought=prompt is None and not settings.prefill,
            )
        rendered = rendered.followed_by(settings.prefill)
        with self._turns:
            self._turns.check_open()
            session = self._runtime.start(rendered, sampling)

        def begin(cap: int | None) -> Cursor:
            setup = Setup(
                self._runtime.vocabulary, format, chosen, replace(settings, max_tokens=cap)
            )
            cursor = Cursor(setup, rendered.text if prompt is None else prompt)
            if not told.is_whole:
                warn("the format is too large to describe whole, so the model is shown a part")
            setup.warn()
            return cursor

        cursor = within_context(
            begin, settings.max_tokens, len(session.prompt_ids), self._runtime.context
        )
        look_ahead(cursor.setup.format)
        return Generation(
            self._runtime,
            session,
            cursor,
            sampling,
            two_pass=two_pass,
            jump_forward=jump_forward and recorder is None,  # A skipped token has no scores.
            reconsider=reconsider and recorder is None,  # Those are of the sampled tokens.
            timer=timer,
            logprobs=recorder,
        )
