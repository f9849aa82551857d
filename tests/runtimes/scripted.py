"""A runtime with no weights and a clock of its own, whose model wants to write one text."""

import numpy as np

from constrained import Vocabulary
from constrained.model import Model


class Scripted:
    """Each token is a byte, or one of the `control` tokens. A batch takes a second of `now`."""

    bos_token, eos_token, context, parallel = "", "<end>", 100_000, 2
    image_part, published_sampling = None, None

    def __init__(self, template, text="", control=()):
        self.template, self.text = template, text.encode()
        tokens = [*(bytes([byte]) for byte in range(256)), b"<end>", *map(str.encode, control)]
        self.vocabulary = Vocabulary(tokens, [256], range(256, len(tokens)))
        self.model = Model(self)
        self.now, self.batches, self.room = 0.0, 0, self.parallel
        self.stalls = {}
        """More seconds, by the number of the batch."""
        self.prompt_ids = [0]

    def tokenize(self, text):
        return self.vocabulary.spell(text.encode(), special=True)

    def start(self, prompt, sampling):
        self.prompt = prompt
        return self

    def evaluate(self, queries, draft=list):
        self.batches += 1
        self.now += 1 + self.stalls.get(self.batches, 0)
        return [at < self.room for at in range(len(queries))]

    def scores(self, history):
        written = self.vocabulary.decode(history[1:])
        scores = np.zeros(len(self.vocabulary), np.float32)
        goes_on = self.text.startswith(written) and written != self.text
        scores[self.text[len(written)] if goes_on else 256] = 20
        return scores
