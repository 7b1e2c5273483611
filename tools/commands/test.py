"""Build everything and run all tests; takes pytest's arguments."""

import os

from tools.commands import pytest
from tools.project import ROOT, build_release, step


def main(arguments: list[str]) -> None:
    build_release()
    step("cargo", "test", "--release", "--workspace", "--locked")
    os.chdir(ROOT)
    pytest.main(arguments)
