"""Real llguidance over single bytes, as the judge of what a leaf's schema allows."""

import json

from constrained import Vocabulary
from constrained.formats.guidance import GuidanceGrammar

BYTES = Vocabulary([bytes([byte]) for byte in range(256)] + [b"<end>"], eos_ids=[256])


def cursor_for(leaf):
    schema = {**leaf.to_schema(), "x-guidance": {"json_allow_general_unicode_escapes": True}}
    return GuidanceGrammar(BYTES, schema).cursor()


def allows(cursor, text):
    if not cursor.push(text.encode()):
        return False
    complete = cursor.complete()
    cursor.pop(1)
    return complete


def quoted(text):
    return json.dumps(text, ensure_ascii=False).replace("\x7f", "\\u007f")


def subschemas(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for child in value.values() if isinstance(value, dict) else value:
            yield from subschemas(child)
