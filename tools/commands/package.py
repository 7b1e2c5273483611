"""Build the Debian packages, the RPMs and the wheel, for glibc 2.28 and later."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.distribution import deb, portable, rpm, wheel
from tools.project import ROOT


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev package", description=__doc__)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=ROOT / "target" / "packages",
        metavar="FOLDER",
        help="where they go, instead of target/packages",
    )
    output = parser.parse_args(arguments).output.resolve()
    output.mkdir(parents=True, exist_ok=True)
    binaries = portable.build()
    # The packages take their folders' modes from here, and everyone must be able to read those.
    os.umask(0o022)
    for build in (deb.build, rpm.build, wheel.build):
        with TemporaryDirectory(prefix="rocsys-package-") as scratch:
            print(*build(binaries, Path(scratch), output), sep="\n")
