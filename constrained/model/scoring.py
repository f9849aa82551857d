"""Answering with a label: the model may think, and then every label is scored."""

from __future__ import annotations

from dataclasses import replace

from ..errors import OptionError
from ..masks import Mask, Scores
from ..reply import Event, Reply
from ..runtimes.protocol import RemoteSession, Runtime, Sampling
from ..runtimes.sampler import Sampler
from ..runtimes.tokenizing import natural
from ..tasks.classification import Question
from ..tasks.search import LabelSearch
from .loop import Generation


class Scoring:
    """A request that runs as `generation` does up to its answer, and from there scores labels.

    The generation's format must be the question's, and it must not jump forward.
    """

    def __init__(self, runtime: Runtime, generation: Generation, question: Question):
        if generation.cursor.step.text.size:
            raise OptionError("classify scores whole labels, so prefill must not begin the answer")
        self.session = generation.session
        self._remote = self.session if isinstance(self.session, RemoteSession) else None
        self._runtime = runtime
        self._generation = generation
        self._question = question
        self._search: LabelSearch | None = None
        self._root = list(generation.history)
        """The history that the labels follow."""

    @property
    def history(self) -> list[int]:
        if self._search is None:
            return self._generation.history
        return [*self._root, *(self._search.path or ())]

    def wait(self) -> None:
        self._generation.wait()

    def skip(self) -> bool:
        return self._search is not None or self._generation.skip()

    def draft(self) -> list[int]:
        rest = self._search.rest() if self._search else b""
        return natural(self._runtime, rest) if rest else []

    def sample(self) -> None:
        step = self._generation.cursor.step
        if self._search is not None:
            self._search.extend(self._scores())
            return
        if not step.scan.held:
            self._root = list(self.history)
            if step.scan.phase != "reasoning" and self._begins_answer(scores := self._scores()):
                search = self._start_search(b"")
                search.extend(self._listing_a_label(search) if self._remote else scores)
                return
        self._generation.sample()
        if size := self._generation.cursor.step.text.size:
            # The answer began by chance, or inside a token that also ends a marker.
            written = self._runtime.vocabulary.decode(self.history[len(self._root) :])
            self._start_search(written[:-size].lstrip())

    def events(self) -> list[Event]:
        if self._search is None:
            return self._generation.events()
        return [] if self._search.path is not None else [Event("done", reply=self._reply())]

    def _scores(self) -> Scores:
        """Return the model's scores after `history`. The search reads the model only here."""
        return self.session.scores(self.history)

    def _listing_a_label(self, search: LabelSearch) -> Scores:
        """Return the scores again, once a server has been asked until a label is in its list."""
        assert self._remote is not None
        size = len(self._runtime.vocabulary)
        self._remote.scores_among(self.history, Mask.allowing(size, search.next_tokens()))
        return self._scores()

    def _begins_answer(self, scores: Scores) -> bool:
        """Whether the model's first choice is a label, rather than a marker or whitespace."""
        cursor = self._generation.cursor.fork()
        result = cursor.compute_mask(scores)
        cursor.advance(Sampler(Sampling()).draw(scores.copy(), result.mask), result)
        return cursor.step.text.size > 0

    def _start_search(self, lead: bytes) -> LabelSearch:
        names = [lead + option.encode() for option in self._question.format.options]
        self._search = LabelSearch(names, self._runtime.vocabulary, self._question.weigh)
        return self._search

    def _reply(self) -> Reply:
        assert self._search is not None
        probabilities, labels = self._search.probabilities(), self._question.labels
        best = labels[int(probabilities.argmax())]
        cursor = self._generation.cursor
        so_far = cursor.reply(len(self.session.prompt_ids))
        if self._remote:
            self._remote.stop()
            so_far = replace(so_far, warnings=[*so_far.warnings, *self._remote.warnings])
        tokens = so_far.usage.completion_tokens + len(self._runtime.tokenize(best.name)) + 1
        return replace(
            so_far,
            content=best.name,
            finish_reason="stop",
            usage=replace(so_far.usage, completion_tokens=tokens),
            interventions=[name for name in so_far.interventions if name != "answer_closed"],
            error=None,
            raw=so_far.raw.removesuffix(so_far.content) + best.name,
            _value=best.value,
            confidence={"": float(probabilities.max())},
            overruled=[],
            probabilities={
                label.name: float(share) for label, share in zip(labels, probabilities, strict=True)
            },
        )
