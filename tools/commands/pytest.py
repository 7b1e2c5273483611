"""Run the end-to-end tests on what is in target/release; takes pytest's arguments."""

import os
import sys

from tools.python import PYTEST


def main(arguments: list[str]) -> None:
    os.execve(sys.executable, [sys.executable, "-m", "pytest", *arguments], PYTEST.environment())
