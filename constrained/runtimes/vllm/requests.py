"""What a request to vLLM says under `constrained`, and the cursor that it gets."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from typing_extensions import Unpack

from ...caching import cached
from ...engine.cursor import Cursor
from ...engine.setup import Setup
from ...errors import OptionError
from ...formats.compile import compile_format
from ...formats.schema import read_format
from ...formats.types import Choice, Grammar, Regex
from ...options import Options, Settings
from ...profiles import FAMILIES, Profile
from ...profiles.detection import detect
from ...tools import read_tools
from ...vocabulary import Vocabulary
from ..huggingface import template_of, vocabulary_of

KEY = "constrained"

_TEXT_FORMATS: dict[str, Any] = {"regex": Regex, "choice": Choice, "grammar": Grammar}
_BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<end>"], eos_ids=[256])


def extra_args(
    format: Any, *, profile: str | None = None, **options: Unpack[Options]
) -> dict[str, str]:
    """For `SamplingParams(extra_args=...)`, or a request's `vllm_xargs`. Takes any format."""
    request: dict[str, Any] = {**options, "profile": profile}
    if "tools" in options:
        request["tools"] = read_tools(options["tools"] or ())
    match format:
        case Regex():
            request["regex"] = format.pattern
        case Choice():
            request["choice"] = format.options
        case Grammar():
            request["grammar"] = format.text
        case _ if format is not None:
            request["format"] = read_format(format).load()[0]
    return {KEY: json.dumps(request)}


def check(extra: Mapping[str, Any] | None) -> None:
    """Raise for a request that could work with no model. vLLM shows no tokenizer here."""
    if extra and KEY in extra:
        format, profile, settings = _read(extra[KEY])
        compile_format(format, _BYTES, settings)
        if settings.tools:
            Setup(_BYTES, None, profile or FAMILIES["think"], settings)


class Host:
    """A served model, as far as its replies go."""

    def __init__(self, tokenizer: Any, more_ends: Iterable[int]):
        self.vocabulary = vocabulary_of(tokenizer, more_ends)
        self._profile = _detected(template_of(tokenizer), self.vocabulary)

    def cursor(
        self,
        extra: Mapping[str, Any],
        prompt_ids: Sequence[int],
        max_tokens: int | None,
        format: Any = None,
    ) -> Cursor:
        given, profile, settings = _read(extra.get(KEY))
        caps = [cap for cap in (max_tokens, settings.max_tokens) if cap is not None]
        settings = replace(settings, max_tokens=min(caps, default=None), confidence=False)
        setup = Setup(self.vocabulary, format or given, profile or self._profile, settings)
        return Cursor(setup, self.vocabulary.decode(prompt_ids).decode(errors="replace"))


@cached()
def _detected(template: str | None, vocabulary: Vocabulary) -> Profile:
    return detect(template, vocabulary).profile


def _read(request: object) -> tuple[Any, Profile | None, Settings]:
    if isinstance(request, str):
        try:
            request = json.loads(request)
        except (ValueError, RecursionError) as error:
            raise OptionError(f"{KEY!r} is not JSON: {error}") from None
    if not isinstance(request, Mapping):
        raise OptionError(f'{KEY!r} must be an object, such as {{"format": "json"}}')
    options = dict(request)
    formats = [kind(options.pop(name)) for name, kind in _TEXT_FORMATS.items() if name in options]
    format, profile = options.pop("format", None), options.pop("profile", None)
    # A client must not name a file of the server.
    if isinstance(format, str) and format != "json":
        raise OptionError('format must be a JSON Schema, as an object, or "json"')
    if profile is not None and not (isinstance(profile, str) and profile in FAMILIES):
        raise OptionError(f"profile must be one of {', '.join(FAMILIES)}, not {profile!r}")
    if len(formats) + (format is not None) > 1:
        raise OptionError("give one of format, regex, choice and grammar")
    chosen = None if profile is None else FAMILIES[profile]
    return formats[0] if formats else format, chosen, Settings.of(options)
