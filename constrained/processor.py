"""The logits processor: it holds the grammar until the model's closing, then binds it."""

from __future__ import annotations

from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from .engine.cursor import Cursor, MaskResult
from .engine.history import History, Row, TokenIds, as_row
from .engine.jump_forward import forced_bytes, header_bytes
from .engine.setup import Setup
from .engine.streaming import Stream
from .errors import GenerationError, OptionError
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
        self._setup = Setup(vocabulary, format, self.profile, settings)
        self._eos_ids = tuple(vocabulary.eos_ids)
        self._prompt = prompt
        self._cursor = _likely_start(self._setup) if prompt is None else Cursor(self._setup, prompt)
        self.reset()
        self._setup.warn()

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
        return self._cursor.reply(self._prompt_length, self._result if self._sampling else None)

    def reset(self) -> None:
        """Forget the reply. The next call's ids are a new prompt."""
        self._history, self._stream = History(), Stream()
        self._prompt_length: int | None = None
        self._error: GenerationError | None = None
        # What the host was last told, and whether it has yet to show the token that it sampled.
        self._result: MaskResult | None = None
        self._sampling = self._was_over = False

    def clone(self) -> Processor:
        """An independent processor in the same state, such as for another row of a batch."""
        other = copy(self)
        other._history, other._stream = copy(self._history), copy(self._stream)
        other._cursor = self._cursor.fork()
        return other

    # The rest is for those who write an adapter or a generation loop.

    def observe(self, input_ids: TokenIds) -> None:
        """Move to this history. Raises `GenerationError` at a token that the format forbids."""
        ids, start, known = as_row(input_ids), self._prompt_length, self._history.size
        shared = self._history.follow(ids)
        new = ids[shared:] if isinstance(ids, list) else ids[shared:].tolist()
        self._error, self._sampling = None, False
        is_leap = len(new) > 1
        if start is None or shared < start or (is_leap and self._is_next_turn(new, known - shared)):
            self._begin(ids)
            return
        cursor = self._cursor
        if shared < known:
            self._was_over |= cursor.step.may_end
            cursor.rollback(known - shared - 1)
            self._result = cursor.step.guarded
            cursor.rollback(1)
            if shared == start:  # The processor is used again, for the same prompt.
                self._stream = Stream()
        for at, token in enumerate(new):
            try:
                cursor.advance(int(token), self._result)
            except GenerationError as error:
                if is_leap and self._was_over:
                    self._begin(ids)  # A longer prompt that happens to start with the last one.
                    return
                self._history.size, self._error = shared + at, error
                raise
            self._result = None

    def mask(self, input_ids: TokenIds, scores: Scores | None = None) -> Mask:
        """The tokens that may follow this history. Equal masks are mostly the same object.

        Given the model's raw `scores`, this is all that a host needs at a step: it also closes a
        thought that the model would end in, keeps it from padding, and records its confidence.
        """
        self.observe(input_ids)
        self._result, self._sampling = self._cursor.compute_mask(scores), True
        return self._result.mask

    @property
    def needs_scores(self) -> bool:
        """Whether `mask` should get the scores here, even at the cost of a copy from a device."""
        return self._cursor.needs_scores()

    def closing_mask(self) -> Mask | None:
        """In an open thought, the mask to use instead if the model ranks an end token first."""
        return self._cursor.closing_mask().mask if self._cursor.decide().holds_thought else None

    def close_thought(self) -> None:
        """Say that `closing_mask()` was used, before the next token is observed."""
        if self._cursor.decide().holds_thought:
            self._result = self._cursor.closing_mask()

    @property
    def narrowed(self) -> bool:
        """Whether the cap or the digit limit removed tokens from the last mask."""
        return bool(self._cursor.decide().cuts)

    def weigh(self, scores: Scores) -> None:
        """Show a narrowed step's raw scores. Without them, it counts as an intervention."""
        if self.narrowed:
            self._result = self._cursor.compute_mask(scores.reshape(-1))

    def header(self) -> bytes:
        """What a second pass appends, once the thought has ended or has to."""
        return (self._result and self._result.forcing) or header_bytes(self._cursor)

    def forced(self) -> bytes:
        """The bytes that every continuation starts with."""
        return forced_bytes(self._cursor)

    def drain(self, final: bool = False) -> list[Event]:
        """The text that is new since the last drain, in whole characters and without markers."""
        return self._stream.drain(self._setup, self._cursor.step, final=final)

    @property
    def start_state(self) -> StartState:
        return self._cursor.start_state

    @property
    def phase(self) -> Phase:
        return self._cursor.step.scan.phase

    @property
    def finished(self) -> bool:
        """Whether an end token, a stop string or `max_tokens` has been reached."""
        return self._cursor.finished

    def _begin(self, row: Row) -> None:
        """Start a reply, after those of the ids that are its prompt."""
        ids = row if isinstance(row, list) else row.tolist()
        vocabulary, prompt = self._setup.vocabulary, self._prompt
        length = len(ids) if prompt is None else _prompt_length(vocabulary, prompt, ids)
        if prompt is None:
            prompt = vocabulary.decode(ids if self.profile.closings else ()).decode(
                errors="replace"
            )
        self.reset()
        self._cursor = Cursor(self._setup, prompt)
        self._history.follow(row[:length])
        self._prompt_length = length
        if length < len(ids):
            self.observe(row)

    def _is_next_turn(self, new: list[int], undone: int) -> bool:
        """Whether a leap in the history goes past the end of a reply, as a longer chat does."""
        then = self._cursor.fork()
        then.rollback(undone)
        return bool(then.step.ended) or not self._setup.vocabulary.eos_ids.isdisjoint(new[:-1])


def _likely_start(setup: Setup) -> Cursor:
    """Until the prompt is known, assume the one that asks least of the cap and the prefill."""
    try:
        return Cursor(setup, "".join(setup.profile.closings[:1]))
    except OptionError:
        if not setup.profile.closings:
            raise
        return Cursor(setup, "".join(setup.profile.openers[:1]))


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
