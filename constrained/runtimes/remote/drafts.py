"""What a server writes ahead of the loop, with no mask."""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import suppress
from threading import Thread
from typing import NamedTuple

from ...errors import ModelError
from ..tokenizing import shared_length


class Prediction(NamedTuple):
    """A token that the server sampled, and the log-probabilities that it reported there."""

    token: int
    logprob: float | None = None
    top: Mapping[int, float] = {}


Predictions = Generator[Prediction, None, None]


class Draft:
    """The server's continuation of `start`, read from its stream only as far as it is needed."""

    def __init__(self, start: Sequence[int], stream: Predictions):
        self.is_open = True
        self._start = len(start)
        self._tokens = list(start)
        self._predictions: list[Prediction] = []
        self._stream = stream
        self._cancelling: Thread | None = None

    def after(self, history: list[int]) -> Prediction | None:
        """Return what the server sampled after `history`, or None if it never got there."""
        tokens = self._tokens
        if len(history) < self._start:
            return None
        while shared_length(history, tokens) == min(len(history), len(tokens)):
            if len(tokens) > len(history):
                return self._predictions[len(history) - self._start]
            if not self._read():
                break
        return None

    def finish(self) -> None:
        """Read the rest of the stream. If that fails, the draft merely ends early."""
        with suppress(ModelError):
            while self._read():
                pass

    def cancel(self) -> None:
        """Begin to cancel the request. What has been read stays known.

        A server notices only after its next token. A thread waits for that, so this returns now.
        """
        if self.is_open:
            self.is_open = False
            self._cancelling = Thread(target=self._stream.close, name="constrained-cancel")
            self._cancelling.start()

    def close(self) -> None:
        """Cancel the request, and wait until the server has let go of it."""
        self.is_open = False
        if self._cancelling:
            self._cancelling.join()
        self._stream.close()

    def _read(self) -> bool:
        if not self.is_open or (prediction := next(self._stream, None)) is None:
            self.is_open = False
            return False
        self._tokens.append(prediction.token)
        self._predictions.append(prediction)
        return True
