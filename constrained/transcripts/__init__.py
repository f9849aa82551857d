"""Captured replies and training data: splitting them, and repairing their thoughts."""

from .jsonl import RepairReport, repair_file
from .splitting import Split, split
from .turns import has_thinking, repair

__all__ = ["RepairReport", "Split", "has_thinking", "repair", "repair_file", "split"]
