"""Keeps llama.cpp's log off the user's terminal."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import llama_cpp

_ERROR_LEVEL = 4

# Any C function that ignores its arguments will do. A Python callback would swallow Ctrl-C.
SILENT = ctypes.cast(llama_cpp.llama_max_devices, llama_cpp.llama_log_callback)


@contextmanager
def logging_to(callback: Any) -> Iterator[None]:
    """Send llama.cpp's log, which the whole process shares, to `callback` within the block."""
    previous, user_data = llama_cpp.llama_log_callback(), ctypes.c_void_p()
    llama_cpp.llama_log_get(ctypes.byref(previous), ctypes.byref(user_data))
    llama_cpp.llama_log_set(callback, None)
    try:
        yield
    finally:
        llama_cpp.llama_log_set(previous, user_data)


@contextmanager
def collecting_errors() -> Iterator[list[str]]:
    """Give a list of the errors that llama.cpp logs in the block. Its exceptions leave them out."""
    errors: list[str] = []

    def collect(level: int, text: bytes, _: object) -> None:
        if level == _ERROR_LEVEL:
            errors.append(text.decode(errors="replace").strip())

    with logging_to(llama_cpp.llama_log_callback(collect)):
        yield errors
