"""What the runtime and the development package hold, in either format."""

import gzip
import os
from dataclasses import dataclass
from pathlib import Path

from tools.distribution.binaries import NAME, SONAME, Binaries
from tools.distribution.files import copy, copy_folder, fill, write
from tools.distribution.notices import licences
from tools.project import ROOT, output_of

RUNTIME = "The command and the tracer's library. ROCm is whichever the traced program loads."
DEVELOPMENT = "The C header, with files for pkg-config and CMake."


@dataclass(frozen=True)
class Layout:
    """Where systems differ. Each is a path beneath the prefix."""

    libraries: str
    zsh_completions: str
    licence: str
    """With `{}` for the package's name."""


def runtime(binaries: Binaries, layout: Layout, prefix: Path) -> None:
    # Neither is stripped here: the command takes only the very library that it carries.
    copy(binaries.command, prefix / "bin" / NAME, 0o755)
    versioned = f"{binaries.library.name}.{binaries.version}"
    copy(binaries.library, prefix / layout.libraries / versioned, 0o755)
    (prefix / layout.libraries / SONAME).symlink_to(versioned)

    copy_folder(ROOT / "ui-configs", prefix / "share" / NAME / "ui-configs")
    write(prefix / layout.licence.format(NAME), licences())
    for shell, file in {
        "bash": f"share/bash-completion/completions/{NAME}",
        "fish": f"share/fish/vendor_completions.d/{NAME}.fish",
        "zsh": f"{layout.zsh_completions}/_{NAME}",
    }.items():
        write(prefix / file, output_of(binaries.command, "completions", shell))

    pages = prefix / "share" / "man" / "man1"
    output_of(binaries.command, "man", pages)
    for page in list(pages.iterdir()):
        write(page.with_suffix(".1.gz"), gzip.compress(page.read_bytes(), mtime=0))
        page.unlink()


def development(binaries: Binaries, layout: Layout, prefix: Path, name: str) -> None:
    copy_folder(ROOT / "include", prefix / "include")
    copy(ROOT / "LICENSE", prefix / layout.licence.format(name))
    libraries = prefix / layout.libraries
    for folder, template in [
        (libraries / "pkgconfig", f"{NAME}.pc"),
        (libraries / "cmake" / NAME, f"{NAME}-config.cmake"),
        (libraries / "cmake" / NAME, f"{NAME}-config-version.cmake"),
    ]:
        to_prefix = os.path.relpath(prefix, folder)
        values = {"libraries": layout.libraries, "soname": SONAME, "to_prefix": to_prefix}
        fill(folder, template, version=binaries.version, **values)
    (libraries / binaries.library.name).symlink_to(SONAME)
