"""What a release build leaves, and the names that the packages give it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from tools.project import COMMAND, LIBRARY, output_of

NAME = COMMAND.name
SONAME = f"{LIBRARY.name}.0"


@dataclass(frozen=True)
class Binaries:
    folder: Path

    @property
    def command(self) -> Path:
        return self.folder / COMMAND.name

    @property
    def library(self) -> Path:
        return self.folder / LIBRARY.name

    @property
    def extension(self) -> Path:
        return self.folder / "librocsys_python.so"

    @cached_property
    def version(self) -> str:
        return output_of(self.command, "--version").split()[-1]
