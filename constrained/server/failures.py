"""Why a request was not answered, with the HTTP status that tells a client whether to retry."""

from __future__ import annotations

import logging

from ..errors import BudgetError, ConstrainedError, GenerationError, ModelError

_log = logging.getLogger("uvicorn.error")


class Failure(Exception):
    """An error that a `Writer` can put in its protocol's form. `code` is OpenAI's name for it."""

    def __init__(self, status: int, message: str, code: str | None = None):
        super().__init__(message)
        self.status, self.message, self.code = status, message, code


def as_failure(error: Exception) -> Failure:
    """Blame `error` on the request, with a 400, or on the server. Clients retry only the latter."""
    if isinstance(error, Failure):
        return error
    if isinstance(error, BudgetError) and "the context" in str(error):
        # Clients that can shorten a history look for this code, or for these first words.
        return Failure(400, f"prompt is too long: {error}", "context_length_exceeded")
    if isinstance(error, RecursionError):
        return Failure(400, "the request is nested too deeply")
    if isinstance(error, ConstrainedError) and not isinstance(error, GenerationError | ModelError):
        return Failure(400, str(error))
    _log.error("a request failed", exc_info=error)
    if isinstance(error, ModelError):
        return Failure(503, "the model failed; the server's log says why")
    return Failure(500, "the server failed; its log says why")
