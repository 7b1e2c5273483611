"""The cache: folders that are filled on first use, once, however many processes ask."""

import fcntl
import hashlib
import os
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tools.project import say

CACHE = (
    Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "rocsys-perfetto"
)

# Raise this when the same recipe comes to fill its folder differently.
LAYOUT = 1


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def cached(name: str, recipe: object, fill: Callable[[Path], None]) -> Path:
    """Returns the folder for `recipe`, which is told apart from others by its `repr`.

    Installed programs hold their own path, so a folder is filled in place rather than renamed.
    It counts only once it has its marker; one that was left half full is started afresh.
    """
    digest = hashlib.sha256(repr((LAYOUT, recipe)).encode()).hexdigest()[:12]
    folder = CACHE / f"{name}-{digest}"
    marker = folder / ".complete"
    if not marker.exists():
        with locked(folder):
            if not marker.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                marker.touch()
    return folder


@dataclass(frozen=True)
class Entry(ABC):
    """Something to fetch. Declaring it costs nothing; `path` fetches it if it is missing."""

    name: str

    @property
    def path(self) -> Path:
        return cached(self.name, self, self._fetch)

    def _fetch(self, folder: Path) -> None:
        say(f"fetching {self.name} into {folder}")
        self.fill(folder)

    @abstractmethod
    def fill(self, folder: Path) -> None: ...
