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
from ...profiles import FAMILIES, Profile, resolve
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
    """Describe a format and its options in the form that a request to vLLM can carry.

    Args:
        format: Any format, or None to keep the request's own `response_format`.
        profile: The name of a family. By default the server detects it from the chat template.
        **options: The options of every entry point, such as `think_budget`.

    Returns:
        A value for a request's `vllm_xargs`, or for `SamplingParams(extra_args=...)`.

    Raises:
        FormatError: The format is of no known kind.

    Examples:
        >>> extra_args({"type": "boolean"}, think_budget=100)
        {'constrained': '{"think_budget": 100, "profile": null, "format": {"type": "boolean"}}'}
    """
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
    """Raise for a request that could work with no model, where vLLM shows us no tokenizer."""
    if extra and KEY in extra:
        format, profile, settings = _read(read_object(extra[KEY]))
        compile_format(format, _BYTES, settings)
        if settings.tools:
            Setup(_BYTES, None, profile or FAMILIES["think"], settings)


def read_object(request: object) -> dict[str, Any]:
    """Return what a request says under `constrained`, which may be an object or its JSON."""
    if isinstance(request, str):
        try:
            request = json.loads(request)
        except (ValueError, RecursionError) as error:
            raise OptionError(f"{KEY!r} is not JSON: {error}") from None
    if not isinstance(request, Mapping):
        raise OptionError(f'{KEY!r} must be an object, such as {{"format": "json"}}')
    return dict(request)


def format_fields(own: Mapping[str, Any], structured: Any) -> dict[str, Any]:
    """Translate vLLM's `StructuredOutputsParams` into our fields, unless `own` names a format."""
    if not own.keys().isdisjoint(["format", *_TEXT_FORMATS]):
        return {}
    if structured is None:
        return {"format": None}
    if structured.structural_tag is not None:
        raise OptionError(f"a structural tag is left to vLLM, so it takes no {KEY!r} options")
    for name in _TEXT_FORMATS:
        if (value := getattr(structured, name)) is not None:
            return {name: value}
    layout = {"separators": (", ", ": ")} if structured.disable_any_whitespace else {}
    schema = structured.json
    if isinstance(schema, str):
        try:
            schema = json.loads(schema)
        except (ValueError, RecursionError) as error:
            raise OptionError(f"the schema is not JSON: {error}") from None
    return {"format": "json" if schema is None else schema, **layout}


def resolved(params: Any) -> dict[str, str]:
    """Return the `extra_args` that say all that a request's `SamplingParams` ask of us."""
    own = read_object((params.extra_args or {}).get(KEY, {}))
    return {KEY: json.dumps(format_fields(own, params.structured_outputs) | own)}


class Host:
    """What the replies of a served model share: its vocabulary, profile and default options."""

    def __init__(
        self,
        tokenizer: Any,
        more_ends: Iterable[int],
        defaults: Mapping[str, Any] | None = None,
        context: int | None = None,
    ):
        self.vocabulary = vocabulary_of(tokenizer, more_ends)
        self._defaults, self._context = dict(defaults or {}), context
        if (profile := self._defaults.pop("profile", None)) is None:
            self._profile = _detected(template_of(tokenizer), self.vocabulary)
        else:
            self._profile = resolve(profile)

    @staticmethod
    def of(vllm_config: Any) -> Host:
        """Return the host of the model that vLLM is configured for, loading its tokenizer once."""
        model = vllm_config.model_config
        if (host := _hosts.get(id(model))) is None:
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(
                model.tokenizer,
                revision=model.tokenizer_revision,
                trust_remote_code=model.trust_remote_code,
            )
            ends = model.try_get_generation_config().get("eos_token_id")
            more = getattr(vllm_config, "additional_config", None)
            defaults = read_object(more.get(KEY, {})) if isinstance(more, Mapping) else {}
            context = getattr(model, "max_model_len", None)
            ends = [ends] if isinstance(ends, int) else ends or ()
            host = _hosts[id(model)] = model, Host(tokenizer, ends, defaults, context)
        return host[1]

    def build_tables(self) -> None:
        """Build the vocabulary's tables, which takes seconds, so that no request waits for them."""
        self.cursor({KEY: {"format": "json"}}, (), None).decide()

    def binds_calls(self, request: Mapping[str, Any]) -> bool:
        """Tell whether the profile of `request` knows how the model writes a tool call."""
        profile = _family(request.get("profile")) or self._profile
        return bool(profile.tool_openers) and profile.call_syntaxes != ()

    def setup(self, extra: Mapping[str, Any], max_tokens: int | None, format: Any = None) -> Setup:
        """Compile a request's `extra` arguments. A `format` takes the place of the one in them."""
        given, profile, settings = _read(self._defaults | read_object(extra.get(KEY)))
        caps = [cap for cap in (max_tokens, settings.max_tokens) if cap is not None]
        settings = replace(settings, max_tokens=min(caps, default=None), confidence=False)
        return Setup(self.vocabulary, format or given, profile or self._profile, settings)

    def cursor(
        self,
        extra: Mapping[str, Any],
        prompt_ids: Sequence[int],
        max_tokens: int | None,
        format: Any = None,
    ) -> Cursor:
        """Return a cursor at the start of a reply, which ends before the context does."""
        if self._context is not None and max_tokens is not None:
            max_tokens = max(min(max_tokens, self._context - len(prompt_ids)), 1)
        prompt = self.vocabulary.decode(prompt_ids).decode(errors="replace")
        return Cursor(self.setup(extra, max_tokens, format), prompt)


_hosts: dict[int, tuple[Any, Host]] = {}
"""The hosts by the id of their `ModelConfig`, which is kept beside each so that its id stays."""


@cached()
def _detected(template: str | None, vocabulary: Vocabulary) -> Profile:
    return detect(template, vocabulary).profile


def _family(name: object) -> Profile | None:
    """Return the family that a client names. A client must not name a file of the server."""
    if name is not None and not (isinstance(name, str) and name in FAMILIES):
        raise OptionError(f"profile must be one of {', '.join(FAMILIES)}, not {name!r}")
    return None if name is None else FAMILIES[name]


def _read(options: dict[str, Any]) -> tuple[Any, Profile | None, Settings]:
    formats = [kind(options.pop(name)) for name, kind in _TEXT_FORMATS.items() if name in options]
    format, profile = options.pop("format", None), _family(options.pop("profile", None))
    if isinstance(format, str) and format != "json":  # Any other string would name a file.
        raise OptionError('format must be a JSON Schema, as an object, or "json"')
    if len(formats) + (format is not None) > 1:
        raise OptionError("give one of format, regex, choice and grammar")
    return formats[0] if formats else format, profile, Settings.of(options)
