"""Every speed and memory figure of docs/performance.md, beside the peers, in one run.

pip install ".[benchmarks]"
python -m benchmarks.speed --seed 101
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np

from . import bitmasks, hard_steps, memory, steps, throughput, worst_steps
from .peers import Guidance

VOCABULARIES = {"llama3": "Llama 3 (128k)", "gemma4": "Gemma 4 (262k)"}
PARTS = ("steps", "rows", "worst", "hard", "throughput", "memory")


def table(header: list[str], lines: list[list]) -> None:
    print("", _row(header), _row(["-"] * len(header)), *map(_row, lines), sep="\n", flush=True)


def _row(cells: list) -> str:
    return "|" + "|".join(map(str, cells)) + "|"


def step_table(title: str, timings: dict[str, steps.Timings]) -> None:
    def figures(taken: steps.Timings) -> np.ndarray:
        return np.array(
            [np.mean(taken.steps), np.percentile(taken.steps, 99), np.median(taken.first_masks)]
        )

    base = timings[Guidance.name]
    lines = []
    for name, taken in sorted(timings.items()):
        cells = zip(figures(taken), figures(taken) / figures(base), strict=True)
        ratios = [f"{value:,.0f} ({ratio:.2f})" for value, ratio in cells]
        lines.append([name, len(taken.first_masks), *ratios, f"{max(taken.steps):,.0f}"])
    header = ["Schemas", "Mean step", "p99 step", "First mask, median", "Worst step"]
    table([f"{title}: {len(base.steps):,} steps", *header], lines)


def plot(timings: dict[str, dict[str, steps.Timings]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    shares = np.linspace(0, 99.5, 200)
    for axes, (title, engines) in zip(
        figure.subplots(1, len(timings), sharey=True, squeeze=False)[0],
        timings.items(),
        strict=True,
    ):
        for name, taken in sorted(engines.items()):
            axes.semilogy(shares, np.percentile(taken.steps, shares), label=name)
        axes.set(title=title, xlabel="percentile of steps", ylabel="µs a step")
        axes.label_outer()
        axes.grid(alpha=0.3)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(path, dpi=90)


def measure_steps(arguments: argparse.Namespace) -> None:
    plotted = {}
    for name in arguments.vocabularies:
        title = VOCABULARIES[name]
        plotted[title] = steps.bound_steps(name, arguments.schemas, arguments.seed)
        step_table(title, plotted[title])
    # Last, as a process that has forked pays for its next touch of each page.
    for name in arguments.vocabularies if arguments.peers else ():
        timings = steps.bound_steps(name, arguments.peer_schemas, arguments.seed, arguments.peers)
        step_table(f"{VOCABULARIES[name]}, where all run", timings)
    if arguments.plot:
        plot(plotted, arguments.plot)


def measure_rows(name: str, schemas: int, seed: int) -> None:
    timings = bitmasks.measure(name, schemas, seed)
    base = np.mean(timings[Guidance.name])
    lines = [
        [engine, f"{np.mean(taken):,.0f} ({np.mean(taken) / base:.2f})"]
        for engine, taken in timings.items()
    ]
    table([f"{VOCABULARIES[name]}: {schemas} schemas", f"Mean step of {bitmasks.ROWS} rows"], lines)


def measure_worst_steps(name: str) -> None:
    count, mean, slow = worst_steps.measure(name)
    lines = [
        [
            it.schema,
            f"{it.microseconds:,.0f} ({it.microseconds / mean:,.0f})",
            f"{it.in_collector:,.0f}",
        ]
        for it in sorted(slow, key=lambda step: -step.microseconds)
    ]
    title = f"{VOCABULARIES[name]}: {len(slow)} of {count:,} steps, at a mean of {mean:.0f}"
    table([title, "Step", "In the collector"], lines)


def measure_hard_inputs(name: str) -> None:
    base = np.mean(steps.bound_steps(name, 40, 0)[Guidance.name].steps)
    lines = [
        [label, f"{mean:,.0f} ({mean / base:.1f})", f"{growth:.1f}"]
        for label, (mean, growth) in hard_steps.measure(name).items()
    ]
    table([VOCABULARIES[name], "Mean step", "Growth"], lines)
    lines = [
        [kind, f"{short:.0f} ({short / base:.2f})", f"{long:.0f}", f"{long / short:.2f}"]
        for kind, (short, long) in steps.long_histories(name).items()
    ]
    table([VOCABULARIES[name], "At 1,000 tokens", "At 32,000", "Growth"], lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--vocabularies", nargs="+", choices=VOCABULARIES, default=["llama3"])
    parser.add_argument("--schemas", type=int, default=400)
    parser.add_argument("--peers", nargs="*", choices=steps.PEERS, default=[])
    parser.add_argument("--peer-schemas", type=int, default=80, help="the sample for --peers")
    parser.add_argument("--row-schemas", type=int, default=20, help="the sample for 256 rows")
    parser.add_argument("--seed", type=int, default=0, help="for the sample of schemas")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--plot", metavar="PNG")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    print("Microseconds of CPU time, with the ratio to llguidance in brackets.")
    if "steps" in arguments.only:
        measure_steps(arguments)
    for name in arguments.vocabularies if "rows" in arguments.only else ():
        measure_rows(name, arguments.row_schemas, arguments.seed)
    for name in arguments.vocabularies if "worst" in arguments.only else ():
        measure_worst_steps(name)
    for name in arguments.vocabularies if "hard" in arguments.only else ():
        measure_hard_inputs(name)
    if "throughput" in arguments.only:
        shares = throughput.shares(arguments.rounds, with_outlines="Outlines" in arguments.peers)
        lines = [[name, f"{share:.2f}"] for name, share in shares.items()]
        table(["SmolLM2-135M", "Tokens a second, over unconstrained"], lines)
    if "memory" in arguments.only:
        sizes = memory.resident_megabytes("llama3", arguments.requests)
        marks = [f"{arguments.requests * fifth // 5:,}" for fifth in range(1, 6)]
        table(["Requests", *marks], [["Resident MB", *(f"{size:,.0f}" for size in sizes)]])


if __name__ == "__main__":
    main()
