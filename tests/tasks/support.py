"""A runtime with no weights, whose model gives each of a few whole replies a set probability."""

import numpy as np

from constrained import Model, Vocabulary

TEMPLATE = (
    "{% for m in messages %}[{{ m.role }}]{{ m.content }}"
    "{% for c in m.tool_calls or [] %}{{ c.function | tojson }}{% endfor %}{{ '\\n' }}{% endfor %}"
    "{{ tools | tojson if tools else '' }}[assistant]"
)
END = 256


class Speaker:
    """`replies` maps whole replies to probabilities, or is a function from a prompt to such a map.

    Each token is a byte, or one of `words`.
    """

    bos_token, eos_token, parallel, template = "", "<end>", 4, TEMPLATE
    image_part, published_sampling = None, None

    def __init__(self, replies, *, words=(), context=100_000, profile=None):
        self.replies = replies if callable(replies) else lambda _: replies
        self.context = context
        tokens = [*(bytes([byte]) for byte in range(END)), b"<end>", *map(str.encode, words)]
        self.vocabulary = Vocabulary(tokens, [END], [END])
        self.model = Model(self, profile=profile)
        self.prompts, self.passes = [], 0

    def tokenize(self, text):
        return self.vocabulary.spell(text.encode())

    def start(self, prompt, sampling):
        self.prompts.append(prompt.text)
        return _Session(self, prompt.text)

    def evaluate(self, queries, draft=list):
        self.passes += len(queries)
        return [True] * len(queries)

    def close(self):
        pass


class _Session:
    def __init__(self, speaker, prompt):
        self.prompt_ids = speaker.tokenize(prompt)
        replies = speaker.replies(prompt)
        replies = {replies: 1.0} if isinstance(replies, str) else replies
        self._replies = {text.encode(): share for text, share in replies.items()}
        self._vocabulary = speaker.vocabulary

    def scores(self, history):
        written = self._vocabulary.decode(history[len(self.prompt_ids) :])
        weights = np.full(len(self._vocabulary), 1e-12)
        for reply, share in self._replies.items():
            if reply.startswith(written):
                weights[[*self._vocabulary.spell(reply[len(written) :]), END][0]] += share
        return np.log(weights).astype(np.float32)
