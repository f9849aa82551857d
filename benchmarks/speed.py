"""Every speed and memory figure of docs/performance.md, beside the peers, in one run.

pip install ".[benchmarks]"
python -m benchmarks.speed --plot docs/performance.png
"""

from __future__ import annotations

import argparse
import warnings

import numpy as np

from . import hard_steps, memory, steps, throughput
from .peers import Guidance

VOCABULARIES = {"llama3": "Llama 3 (128k)", "gemma4": "Gemma 4 (262k)"}
PARTS = ("steps", "throughput", "memory")


def table(header: list[str], rows: list[list]) -> None:
    print("", _row(header), _row(["-"] * len(header)), *map(_row, rows), sep="\n", flush=True)


def _row(cells: list) -> str:
    return "|" + "|".join(map(str, cells)) + "|"


def step_table(title: str, timings: dict[str, steps.Timings]) -> None:
    def figures(taken: steps.Timings) -> np.ndarray:
        return np.array(
            [np.mean(taken.steps), np.percentile(taken.steps, 99), np.median(taken.first_masks)]
        )

    base = timings[Guidance.name]
    rows = []
    for name, taken in sorted(
        timings.items(), key=lambda item: item[0] not in (steps.OURS, steps.AGAIN)
    ):
        cells = zip(figures(taken), figures(taken) / figures(base), strict=True)
        rows.append([name, *(f"{value:,.0f} ({ratio:.2f})" for value, ratio in cells)])
    scope = f"{title}: {len(base.first_masks)} schemas, {len(base.steps):,} steps"
    table([scope, "Mean step", "p99 step", "First mask, median"], rows)


def plot(timings: dict[str, dict[str, steps.Timings]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.4), layout="constrained")
    shares = np.linspace(0, 99.5, 200)
    for axes, (title, engines) in zip(
        figure.subplots(1, 2, sharey=True), timings.items(), strict=True
    ):
        for name, taken in sorted(engines.items()):
            axes.semilogy(shares, np.percentile(taken.steps, shares), label=name)
        axes.set(title=title, xlabel="percentile of steps", ylabel="µs a step")
        axes.label_outer()
        axes.grid(alpha=0.3)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False
    )
    figure.savefig(path, dpi=90)


def measure_steps(arguments: argparse.Namespace) -> None:
    plotted, histories, hard = {}, [], {}
    for name, title in VOCABULARIES.items():
        plotted[title] = wide = steps.bound_steps(name, arguments.schemas, arguments.seed)
        step_table(title, wide)
        base = np.mean(wide[Guidance.name].steps)
        ordinary = np.mean(wide[steps.OURS].steps)
        for label, (mean, growth) in hard_steps.measure(name).items():
            hard.setdefault(label, [label]).extend([f"{mean / ordinary:.1f}", f"{growth:.1f}"])
        for kind, (short, long) in steps.long_histories(name).items():
            cells = f"{short:.1f} ({short / base:.2f})", f"{long:.1f}", f"{long / short:.2f}"
            histories.append([title, kind, *cells])
    table(["In ordinary steps", "128k", "Growth", "262k", "Growth"], list(hard.values()))
    table(["Vocabulary", "Step", "At 1,000 tokens", "At 32,000", "Growth"], histories)
    # Last, as a process that has forked pays for its next touch of each page.
    for name, title in VOCABULARIES.items() if arguments.peers else ():
        plotted[title] = steps.bound_steps(
            name, arguments.peer_schemas, arguments.seed, arguments.peers
        )
        step_table(f"{title}, where all run", plotted[title])
    if arguments.plot:
        plot(plotted, arguments.plot)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--schemas", type=int, default=400)
    parser.add_argument("--peers", nargs="*", choices=steps.PEERS, default=list(steps.PEERS))
    parser.add_argument("--peer-schemas", type=int, default=80, help="the sample for --peers")
    parser.add_argument("--seed", type=int, default=0, help="for the sample of schemas")
    parser.add_argument("--rounds", type=int, default=21)
    parser.add_argument("--requests", type=int, default=10_000)
    parser.add_argument("--plot", metavar="PNG")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    print("Microseconds of CPU time, with the ratio to llguidance in brackets.")
    if "steps" in arguments.only:
        measure_steps(arguments)
    if "throughput" in arguments.only:
        shares = throughput.shares(arguments.rounds, with_outlines="Outlines" in arguments.peers)
        rows = [[name, f"{share:.2f}"] for name, share in shares.items()]
        table(["SmolLM2-135M", "Tokens a second, over unconstrained"], rows)
    if "memory" in arguments.only:
        sizes = memory.resident_megabytes("llama3", arguments.requests)
        marks = [f"{arguments.requests * fifth // 5:,}" for fifth in range(1, 6)]
        table(["Requests", *marks], [["Resident MB", *(f"{size:,.0f}" for size in sizes)]])


if __name__ == "__main__":
    main()
