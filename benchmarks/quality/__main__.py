"""Right answers on SmolLM3, by arm. Run it again to go on where it stopped.

python -m benchmarks.quality results.jsonl [--setting tight] [--report]
"""

from __future__ import annotations

import argparse
import asyncio
import json
import warnings
from collections import defaultdict
from pathlib import Path

import constrained
from constrained.loading.sources import locate
from constrained.model.opening import open_runtime

from .cases import CAPS, CallCase, Case, cases, lenient
from .report import report
from .sharing import SharedThoughts

AT_ONCE = 12


class Arms:
    def __init__(self, source: str, threads: int | None):
        options = {"parallel": 2 * AT_ONCE, "n_batch": 128, "n_threads": threads}
        self.runtime = SharedThoughts(open_runtime(locate(source), 1100 * AT_ONCE, options))
        self.model = constrained.Model(self.runtime)

    async def run(self, case: Case, settings: list[str]) -> dict[str, dict]:
        """By setting, the answer of each arm. A lower cap goes later, and reuses the thought."""
        found: dict[str, dict] = {setting: {} for setting in settings}
        settings = sorted(settings, key=CAPS.get, reverse=True)

        async def ask(setting, arm, prompt, format, **options):
            reply = await self.model.agenerate(
                prompt, format, think=case.think, max_tokens=CAPS[setting], **options
            )
            found[setting][arm] = self.score(case, reply)

        told = f"{constrained.describe(case.format)}\n\n{case.prompt}"
        self.runtime.held[case.prompt] = []
        for setting in settings:
            await ask(setting, "free", told, None)
            await ask(setting, "ours", case.prompt, case.format)
        for setting in settings:
            await ask(setting, "bound at once", case.prompt, case.format, profile="none")
        del self.runtime.held[case.prompt]
        return found

    async def call(self, case: CallCase) -> dict[str, dict]:
        """Both arms get the same prompt."""
        cap = CAPS["calls"]
        self.runtime.held[case.prompt] = held = []
        ours = await self.model.agenerate(
            case.prompt, tools=case.tools, think=False, max_tokens=cap
        )
        free = await self.model.agenerate(held[0].text, raw=True, profile="none", max_tokens=cap)
        del self.runtime.held[case.prompt]
        return {
            "free": {"right": case.is_written_in(free.raw), "raw": free.raw},
            "ours": {
                "right": case.is_right([(it.name, it.arguments) for it in ours.tool_calls]),
                "valid": [it.valid for it in ours.tool_calls],
                "raw": ours.raw,
            },
        }

    def score(self, case: Case, reply: constrained.Reply) -> dict:
        value = [{}, *lenient(reply.content)][-1]
        fields = case.fields(value)
        known = case.format["properties"] if isinstance(case.format, dict) else ("answer",)
        doubts: dict[str, float] = {}
        for pointer, confidence in reply.confidence.items():
            key = pointer.split("/")[1]
            doubts[key] = min(confidence, doubts.get(key, 1))
        tokens = len(self.model.tokenize(reply.content))
        return {
            "right": all(fields.values()) and bool(value),
            "wrong": [key for key, right in fields.items() if not right],
            "invented": not set(value) <= set(known),
            "padding": tokens / len(self.model.tokenize(json.dumps(value, indent=2))),
            "fields": [(doubts[key], right) for key, right in fields.items() if key in doubts],
            "overruled": reply.overruled,
            "interventions": reply.interventions,
            "tokens": reply.usage.completion_tokens,
            "raw": reply.raw,
        }


async def measure(arms: Arms, todo: list[tuple[Case, list[str]]], results: Path) -> None:
    turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def work() -> None:
        while todo:
            case, settings = todo.pop(0)
            async with turns[case.prompt]:  # Some cases ask the same of other tools.
                is_call = isinstance(case, CallCase)
                found = (
                    {"calls": await arms.call(case)} if is_call else await arms.run(case, settings)
                )
            for setting, answers in found.items():
                with results.open("a", encoding="utf-8") as file:
                    print(
                        json.dumps({"setting": setting, "id": case.id, "arms": answers}), file=file
                    )
                print(
                    setting, case.id, [arm for arm in answers if answers[arm]["right"]], flush=True
                )

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))


def read(results: Path) -> list[dict]:
    return (
        list(map(json.loads, results.read_text("utf-8").splitlines())) if results.exists() else []
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("--setting", choices=CAPS, action="append")
    parser.add_argument("--model", default="demo-reasoning")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--tune", type=int, metavar="N", help="N cases that are not published")
    parser.add_argument("--report", action="store_true", help="only print the figures so far")
    given = parser.parse_args()
    if not given.report:
        warnings.simplefilter("ignore")
        done = {(row["setting"], row["id"]) for row in read(given.results)}
        todo: dict[tuple[type, str], tuple[Case, list[str]]] = {}
        for setting in given.setting or CAPS:
            for case in cases(setting, tuning=bool(given.tune))[: given.tune]:
                if (setting, case.id) not in done:
                    todo.setdefault((type(case), case.id), (case, []))[1].append(setting)
        arms = Arms(given.model, given.threads)
        asyncio.run(measure(arms, list(todo.values()), given.results))
    print(report(read(given.results)))


if __name__ == "__main__":
    main()
