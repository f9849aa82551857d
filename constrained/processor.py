"""The logits processor: it holds the grammar until the model's closing, then binds it."""

from __future__ import annotations

import warnings
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from .engine.generation import Generation
from .engine.history import History, TokenIds, as_row
from .engine.request import Request
from .errors import GenerationError, OptionError
from .formats.compile import compile_format
from .masks import Mask, Scores
from .options import Options, Settings
from .profiles import Profile, StartState, resolve
from .profiles.scanner import Phase
from .reply import Event, Reply
from .vocabulary import Vocabulary


class Processor:
    """Masks one sequence's scores, so that its reply is valid for `format`.

    Call it with the prompt's ids and all that was sampled since. The mask depends on those ids
    alone, so a host may rewind, repeat a call or go on to another prompt. Compiling happens
    here, and is cached; a format, profile or cap that cannot work raises here too.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        format: Any,
        *,
        profile: str | Path | Profile | None = None,
        prompt: str | None = None,
        **options: Unpack[Options],
    ):
        if not isinstance(vocabulary, Vocabulary):
            raise OptionError(f"vocabulary must be a Vocabulary, not {type(vocabulary).__name__}")
        if not isinstance(prompt, str | None):
            raise OptionError(f"prompt must be the rendered text, not {type(prompt).__name__}")
        settings = Settings.of(options)
        self.profile = resolve(profile)
        compiled = compile_format(format, vocabulary, settings)
        self._request = Request(vocabulary, compiled, self.profile, settings)
        self._eos_ids = tuple(vocabulary.eos_ids)
        self._prompt = prompt
        self._history = History()
        self._prompt_length: int | None = None
        self._error: GenerationError | None = None
        self._sampled_more = self._was_over = False
        self._generation = (
            _likely_start(self._request) if prompt is None else Generation(self._request, prompt)
        )
        self._unused = prompt is not None or not self.profile.closings
        _warn(self._request)

    def __call__(self, input_ids: TokenIds, scores: Scores) -> Scores:
        """Mask `scores`, in place if it is a writable array of floats, and return it."""
        if not (type(scores) is np.ndarray and scores.flags.writeable and scores.dtype.kind == "f"):
            scores = np.array(scores, dtype=np.float32)
        row = scores if scores.ndim == 1 else _only_row(scores)
        self.mask(input_ids, row).apply(row)
        return scores

    def reply(self, input_ids: TokenIds | None = None) -> Reply:
        """The reply so far. Pass the final ids if you can: hosts never show the last token.

        Without them, that token is taken to have ended the reply wherever it could.
        """
        if input_ids is not None and self._prompt_length is not None:
            self.observe(input_ids)
        if self._error is not None:
            raise self._error
        if self._prompt_length is None:
            raise GenerationError("the processor never ran, so there is no reply")
        self._was_over = True
        generated = self._history.ids[self._prompt_length :]
        return self._generation.reply(
            generated, self._prompt_length, sampled_more=self._sampled_more
        )

    def reset(self) -> None:
        """Forget the reply. The next call's ids are a new prompt."""
        self._history, self._prompt_length, self._error = History(), None, None

    def clone(self) -> Processor:
        """An independent processor in the same state, such as for another row of a batch."""
        other = copy(self)
        other._history, other._generation = History(self._history.ids), self._generation.clone()
        return other

    # The rest is for those who write an adapter or a generation loop.

    def observe(self, input_ids: TokenIds) -> None:
        """Move to this history. Raises `GenerationError` at a token that the format forbids."""
        ids, history = as_row(input_ids), self._history
        shared, start = history.shared(ids), self._prompt_length
        self._error, self._sampled_more = None, False
        new = ids[shared:] if isinstance(ids, list) else ids[shared:].tolist()
        if start is None or shared < start or (len(new) > 1 and self._is_next_turn(new, shared)):
            new = self._begin([*history.ids[:shared], *new])
        elif shared < len(history.ids):
            self._was_over |= self._generation.is_over()
            history.truncate(shared)
            self._generation.rewind(shared - start)
        try:
            for token in new:
                self._generation.push(int(token))
                self._history.ids.append(token)
        except GenerationError as error:
            if len(new) > 1 and self._was_over:
                # A longer prompt that happens to start with the last one.
                self.reset()
                return self.observe(input_ids)
            self._error = error
            raise

    def mask(self, input_ids: TokenIds, scores: Scores | None = None) -> Mask:
        """The tokens that may follow this history. Equal masks are mostly the same object.

        Given the model's raw `scores`, this is all that a host needs at a step: it also closes a
        thought that the model would end in, keeps it from padding, and records its confidence.
        """
        self.observe(input_ids)
        self._sampled_more = True
        generation = self._generation
        return generation.visit().mask if scores is None else generation.choose(scores)

    @property
    def needs_scores(self) -> bool:
        """Whether `mask` should get the scores here, even at the cost of a copy from a device."""
        return self._generation.needs_scores()

    def shorten(self, tokens: int) -> None:
        """End the reply within `tokens` more tokens, or as soon after as it can be valid."""
        self._generation.shorten(tokens)

    def closing_mask(self) -> Mask | None:
        """In an open thought, the mask to use instead if the model ranks an end token first."""
        return self._generation.closing_mask()

    def close_thought(self) -> None:
        """Say that `closing_mask()` was used, before the next token is observed."""
        self._generation.close_thought()

    @property
    def narrowed(self) -> bool:
        """Whether the cap or the digit limit removed tokens from the last mask."""
        return bool(self._generation.decide().cuts)

    def weigh(self, scores: Scores) -> None:
        """Show a narrowed step's raw scores. Without them, it counts as an intervention."""
        self._generation.weigh(scores.reshape(-1))

    def header(self) -> bytes:
        """What a second pass appends, once the thought has ended or has to."""
        return self._generation.header()

    def forced(self) -> bytes:
        """The bytes that every continuation starts with."""
        return self._generation.forced()

    def skippable(self, data: bytes) -> bytes:
        """The start of forced `data` that may be appended without asking the model for scores."""
        return self._generation.skippable(data)

    def drain(self, final: bool = False) -> list[Event]:
        """The text that is new since the last drain, in whole characters and without markers."""
        return self._generation.stream.drain(self._generation.trail, final=final)

    @property
    def start_state(self) -> StartState:
        return self._generation.start_state

    @property
    def phase(self) -> Phase:
        return self._generation.trail.steps[-1].scan.phase

    @property
    def finished(self) -> bool:
        """Whether an end token, a stop string or `max_tokens` has been reached."""
        trail = self._generation.trail
        return trail.steps[-1].ended or trail.steps[-1].count >= trail.budget.cap

    def _begin(self, ids: list[int]) -> list[int]:
        """Start a generation. Returns those of `ids` that come after the prompt."""
        vocabulary, prompt = self._request.vocabulary, self._prompt
        length = len(ids) if prompt is None else _prompt_length(vocabulary, prompt, ids)
        if prompt is None:
            prompt = vocabulary.decode(ids if self.profile.closings else ()).decode(
                errors="replace"
            )
        self.reset()
        if not self._unused:
            self._generation = Generation(self._request, prompt)
        self._unused = self._was_over = False
        self._history, self._prompt_length = History(ids[:length]), length
        return ids[length:]

    def _is_next_turn(self, new: list[int], shared: int) -> bool:
        """Whether a leap in the history goes past the end of a reply, as a longer chat does."""
        assert self._prompt_length is not None
        ended = self._generation.trail.steps[shared - self._prompt_length].ended
        return ended or not self._request.vocabulary.eos_ids.isdisjoint(new[:-1])


def _likely_start(request: Request) -> Generation:
    """Until the prompt is known, assume the one that asks least of the cap and the prefill."""
    profile = request.profile
    try:
        return Generation(request, "".join(profile.closings[:1]))
    except OptionError:
        if not profile.closings:
            raise
        return Generation(request, "".join(profile.openers[:1]))


def _only_row(scores: Scores) -> Scores:
    if scores.ndim != 2 or len(scores) != 1:
        raise OptionError(
            f"scores has the shape {scores.shape}, but a processor follows one sequence; "
            "give each row its own clone()"
        )
    row: Scores = scores[0]
    return row


def _prompt_length(vocabulary: Vocabulary, prompt: str, ids: list[int]) -> int:
    """How many of the first call's ids are the prompt: all, unless they spell it and go on."""
    wanted, at = prompt.encode(errors="replace"), 0
    if not wanted or vocabulary.decode(ids).endswith(wanted):
        return len(ids)
    for length, token in enumerate(ids, 1):
        data = vocabulary.decode([token])
        if not wanted.startswith(data, at):
            break
        at += len(data)
        if at == len(wanted):
            return length
    return len(ids)


def _warn(request: Request) -> None:
    format, vocabulary = request.format, request.vocabulary
    if format is None:
        return
    for finding in format.unenforced:
        warnings.warn(finding, stacklevel=3)
    for stop in request.stops if format.is_json else ():
        if not any(vocabulary.tokens[token] == stop for token in vocabulary.special_ids):
            message = f"the stop string {stop.decode()!r} could cut the JSON short"
            warnings.warn(message, stacklevel=3)
