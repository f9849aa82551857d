"""The four ways of answering a labelled task. Each decodes its rows together, without thinking."""

from __future__ import annotations

import re

import constrained
from constrained.formats.compile import compile_format
from constrained.options import Settings
from constrained.tasks.classification import Classification
from constrained.tasks.extraction import Extraction
from constrained.tasks.labels import read_labels

from ..quality.cases import lenient
from .tasks import quoting, rows, task

OPTIONS = {"think": False, "max_tokens": 256}


def released(model, name: str, texts: list[str]) -> list[dict]:
    """Ask the released `generate`. Labels are an enum field, as its `Choice` shares no prefix."""
    spec = task(name)
    schema = spec.get("schema") or {
        "type": "object",
        "properties": {"label": {"enum": spec["labels"]}},
        "required": ["label"],
        "additionalProperties": False,
    }
    prompts = [f"{spec['instruction']}\n\nText: {text}" for text in texts]
    replies = model.generate_many(prompts, schema, **OPTIONS)
    answers = [reply.parsed if reply.valid else {} for reply in replies]
    return [{"answer": each.get("label") if "labels" in spec else each} for each in answers]


def ours(model: constrained.Model, name: str, texts: list[str], examples=()) -> list[dict]:
    """Ask `extract` or `classify`."""
    spec = task(name)
    options = {"instruction": spec["instruction"], "examples": examples, **OPTIONS}
    if "labels" in spec:
        replies = model.classify_many(texts, spec["labels"], **options)
    else:
        replies = model.extract_many(texts, quoting(spec["schema"]), **options)
    kept = ("raw", "confidence", "probabilities", "overruled", "reconsidered")
    return [
        {"answer": reply.parsed if reply.valid else None, **{k: getattr(reply, k) for k in kept}}
        for reply in replies
    ]


def ours_with_examples(model: constrained.Model, name: str, texts: list[str]) -> list[dict]:
    """Ask `extract` or `classify`, with all of the task's examples."""
    return ours(model, name, texts, rows(name, "examples"))


def free(model: constrained.Model, name: str, texts: list[str]) -> list[dict]:
    """Give the prompts of `ours_with_examples` to the model with no format, and read it kindly."""
    spec, pairs = task(name), rows(name, "examples")
    if "labels" in spec:
        asker = Classification(read_labels(spec["labels"]), spec["instruction"], pairs, False)
        chats = [asker.questions(text, lambda _: True)[0].messages for text in texts]
    else:
        schema = quoting(spec["schema"])
        compiled = compile_format(schema, model.vocabulary, Settings())
        asker = Extraction(schema, compiled, spec["instruction"], pairs)
        chats = [asker.messages(text, lambda _: True) for text in texts]
    replies = model.generate_many(chats, **OPTIONS)
    return [{"answer": _read(spec, reply.content), "raw": reply.raw} for reply in replies]


def _read(spec: dict, content: str) -> object:
    """Return the JSON in any prose or fence, or the first label that the text names."""
    if "labels" not in spec:
        return [{}, *lenient(content)][-1]
    labels = {label.casefold(): label for label in sorted(spec["labels"], key=len, reverse=True)}
    named = re.search("|".join(map(re.escape, labels)), content.casefold())
    return named and labels[named[0]]


ARMS = {"93e88d4": released, "ours": ours, "ours, examples": ours_with_examples, "free": free}
