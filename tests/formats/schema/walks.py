"""Answers written at random under the real masks."""

import warnings

import numpy as np

from constrained import Processor, Vocabulary

END = 256
BYTES = Vocabulary([*(bytes([byte]) for byte in range(256)), b"<end>"], eos_ids=[END])


def random_reply(format, seed, *, max_tokens=400, **options):
    """What a model with random tastes answers. Some never stop, so the cap has to end them."""
    random = np.random.default_rng(seed)
    tastes = random.normal(0, 1.5, END + 1)
    tastes[list(b'"{[,:0123456789.')] += random.uniform(0, 4)
    tastes[list(b" \t\r\n")] -= 6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        processor = Processor(BYTES, format, max_tokens=max_tokens, **options)
    ids = [0]
    while ids[-1] != END and len(ids) <= max_tokens:
        scores = (tastes + random.gumbel(size=END + 1)).astype(np.float32)
        ids.append(int(processor(ids, scores).argmax()))
    return processor.reply(ids)
