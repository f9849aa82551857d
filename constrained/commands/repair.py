"""`constrained repair`: put right the thoughts in a file of chat transcripts."""

from __future__ import annotations

import sys
from pathlib import Path

import click
from tqdm import tqdm

from ..reply import REASONING_FIELDS
from ..transcripts import RepairReport, repair_file
from ..transcripts.findings import Finding, FindingKind
from .common import counted


@click.command("repair")
@click.argument("source", metavar="IN.jsonl", type=click.Path(path_type=Path))
@click.option(
    "--profile", required=True, metavar="NAME|FILE", help="The family that wrote the replies."
)
@click.option(
    "-o",
    "--output",
    type=click.Path(),
    help="Where to write; may be IN.jsonl itself. Standard output by default.",
)
@click.option(
    "--reasoning-field",
    type=click.Choice(REASONING_FIELDS),
    help="Write the reasoning in this separate field, and not in a block before the answer.",
)
@click.option("--check", is_flag=True, help="Only report unbalanced markers; write nothing.")
@click.pass_context
def command(
    context: click.Context,
    source: Path,
    profile: str,
    output: str | None,
    reasoning_field: str | None,
    check: bool,
) -> None:
    """Repair the thoughts in chat transcripts.

    Each row has "messages", or ShareGPT's "conversations". The last assistant turn gets one
    well-formed thought, and earlier turns lose theirs. What cannot be repaired is copied and
    reported by line, and the exit status is then 1, as it is when --check finds a fault.
    For standard input, give - as IN.jsonl.
    """
    if check and output:
        raise click.UsageError("--check writes nothing, so leave out --output")
    destination = sys.stdout.buffer if output in (None, "-") else output
    report = repair_file(
        Path("/dev/stdin") if source == Path("-") else source,
        None if check else destination,
        profile,
        reasoning_field=reasoning_field,
        progress=True,
        on_finding=None if check else _report_line,
    )
    if check:
        click.echo(_summary(report))
    else:
        sys.stdout.flush()  # Rows count as written only once they have left the buffer.
        click.echo(f"{counted(report.rows, 'row')} written, {report.changed:,} changed", err=True)
    if report.needs_attention or (check and report.counts):
        context.exit(1)


def _report_line(number: int, finding: Finding) -> None:
    if not finding.kind.repairable:
        tqdm.write(f"line {number}: {finding} (kept)", file=sys.stderr)


def _summary(report: RepairReport) -> str:
    lines = [f"{counted(report.rows, 'row')} checked; repair would change {report.changed:,}"]
    for kind in FindingKind:
        if count := report.counts[kind]:
            first = report.first_lines[kind]
            numbers = ", ".join(map(str, first)) + (", ..." if count > len(first) else "")
            lines += [
                f"{kind.label}: {counted(count, 'row')} (line{'s' * (count > 1)} {numbers})",
                f"  likely cause: {kind.cause}",
                f"  fix: {kind.fix}",
            ]
    return "\n".join(lines if report.counts else [*lines, "no unbalanced markers"])
