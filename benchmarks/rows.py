"""The time for a row and the peak memory of `constrained extract`, as its table grows.

    python -m benchmarks.rows [ROWS...]

The model is tiny and random, so that what is measured is the command around it. Each run writes a
CSV file and a report. A run of one row gives the cost of starting, which is taken off. Linux only.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

_SCHEMA = {
    "type": "object",
    "properties": {"count": {"type": "integer", "minimum": 0, "maximum": 9}},
    "required": ["count"],
    "additionalProperties": False,
}
# A child's peak memory starts at its parent's, so the model is made in a process of its own.
_MAKE_MODEL = (
    "import shutil, sys; from tests.runtimes.ggufs import variant; "
    "shutil.copy(variant(tiny=True), sys.argv[1])"
)


def measure(folder: Path, rows: int) -> tuple[float, float]:
    """Returns the CPU seconds and the peak megabytes of a run over `rows` rows."""
    run = Path(tempfile.mkdtemp(dir=folder))  # In an old folder the run would only resume.
    table = run / "in.csv"
    with table.open("w") as file:
        file.write("text\n")
        file.writelines(f"Order {row} is for {row % 10} boxes of paper.\n" for row in range(rows))
    command = [sys.executable, "-m", "constrained.cli", "extract", table]
    command += ["-o", run / "out.csv", "--report", run / "out.html"]
    command += ["--schema", folder / "schema.json", "--model", folder / "tiny.gguf"]
    command += ["--threads", "1", "--context", "2048", "--separators", ", ", ": "]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"the run of {rows} rows failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "schema.json").write_text(json.dumps(_SCHEMA))
        subprocess.run([sys.executable, "-c", _MAKE_MODEL, folder / "tiny.gguf"], check=True)
        start = min(measure(folder, 1)[0] for _ in range(3))
        print("|Rows|CPU ms a row|Peak MB|\n|-|-|-|", flush=True)
        for rows in list(map(int, sys.argv[1:])) or [1_000, 10_000]:
            seconds, megabytes = measure(folder, rows)
            print(
                f"|{rows:,}|{1000 * (seconds - start) / (rows - 1):.1f}|{megabytes:.0f}|",
                flush=True,
            )


if __name__ == "__main__":
    main()
