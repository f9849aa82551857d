"""What can be wrong with a transcript, why it usually happens, and what to do about it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class FindingKind(Enum):
    """A kind of finding. One that is not `repairable` is left as it is."""

    DROPPED_OPENER = (
        "closing with no opener",
        "the opener was in the prompt, so the captured reply starts inside its thought",
        "constrained repair restores the opener",
    )
    DOUBLED_OPENER = (
        "opener written twice",
        "the opener was added to a reply that had its own",
        "constrained repair keeps one",
    )
    UNCLOSED = (
        "thought that never closes",
        "the token limit or a stop string cut the reply short",
        "generate it again with more tokens, or remove the row",
    )
    STRAY_MARKER = (
        "unbalanced marker inside an answer or a reasoning field",
        "the model closed its thought twice, or quotes a marker",
        "read the turn, and edit or remove it if the marker is not meant",
    )
    OTHER_FAMILY = (
        "markers of another family",
        "another model wrote the turn, or the profile is wrong",
        "repair these rows with their own profile",
    )
    UNREADABLE = (
        "unreadable line",
        "the file was cut short, or is not JSON Lines with messages or conversations in each row",
        "correct or remove the line",
    )

    def __init__(self, label: str, cause: str, fix: str):
        self.label, self.cause, self.fix = label, cause, fix

    @property
    def repairable(self) -> bool:
        return self in (FindingKind.DROPPED_OPENER, FindingKind.DOUBLED_OPENER)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    detail: str
    """Where in the row, or why the row cannot be read."""

    def __str__(self) -> str:
        return f"{self.kind.label}: {self.detail}"
