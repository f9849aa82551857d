"""A logits processor that is a language model of a few texts."""

import numpy as np

_END_OF_PROMPT = b"</think>\n\n"
_CLOSERS = (b"}", b"]", b'"', b"</", b")", b"0", b"1")


class Writer:
    """Writes each text with its weight. Once it is off all of them, it closes what is open."""

    def __init__(self, model, texts):
        self.vocabulary, self.calls = model.vocabulary, 0
        self.texts = {texts: 1} if isinstance(texts, str) else texts

    def __call__(self, input_ids, scores):
        self.calls += 1
        vocabulary = self.vocabulary
        written = vocabulary.decode(input_ids.reshape(-1).tolist()).rpartition(_END_OF_PROMPT)[2]
        weights = np.full(scores.shape, 1e-20)
        weights[..., max(vocabulary.eos_ids)] = 1e-12
        for rank, closer in enumerate(_CLOSERS, 1):
            weights[..., vocabulary.prefixes_of(closer)[-1]] = 1e-12 / 2**rank
        for text, weight in self.texts.items():
            if text.encode().startswith(written):
                rest = text.encode()[len(written) :]
                tokens = vocabulary.prefixes_of(rest) if rest else [max(vocabulary.eos_ids)]
                for rank, token in enumerate(reversed(tokens)):
                    weights[..., token] += weight * (1e-4 / rank if rank else 1)
        return np.log(weights).astype(np.float32)


def ask(model, texts, format=None, *, stream=False, **options):
    """Return the reply, or its events, from a model that writes `texts`."""
    options = {"think": False, "max_tokens": 120, "describe": False, **options}
    call = model.stream if stream else model.generate
    return call("Go.", format, logits_processors=[Writer(model, texts)], **options)
