"""Environments from conda-forge."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.cache import CACHE, Entry
from tools.packages.pypi import Wheels
from tools.project import output_of

RATTLER = Wheels("rattler", ["py-rattler==0.30.0"])


@dataclass(frozen=True)
class Conda(Entry):
    """A conda-forge environment. Its programs, in `path / "bin"`, need no activation."""

    specs: Sequence[str]
    dependencies: bool = True

    def fill(self, folder: Path) -> None:
        # In a process of its own: rattler starts threads and an event loop, and tests have theirs.
        scope = "all" if self.dependencies else "named"
        installer = [sys.executable, "-m", "tools.packages.conda_install"]
        output_of(
            *installer, CACHE / "conda", folder, scope, *self.specs, env=RATTLER.environment()
        )
