"""Asks the C++ compiler what a header declares."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tools.project import output_of

COMPILE = ("c++", "-std=c++17", "-w", "-I.", f"-I{Path(__file__).parent}", "probe.cpp")


def preprocess(headers: Path, source: str) -> str:
    """Returns `source` with its includes and macros expanded."""
    with _workspace(headers, source) as folder:
        return output_of(*COMPILE, "-E", "-P", cwd=folder)


def run_probe(headers: Path, prologue: str, statements: Iterable[str]) -> list[str]:
    """Runs `statements`, which may use probe.hpp, and returns the lines they print."""
    body = "\n".join(statements)
    source = f'#include <cstdio>\n#include "probe.hpp"\n{prologue}\nint main() {{\n{body}\n}}'
    with _workspace(headers, source) as folder:
        output_of(*COMPILE, "-oprobe", cwd=folder)
        return output_of(folder / "probe").splitlines()


@contextmanager
def _workspace(headers: Path, source: str) -> Iterator[Path]:
    """A folder with `source` and `headers` alone: their neighbours may be another C library's."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / headers.name).symlink_to(headers.resolve())
        (folder / "probe.cpp").write_text(source)
        yield folder
