"""The wheel: the command, and the Python module with its own copy of the library."""

import shutil
import sys
from pathlib import Path

from tools.distribution.binaries import NAME, SONAME, Binaries
from tools.distribution.files import copy, copy_folder, fill, write
from tools.distribution.notices import licences
from tools.distribution.portable import GLIBC
from tools.packages import Wheels
from tools.project import ROOT, output_of

WHEEL = Wheels("wheel", ["wheel==0.48.0"])
MODULE = "rocsys_perfetto"


def module(binaries: Binaries, site: Path) -> Path:
    """Makes `site` a folder to import the module from, and returns it."""
    copy_folder(ROOT / "python" / MODULE, site / MODULE)
    copy(binaries.extension, site / MODULE / "_native.abi3.so", 0o755)
    copy(binaries.library, site / MODULE / SONAME, 0o755)
    return site


def build(binaries: Binaries, scratch: Path, output: Path) -> list[Path]:
    root = module(binaries, scratch / "root")
    data, info = (root / f"{MODULE}-{binaries.version}.{kind}" for kind in ("data", "dist-info"))
    copy(binaries.command, data / "scripts" / NAME, 0o755)
    copy_folder(ROOT / "ui-configs", data / "data" / "share" / NAME / "ui-configs")
    write(info / "LICENSE", licences())
    fill(info, "METADATA", version=binaries.version)
    fill(info, "WHEEL", glibc=GLIBC.replace(".", "_"))
    pack = [sys.executable, "-m", "wheel", "pack"]
    output_of(*pack, root, "--dest-dir", scratch, env=WHEEL.environment())
    [wheel] = scratch.glob("*.whl")
    return [Path(shutil.move(wheel, output / wheel.name))]
