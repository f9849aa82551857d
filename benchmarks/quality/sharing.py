"""Arms that share a prompt share its steps up to where they differ, so each is computed once."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

_KEPT = 8


@dataclass(eq=False)
class _Prompt:
    """A real session, and the scores at each step after it. Of a thought's, only the best."""

    text: str
    session: Any
    steps: dict[tuple[int, ...], tuple[Any, Any]] = field(default_factory=dict)


class SharedThoughts:
    """Wraps a runtime. It is exact for greedy decoding, with one request at a time per prompt."""

    def __init__(self, runtime: Any):
        self._runtime = runtime
        self._prompts: WeakValueDictionary[str, _Prompt] = WeakValueDictionary()
        self.held: dict[str, list[_Prompt]] = {}
        """By question, its prompts. Remove a question to free them."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._runtime, name)

    def start(self, prompt: Any, sampling: Any) -> _Session:
        shared = self._prompts.get(prompt.text)
        if shared is None:
            session = self._runtime.start(prompt, replace(sampling, logits_processors=()))
            shared = self._prompts[prompt.text] = _Prompt(prompt.text, session)
            for question, prompts in list(self.held.items()):
                prompts += [shared] * (question in prompt.text)
        return _Session(shared, sampling.logits_processors, self._runtime.vocabulary)

    def evaluate(self, queries: list[tuple[_Session, list[int]]], draft: Any) -> list[bool]:
        known = [session.key(history) in session.shared.steps for session, history in queries]
        if any(known):  # Catching up costs nothing, so the others wait for a fuller batch.
            return known
        return self._runtime.evaluate([(s.shared.session, history) for s, history in queries])


class _Session:
    def __init__(self, shared: _Prompt, processors: Any, vocabulary: Any):
        self.shared = shared
        self.prompt_ids = shared.session.prompt_ids
        self._processors = processors
        self._vocabulary = vocabulary

    def key(self, history: list[int]) -> tuple[int, ...]:
        return tuple(history[len(self.prompt_ids) :])

    def scores(self, history: list[int]) -> Any:
        key = self.key(history)
        if key in self.shared.steps:
            ids, best = self.shared.steps[key]
            scores = np.full(len(self._vocabulary), -1e4, dtype=np.float32)
            scores[ids] = best
        else:
            scores = self.shared.session.scores(history).copy()
            written = self._vocabulary.decode(key)
            thinking = written.startswith(b"<think>") and b"</think>" not in written
            ids = np.argpartition(-scores, _KEPT)[:_KEPT] if thinking else slice(None)
            self.shared.steps[key] = ids, scores[ids].copy()
        for processor in self._processors:
            scores = processor(history, scores)
        return scores
