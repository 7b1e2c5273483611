"""What the end-to-end tests share. docs/testing.md shows it in use."""

from harness.machine import PROGRAMS, How, Machine
from harness.process import Process, Run, Work
from harness.trace import Slice, Trace
from tools.ui import open_ui

__all__ = ["PROGRAMS", "How", "Machine", "Process", "Run", "Slice", "Trace", "Work", "open_ui"]
