"""The RPMs."""

import os
import shutil
from pathlib import Path

from tools.distribution import contents
from tools.distribution.binaries import NAME, SONAME, Binaries
from tools.distribution.files import fill
from tools.distribution.portable import GLIBC
from tools.packages import Debian
from tools.project import Word, output_of

RPM = Debian("rpm", ["rpm"])
LAYOUT = contents.Layout(
    libraries="lib64",
    zsh_completions="share/zsh/site-functions",
    licence="share/licenses/{}/LICENSE",
)


def run(program: str, *arguments: Word) -> str:
    """Runs one of RPM's programs, with the data that it expects under /usr."""
    data = {"RPM_CONFIGDIR": "usr/lib/rpm", "MAGIC": "usr/lib/file/magic.mgc"}
    environment = {**os.environ, **{name: str(RPM.path / path) for name, path in data.items()}}
    return output_of(RPM.program(program), *arguments, env=environment)


def build(binaries: Binaries, scratch: Path, output: Path) -> list[Path]:
    root = scratch / "root"
    contents.runtime(binaries, LAYOUT, root / "usr")
    contents.development(binaries, LAYOUT, root / "usr", f"{NAME}-devel")
    values = {"runtime": contents.RUNTIME, "development": contents.DEVELOPMENT, "soname": SONAME}
    spec = fill(scratch, f"{NAME}.spec", version=binaries.version, glibc=GLIBC, **values)
    macros = [f"--define={name} {scratch}" for name in ("_topdir", "_tmppath", "_dbpath")]
    run("rpmbuild", "-bb", "--nodeps", "--buildroot", root, *macros, "-D_buildhost localhost", spec)
    built = sorted(scratch.glob("RPMS/*/*.rpm"))
    return [Path(shutil.move(package, output / package.name)) for package in built]
