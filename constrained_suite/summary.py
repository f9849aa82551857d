"""The figures of a run, as the terminal and the report both show them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from .cases import CASES
from .records import Result
from .verdicts import Judgement, judge

_UNMEASURED = "unmeasured"


@dataclass(frozen=True)
class SummaryRow:
    result: Result
    judgement: Judgement

    def cells(self) -> dict[str, str]:
        reply, judgement = self.result.reply, self.judgement
        boxes, marks = judgement.scores.boxes, judgement.scores.fields.values()
        figures = {
            "valid": "yes" if judgement.json_valid else "no",
            "hits": boxes and f"{boxes.declared.hits}/{boxes.total}",
            "IoU": boxes and f"{boxes.declared.iou:.2f}",
            "fields": marks and f"{sum(m.right for m in marks)}/{sum(m.total for m in marks)}",
            "tokens": "?" if reply.completion_tokens is None else str(reply.completion_tokens),
            "secs": f"{reply.seconds:.0f}",
        }
        shown = {
            name: str(text) if text and not reply.error else "-" for name, text in figures.items()
        }
        return {"case": self.result.case, "verdict": judgement.verdict} | shown


@dataclass(frozen=True)
class Figure:
    """One line of a summary. `share` is what a threshold is held against, where there is one."""

    label: str
    text: str
    share: float | None = None


def rows_of(results: Iterable[Result]) -> list[SummaryRow]:
    return [SummaryRow(result, judge(CASES[result.case], result.reply)) for result in results]


def summarise(rows: Sequence[SummaryRow]) -> dict[str, Figure]:
    """A failed request or a missing answer counts as zero, so that it cannot raise a share."""
    judged = [row.judgement for row in rows]
    replies = [row.result.reply for row in rows]
    boxes = [j.scores.boxes for j in judged if j.scores.boxes]
    marks = [mark for j in judged for mark in j.scores.fields.values()]
    sought = sum(score.total for score in boxes)

    def share(label: str, right: int, total: int) -> Figure:
        return Figure(label, f"{right}/{total}", right / total) if total else Figure(label, "-")

    def cases(label: str, findings: Iterable[object]) -> Figure:
        return share(label, sum(map(bool, findings)), len(rows))

    def count(label: str, findings: Iterable[object], known: bool = True) -> Figure:
        return Figure(label, str(sum(map(bool, findings))) if known else _UNMEASURED)

    def iou(label: str, best: bool) -> Figure:
        total = sum((s.best_fit if best else s.declared).iou * s.total for s in boxes)
        return Figure(label, f"{total / sought:.2f}" if sought else "-")

    told = any(reply.interventions is not None for reply in replies)
    closed_thoughts = ("thinking_closed" in (reply.interventions or ()) for reply in replies)
    tokens = [reply.completion_tokens for reply in replies if reply.completion_tokens is not None]
    return {
        "valid": cases("valid JSON", (j.json_valid for j in judged)),
        "closed": count("answer closed by the engine", (j.engine_closed for j in judged), told),
        "thought": count("thought closed by the engine", closed_thoughts, told),
        "salvaged": count("read only by salvage", (j.salvage and not j.json_valid for j in judged)),
        "shape": cases("right shape", (j.right_shape for j in judged)),
        "usable": cases("usable", (j.usable for j in judged)),
        "capped": count("capped", (j.capped for j in judged)),
        "echo": count("echo", (j.echo for j in judged)),
        "loop": count("loop", (j.loop for j in judged)),
        "errors": count("failed requests", (reply.error for reply in replies)),
        "climbed": count("climbed the ladder", (row.result.earlier for row in rows)),
        "hits": share("hits, as declared", sum(s.declared.hits for s in boxes), sought),
        "best_hits": share("hits, best fit", sum(s.best_fit.hits for s in boxes), sought),
        "iou": iou("mean IoU, as declared", best=False),
        "best_iou": iou("mean IoU, best fit", best=True),
        "fields": share("fields right", sum(m.right for m in marks), sum(m.total for m in marks)),
        "tokens": Figure("tokens generated", str(sum(tokens)) if tokens else _UNMEASURED),
        "seconds": Figure("seconds", f"{sum(reply.seconds for reply in replies):.0f}"),
    }
