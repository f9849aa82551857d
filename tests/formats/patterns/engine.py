"""A string's or a number's own matcher, over single bytes."""

import json
from types import SimpleNamespace

from constrained import Vocabulary
from constrained.formats.json.matcher import JsonFormat
from constrained.formats.schema.shapes import Union
from constrained.options import Settings

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [b"<end>"], eos_ids=[256])


def matcher_for(leaf):
    schema = SimpleNamespace(root=Union([leaf]), has_unique_items=False, holds_quote=None)
    return JsonFormat(schema, BYTES, Settings()).start


def allows(matcher, text):
    after = matcher.after(text.encode())
    return after is not None and after.complete


def quoted(text):
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def subschemas(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from subschemas(child)
