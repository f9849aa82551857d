"""The logits processor: it holds the grammar until the model's closing, then binds it."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Unpack

from .engine.cursor import Cursor, MaskResult
from .engine.history import FlatIds, History, TokenIds, flatten
from .engine.jump_forward import forced_bytes, header_bytes
from .engine.lookahead import look_ahead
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
    """A logits processor that masks one sequence's scores, so that its reply is valid for `format`.

    Call it before each token, with the prompt's ids and all that was sampled since. The model's
    thought is left free, and the format binds after its closing. The mask depends on the ids alone,
    so a host may rewind, repeat a call or go on to another prompt. Compiling happens here, and is
    cached.

    Args:
        vocabulary: The model's tokens as bytes.
        format: What the answer must match: a Pydantic model or other type, a JSON Schema, `"json"`,
            a `Regex`, a `Choice` or a `Grammar`. With None, the reply is only split into its parts.
        profile: How the model marks its thought and its calls: a name in `FAMILIES`, a `Profile`,
            or the path of a profile file. By default there is no thought.
        prompt: The rendered prompt, which tells whether a thought is already open. By default it is
            decoded from the ids of the first call.
        **options: The options of every entry point, such as `max_tokens`, `tools` and `stop`.

    Raises:
        FormatError: The format cannot be compiled.
        ProfileError: The profile is unknown or malformed.
        OptionError: An option is unknown, or has a value that cannot work.
        BudgetError: No valid answer fits in `max_tokens`.

    Examples:
        >>> vocabulary = Vocabulary([b"<eos>", b"true", b"false", b"maybe"], eos_ids=[0])
        >>> processor, ids = Processor(vocabulary, {"type": "boolean"}), []
        >>> while ids[-1:] != [0]:
        ...     scores = np.array([0.0, 1.0, 2.0, 3.0])  # From the model.
        ...     ids.append(int(processor(ids, scores).argmax()))
        >>> processor.reply(ids).parsed
        False
    """

    _result: MaskResult | None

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
        """Set the score of each token that may not come next to minus infinity.

        Args:
            input_ids: The ids of the prompt and of all tokens sampled since, for one sequence.
            scores: The model's logits for the next token, as one row.

        Returns:
            The masked scores. A writable array of floats is changed in place, and returned.

        Raises:
            GenerationError: `input_ids` holds a token that the format forbids.
            OptionError: The arguments have more than one row. Give each row its own `clone()`.
        """
        if not (type(scores) is np.ndarray and scores.flags.writeable and scores.dtype.kind == "f"):
            scores = np.array(scores, dtype=np.float32)
        row = scores if scores.ndim == 1 else _only_row(scores)
        self.observe(input_ids)
        self._result, self._sampling = self._cursor.compute_mask(row), True
        self._result.mask.apply(row)
        return scores

    def reply(self, input_ids: TokenIds | None = None) -> Reply:
        """Return the reply so far, with its thought, its answer and whether that is valid.

        Args:
            input_ids: The final ids. Pass them if you can, as hosts never show a processor the last
                token. Without them, that token is taken to have ended the reply wherever it could.

        Raises:
            GenerationError: The processor never ran, or the host sampled a masked token.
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
        """Forget the reply, so that the next call's ids are a new prompt."""
        self._history, self._stream = History(), Stream()
        self._prompt_length: int | None = None
        self._error: GenerationError | None = None
        # What the host was last told, and whether it has yet to show the token that it sampled.
        self._result = None
        self._sampling = self._was_over = False

    def clone(self) -> Processor:
        """Return an independent processor in the same state, such as for another batch row."""
        other = copy(self)
        other._history, other._stream = copy(self._history), copy(self._stream)
        other._cursor = self._cursor.fork()
        return other

    # The rest is for those who write an adapter or a generation loop.

    def observe(self, input_ids: TokenIds) -> None:
        """Move to the history `input_ids`, by rolling back or advancing.

        Raises:
            GenerationError: `input_ids` holds a token that the format forbids.
        """
        ids, start = flatten(input_ids), self._prompt_length
        self._error, self._sampling = None, False
        if start is not None and (token := self._history.next_token(ids)) is not None:
            try:
                self._cursor.advance(token, self._result)
            except BaseException as error:
                self._fail_at(self._history.size - 1, error)
                raise
            self._result = None
            return
        known = self._history.size
        shared = self._history.follow(ids)
        new = ids[shared:] if isinstance(ids, list) else ids[shared:].tolist()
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
            except BaseException as error:
                if is_leap and self._was_over and isinstance(error, GenerationError):
                    self._begin(ids)  # A longer prompt that happens to start with the last one.
                    return
                self._fail_at(shared + at, error)
                raise
            self._result = None

    def mask(
        self,
        input_ids: TokenIds,
        scores: Scores | Callable[[], Scores] | None = None,
        *,
        top_token: int | None = None,
    ) -> Mask:
        """Return the tokens that may follow a history, for a host that applies the mask itself.

        Args:
            input_ids: The ids of the prompt and of all tokens sampled since.
            scores: The model's raw scores, which are not changed. With them, the mask also closes
                a thought that the model would end in, keeps it from padding, and records its
                confidence. A function that gives them is called only if they matter at this
                step, which spares most copies from a device.
            top_token: The id that the scores rank first, beside such a function. Without it, use
                `closing_mask` inside a thought.

        Returns:
            The mask, whose `flags(width)` is an array of booleans. Equal masks are mostly the same
            object.

        Raises:
            GenerationError: `input_ids` holds a token that the format forbids.
        """
        self.observe(input_ids)
        if callable(scores):
            scores = scores() if self._cursor.needs_scores(top_token) else None
        self._result, self._sampling = self._cursor.compute_mask(scores), True
        return self._result.mask

    @property
    def needs_scores(self) -> bool:
        """Whether `mask` has a use for the scores here, besides an end token inside a thought."""
        return self._cursor.needs_scores()

    def closing_mask(self) -> Mask | None:
        """Return the mask to use instead if the model ranks an end token first in its thought.

        It is None outside a thought. If you use it, call `close_thought`.
        """
        return self._cursor.closing_mask().mask if self._cursor.decide().holds_thought else None

    def close_thought(self) -> None:
        """Record that `closing_mask()` was used. Call it before the next token is observed."""
        if self._cursor.decide().holds_thought:
            self._result = self._cursor.closing_mask()

    @property
    def narrowed(self) -> bool:
        """Whether the token cap or the digit limit removed tokens from the last mask."""
        return bool(self._cursor.decide().cuts)

    def weigh(self, scores: Scores) -> None:
        """Show the raw `scores` of a `narrowed` step, which tell whether it overruled the model.

        A narrowed step whose scores are never shown counts as an intervention.
        """
        if self.narrowed:
            self._result = self._cursor.compute_mask(scores.reshape(-1))

    def header(self) -> bytes:
        """Return the markers that a second pass appends, once the thought has ended or has to."""
        return (self._result and self._result.forcing) or header_bytes(self._cursor)

    def forced(self) -> bytes:
        """Return the bytes that every continuation starts with, for a host to jump forward."""
        return forced_bytes(self._cursor)

    def drain(self, final: bool = False) -> list[Event]:
        """Return the stream events that are new since the last drain.

        Args:
            final: Whether the reply is over. Until then, text that may yet turn out to be a
                marker, a stop string or half a character is held back.
        """
        return self._stream.drain(self._setup, self._cursor.step, final=final)

    @property
    def start_state(self) -> StartState:
        """Where the prompt left the reply: "reasoning", "undecided", "header" or "answer"."""
        return self._cursor.start_state

    @property
    def phase(self) -> Phase:
        """Where the reply stands now: one of the values of `start_state`, or "tool" in a call."""
        return self._cursor.step.scan.phase

    @property
    def finished(self) -> bool:
        """Whether an end token, a stop string or `max_tokens` has been reached."""
        return self._cursor.finished

    def _begin(self, given: FlatIds) -> None:
        """Start a new reply after the prompt in `given`, and follow any ids after that prompt."""
        ids = given if isinstance(given, list) else given.tolist()
        vocabulary, prompt = self._setup.vocabulary, self._prompt
        length = len(ids) if prompt is None else _prompt_length(vocabulary, prompt, ids)
        if prompt is None:
            prompt = vocabulary.decode(ids if self.profile.closings else ()).decode(
                errors="replace"
            )
        self.reset()
        self._cursor = Cursor(self._setup, prompt)
        if self._cursor.start_state != "answer":
            look_ahead(self._setup.format)
        self._history.follow(given[:length])
        self._prompt_length = length
        if length < len(ids):
            self.observe(given)

    def _fail_at(self, size: int, error: BaseException) -> None:
        """Cut the history to the `size` ids that the cursor took before `error` stopped it."""
        self._history.size = size
        self._error = error if isinstance(error, GenerationError) else None

    def _is_next_turn(self, new: list[int], undone: int) -> bool:
        """Return whether the `new` ids go past the end of a reply, as a longer chat's prompt does.

        They follow the history less its last `undone` ids.
        """
        then = self._cursor.fork()
        then.rollback(undone)
        return bool(then.step.ended) or not self._setup.vocabulary.eos_ids.isdisjoint(new[:-1])


def _likely_start(setup: Setup) -> Cursor:
    """Return a cursor for an unknown prompt, taken to be the one that asks least of the cap."""
    try:
        return Cursor(setup, "".join(setup.profile.closings[:1]))
    except OptionError:
        if not setup.profile.closings:
            raise
        return Cursor(setup, "".join(setup.profile.openers[:1]))


def _only_row(scores: Scores) -> Scores:
    """Return the one row of a batch of `scores`, or raise `OptionError` if it has more."""
    if scores.ndim != 2 or len(scores) != 1:
        raise OptionError(
            f"scores has the shape {scores.shape}, but a processor follows one sequence; "
            "give each row its own clone()"
        )
    row: Scores = scores[0]
    return row


def _prompt_length(vocabulary: Vocabulary, prompt: str, ids: list[int]) -> int:
    """Return how many of the first call's ids are the prompt: all, unless they go on after it."""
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
