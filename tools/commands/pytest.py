"""Run the end-to-end tests on what is in target/release; takes pytest's arguments."""

import os
import sys

from tools.python import PYTEST


def main(arguments: list[str]) -> None:
    if "--rocm" in arguments[:-1]:
        # Until pytest has found conftest.py, it takes a folder after an option for one of tests.
        at = arguments.index("--rocm")
        arguments = [*arguments[:at], f"--rocm={arguments[at + 1]}", *arguments[at + 2 :]]
    os.execve(sys.executable, [sys.executable, "-m", "pytest", *arguments], PYTEST.environment())
