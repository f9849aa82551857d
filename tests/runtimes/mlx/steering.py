"""What the MLX tests ask for, and processors that steer a random model into a corner."""

import mlx.core as mx

END = 2
NOTHING = -1
PROMPT = "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<think>\n"
SCHEMA = {
    "type": "object",
    "properties": {"n": {"type": "integer"}, "word": {"type": "string", "maxLength": 12}},
    "required": ["n", "word"],
    "additionalProperties": False,
}
ANSWER = '{"n": 7, "word": "é🙂"}'


def favour(logits, token):
    return logits + 50 * (mx.arange(logits.shape[-1]) == token).astype(logits.dtype)


def script(tokenizer, *pieces):
    """Favours the tokens of `pieces` in turn, then the end token. A piece is text or an id."""
    ids = [i for p in pieces for i in (tokenizer.encode(p) if isinstance(p, str) else [p])]
    shown = []

    def steer(tokens, logits):
        shown.append(len(tokens))
        position = len(tokens) - shown[0]
        return favour(logits, ids[position] if position < len(ids) else END)

    return steer


class Watched:
    """A model that records how many tokens each pass evaluates."""

    def __init__(self, model):
        self.model, self.passes = model, []

    def __call__(self, inputs, **options):
        self.passes.append(inputs.shape[1])
        return self.model(inputs, **options)

    def __getattr__(self, name):
        return getattr(self.model, name)
