"""Small vocabularies, and scripted scores that steer the core into a corner."""

import numpy as np

from constrained import Processor, Vocabulary

EOS = 0
CONTROL = [
    *("<|eot|>", "<|return|>", "<|eom|>", "<|start|>", "<|message|>", "<|channel|>", "<|end|>"),
    *("<|constrain|>", "<|channel>", "<channel|>", "<tool_call>", "<|pad|>"),
]
INTEGER = {
    "type": "object",
    "properties": {"n": {"type": "integer"}},
    "required": ["n"],
    "additionalProperties": False,
}


def record(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def toy(*pieces, control=CONTROL):
    """Control tokens (the first two end generation), every byte, then `pieces`."""
    extra = [piece if isinstance(piece, bytes) else piece.encode() for piece in pieces]
    tokens = [*map(str.encode, control), *(bytes([byte]) for byte in range(256)), *extra]
    return Vocabulary(tokens, eos_ids=[0, 1], special_ids=range(len(control)))


BYTES = toy()


def token(vocabulary, text):
    return vocabulary.tokens.index(text if isinstance(text, bytes) else text.encode())


def ids_of(vocabulary, text):
    return vocabulary.spell(text.encode(), special=True)


def allowed(processor, vocabulary, ids):
    """The bytes of the tokens that keep a finite score after `ids`."""
    scores = processor(list(ids), np.zeros(len(vocabulary), dtype=np.float32))
    return {vocabulary.tokens[at] for at in np.flatnonzero(np.isfinite(scores))}


def after(vocabulary, format, text, **options):
    """The tokens allowed once `text` has been generated."""
    processor = Processor(vocabulary, format, **options)
    processor.observe([])
    return allowed(processor, vocabulary, ids_of(vocabulary, text))


def run(processor, vocabulary, liking, limit=6000):
    """Greedy decoding. `liking(ids)` lists favourite tokens, best first; letters break ties."""
    base = np.array(
        [data.isalnum() - data.isspace() for data in vocabulary.tokens], dtype=np.float32
    )
    ids = []
    while len(ids) < limit and not vocabulary.eos_ids.intersection(ids[-1:]):
        scores = base.copy()
        for rank, favourite in enumerate(liking(ids)):
            scores[favourite] = max(scores[favourite], 100 - rank)
        ids.append(int(processor(ids, scores).argmax()))
    return processor.reply(ids)


def write(vocabulary, format, script, then=("<|eot|>",), **options):
    """The reply of a model that follows `script` where it may, and afterwards cycles `then`."""
    wanted = ids_of(vocabulary, script) if isinstance(script, str) else script
    cycle = [token(vocabulary, text) for text in then]
    at = 0

    def liking(ids):
        nonlocal at
        current = wanted[at] if at < len(wanted) else cycle[(at - len(wanted)) % len(cycle)]
        at += bool(ids) and ids[-1] == current
        return [wanted[at] if at < len(wanted) else cycle[(at - len(wanted)) % len(cycle)]]

    return run(Processor(vocabulary, format, **options), vocabulary, liking)


def prefer(vocabulary, format, *favourites, **options):
    """The reply of a model that always ranks the same tokens first."""
    ids = [token(vocabulary, text) for text in favourites]
    return run(Processor(vocabulary, format, **options), vocabulary, lambda _: ids)
