"""Logits processors that make a real runtime's random model want a given text, or watch it."""

import numpy as np


class Script:
    """Wants to write one of `texts`, then to end its turn.

    It goes on with the text that the history has got furthest into. Where that is masked, it
    tries the others, so a second text says what it wants after an intervention.
    """

    def __init__(self, vocabulary, *texts):
        self.vocabulary = vocabulary
        self.texts = [text.encode() for text in texts]

    def __call__(self, input_ids, scores):
        written = self.vocabulary.decode(input_ids.reshape(-1).tolist())
        bias = np.zeros(scores.shape, dtype=np.float32)
        progress = [(_overlap(written, text), -at) for at, text in enumerate(self.texts)]
        for rank, (done, at) in enumerate(sorted(progress), 1):
            rest = self.texts[-at][done:]
            wanted = self.vocabulary.prefixes_of(rest) if rest else [max(self.vocabulary.eos_ids)]
            for length, token in enumerate(wanted):
                bias[..., token] = 2000 * rank + 40 * length
        return scores + (bias if isinstance(scores, np.ndarray) else type(scores)(bias))


class Watcher:
    """Keeps each history that it is shown."""

    def __init__(self):
        self.histories = []

    def __call__(self, input_ids, scores):
        self.histories.append(input_ids.reshape(-1).tolist())
        return scores


def _overlap(written, text):
    return next(size for size in range(len(text), -1, -1) if written.endswith(text[:size]))
