"""Which requests a run makes: those not yet answered, rung by rung up the context ladder."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from .cases import CASES, Case
from .records import Attempt, Budget, Result, Settings
from .store import Store
from .verdicts import judge

Progress = Callable[[Sequence[Case], Budget], Iterable[Case]]


class Target(Protocol):
    def ask(self, case: Case, budget: Budget) -> Attempt:
        """A failure of this request alone is an `Attempt`. One that ends the run is raised."""

    def close(self) -> None: ...


def run(
    target: Target,
    cases: Sequence[Case],
    settings: Settings,
    store: Store,
    *,
    climb: int = 0,
    force: bool = False,
    progress: Progress = lambda cases, budget: cases,
) -> None:
    """Ask what `store` lacks, and save each reply as it comes. `force` asks everything again."""
    due = {c.name: 0 if force else _due_rung(store.results.get(c.name), climb) for c in cases}
    for rung in range(climb + 1):
        budget = settings.budget.doubled(rung)
        waiting = [case for case in cases if due[case.name] == rung]
        for case in progress(waiting, budget) if waiting else ():
            before = store.results[case.name] if rung else None
            earlier = (*before.earlier, before.reply)[:rung] if before else ()
            result = Result.of(case, settings, *earlier, target.ask(case, budget))
            store.add(result)
            if _needs_room(result):
                due[case.name] = rung + 1


def _due_rung(result: Result | None, climb: int) -> int | None:
    """The rung at which a case is next to be asked, or None if it is finished."""
    if result is None:
        return 0
    rung = len(result.earlier)
    if _needs_room(result) and rung < climb:
        return rung + 1
    return min(rung, climb) if result.reply.error else None


def _needs_room(result: Result) -> bool:
    return result.reply.overflow or judge(CASES[result.case], result.reply).capped
