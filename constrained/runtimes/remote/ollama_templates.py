"""The chat template of an Ollama model, which Ollama's API does not show as Jinja."""

from __future__ import annotations

import json
import mmap
import re
import struct
import uuid
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from ipaddress import ip_address
from pathlib import Path
from typing import Any

from ...errors import TemplateError
from ...profiles.templates import BoundTemplate
from ...reply import REASONING_FIELDS
from .client import Client, RefusalError, retrying

_MODEL_FILE = re.compile(r"^FROM (.+sha256-[0-9a-f]{64})$", re.MULTILINE)
_KEY = b"tokenizer.chat_template"
_STRING_TYPE = 8
_MOST_METADATA = 64 << 20
_NO_TEMPLATE = ("", "{{ .Prompt }}")


def chat_template(client: Client, request: Mapping[str, Any], shown: Mapping[str, Any]) -> str:
    """Return the Jinja in the model's file, or else a template that has Ollama render each chat.

    `request` names the model and its options, and `shown` is the answer of `/api/show`.
    """
    modelfile, own = shown.get("modelfile", ""), shown.get("template", "").strip()
    if "{%" in own:
        return str(own)
    if _is_local(client.host):
        for path in _MODEL_FILE.findall(modelfile):
            if template := _template_in_file(Path(path)):
                return template
    if own in _NO_TEMPLATE and not re.search(r"^RENDERER ", modelfile, re.MULTILINE):
        problem = f"{client.name} has no chat template for this model; give load a template"
        return f"{{{{ raise_exception({json.dumps(problem)}) }}}}"
    renderer = _Renderer(client, request, "thinking" in shown.get("capabilities", ()))
    # Detection looks for markers in a template's constants, and keeps its findings by the text.
    template = BoundTemplate(
        f"{{# Ollama renders this template. {uuid.uuid4()} #}}"
        f"{{% set source = {json.dumps(own, ensure_ascii=False)} %}}"
        "{{ render_chat(messages, tools, enable_thinking | default(none)) }}"
    )
    template.functions = {"render_chat": renderer.render}
    return template


class _Renderer:
    """Asks Ollama for the prompt that it would give the model for a chat."""

    def __init__(self, client: Client, request: Mapping[str, Any], can_think: bool):
        self._client = client
        self._request = request
        self._can_think = can_think
        self._ask = lru_cache(64)(self._ask_uncached)

    def render(self, messages: Sequence[Any], tools: object, think: bool | None) -> str:
        chat = {"messages": list(map(_as_ollama_message, messages)), "tools": tools}
        return self._ask(json.dumps(chat | {"think": think if self._can_think else None}))

    def _ask_uncached(self, chat: str) -> str:
        # A version that did not know the last field would reply instead, so keep that short.
        options = {**self._request["options"], "num_predict": 1}
        body = {**self._request, **json.loads(chat), "options": options, "stream": False}
        body |= {"truncate": False, "shift": False, "_debug_render_only": True}
        try:
            answer = retrying(lambda: self._client.ask("/api/chat", body))
        except RefusalError as error:
            raise (TemplateError(str(error)) if error.status == 400 else error) from None
        if "_debug_info" not in answer:
            raise TemplateError(f"{self._client.name} shows no prompt; give load a template")
        return str(answer["_debug_info"]["rendered_template"])


def _as_ollama_message(message: Mapping[str, Any]) -> dict[str, Any]:
    thought = next(filter(None, map(message.get, REASONING_FIELDS)), "")
    kept = {key: message[key] for key in ("tool_calls", "tool_call_id") if message.get(key)}
    if message["role"] == "tool" and "name" in message:
        kept["tool_name"] = message["name"]
    return {"role": message["role"], "content": message.get("content"), "thinking": thought} | kept


def _is_local(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _template_in_file(path: Path) -> str | None:
    """Return the template in a GGUF file's metadata, if the file can be read and has one."""
    entry = struct.pack("<Q", len(_KEY)) + _KEY + struct.pack("<I", _STRING_TYPE)
    with (
        suppress(OSError, ValueError),
        path.open("rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        if data[:4] == b"GGUF" and (at := data.find(entry, 0, _MOST_METADATA)) >= 0:
            start = at + len(entry) + 8
            return data[start : start + int.from_bytes(data[start - 8 : start], "little")].decode()
    return None
