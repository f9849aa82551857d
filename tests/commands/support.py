"""A model without weights whose answer depends on its prompt, for the commands to load."""

import json
import sys

import numpy as np

from constrained.cli import main
from constrained.commands import requesting
from tests.runtimes.scripted import Scripted

TEMPLATE = (
    "{% for m in messages %}<{{ m.role }}>{{ m.content }}\n{% endfor %}"
    "{% if add_generation_prompt %}<assistant>{% endif %}"
)


class Answering(Scripted):
    """Wants to write `answer(last user message)`. A `~` makes it unsure of the next byte."""

    def __init__(self, answer, context=100_000):
        self.context, self.answer, self.prompts = context, answer, []
        super().__init__(TEMPLATE)

    def start(self, prompt, sampling):
        return _Session(self, prompt.text)

    def evaluate(self, queries, draft=list):
        return [True] * len(queries)

    def close(self):
        pass


class _Session:
    def __init__(self, runtime, prompt):
        self._runtime, self._prompt, self._text = runtime, prompt, None
        self.prompt_ids = list(prompt.encode())

    def scores(self, history):
        if self._text is None:
            self._runtime.prompts.append(self._prompt)
            message = self._prompt.rpartition("<user>")[2].removesuffix("\n<assistant>")
            self._text = self._runtime.answer(message).encode()
        written = bytes(history[len(self.prompt_ids) :])
        scores = np.zeros(len(self._runtime.vocabulary), np.float32)
        scores[list(b'"]}')] = 1  # Once off its text, it closes what is open.
        pieces = self._text.split(b"~")
        text = b"".join(pieces)
        unsure = np.cumsum([len(piece) for piece in pieces[:-1]])
        goes_on = text.startswith(written) and written != text
        scores[text[len(written)] if goes_on else 256] = 5 if len(written) in unsure else 20
        return scores


def use(monkeypatch, answer, context=100_000):
    """Makes every command load an `Answering` model, and returns the prompts that it reads."""
    prompts = []

    def open_model(*_, **__):
        runtime = Answering(answer, context)
        runtime.prompts = prompts
        return runtime.model

    monkeypatch.setattr(requesting, "open_model", open_model)
    return prompts


def echo(message):
    return message.partition("\n")[0]


def dictated(message):
    """Answers with what `says` has put in the text."""
    return bytes.fromhex(message.rpartition("=> ")[2].partition("\n")[0]).decode()


def says(text, answer):
    """Returns a text to which `dictated` gives `answer`. It spells no value of that answer."""
    written = answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False)
    return f"{text} => {written.encode().hex()}"


PERSON = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "home": {"type": "object", "properties": {"floor": {"type": "integer"}}},
        "pets": {"type": "array", "items": {"type": "string"}},
    },
    "required": ["name"],
    "additionalProperties": False,
}

PROGRAM = [sys.executable, "-m", "tests.commands.support"]
"""The command line in a process of its own, with a model that echoes its prompt."""

if __name__ == "__main__":
    requesting.open_model = lambda *_, **__: Answering(echo).model
    sys.exit(main())
