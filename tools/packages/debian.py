"""Debian packages made to run from the cache, on their own loader and C library."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tools.cache import Entry
from tools.packages import apt
from tools.packages.conda import Conda
from tools.packages.pypi import Wheels
from tools.project import output_of

PATCHELF = Conda("patchelf", ["patchelf=0.17.2"])
ELFTOOLS = Wheels("elftools", ["pyelftools==0.32"])

LIBRARIES = "usr/lib/x86_64-linux-gnu"
LOADER = f"{LIBRARIES}/ld-linux-x86-64.so.2"


@dataclass(frozen=True)
class Debian(Entry):
    """Debian packages with all that they depend on, unpacked as a root folder.

    Its programs run directly, with no wrapper or variable, so `LD_PRELOAD` works on them as usual.
    Install scripts are not run: there are no alternatives, and paths to data are not rewritten.
    """

    packages: Sequence[str]
    suite: str = "trixie"

    def program(self, name: str) -> Path:
        return self.path / "usr" / "bin" / name

    @property
    def libraries(self) -> Path:
        return self.path / LIBRARIES

    def link_flags(self) -> list[str]:
        """Links a program that runs on this root's loader and libraries.

        Unlike DT_RUNPATH, DT_RPATH also serves the libraries' own dependencies, and `dlopen`.
        """
        return [
            f"-Wl,--dynamic-linker={self.path / LOADER}",
            f"-Wl,--disable-new-dtags,-rpath,{self.libraries}",
        ]

    def fill(self, folder: Path) -> None:
        apt.unpack(self.suite, self.packages, folder, dependencies=True)
        for merged in ("bin", "lib", "lib64"):
            if not (folder / merged).exists():
                (folder / merged).symlink_to(f"usr/{merged}")
        for file in list(_files(folder)):
            if not file.is_symlink():
                _relocate(file, folder)
            elif (target := file.readlink()).is_absolute():
                file.unlink()
                file.symlink_to(_within(folder, str(target)))


def _files(root: Path) -> Iterator[Path]:
    return (file for file in (root / "usr").rglob("*") if file.is_symlink() or file.is_file())


def _within(root: Path, path: str) -> str:
    return f"{root}{path}" if path.startswith("/") else path


def _relocate(file: Path, root: Path) -> None:
    """Points a program, or a library with a search path of its own, at the libraries in `root`."""
    with file.open("rb") as stream:
        if stream.read(4) != b"\x7fELF":
            return
        ELFTOOLS.activate()
        from elftools.elf.elffile import ELFFile

        elf = ELFFile(stream)
        is_program = (
            any(True for _ in elf.iter_segments("PT_INTERP")) and ".so" not in file.suffixes
        )
        search = [
            _within(root, folder)
            for dynamic in elf.iter_segments("PT_DYNAMIC")
            for kind in ("rpath", "runpath")
            for tag in dynamic.iter_tags(f"DT_{kind.upper()}")
            for folder in getattr(tag, kind).split(":")
            if folder
        ]
    patchelf = PATCHELF.path / "bin" / "patchelf"
    if is_program:
        output_of(patchelf, "--set-interpreter", root / LOADER, file)
    if is_program or search:
        rpath = ":".join([*search, str(root / LIBRARIES), str(root / "usr" / "lib")])
        output_of(patchelf, "--force-rpath", "--set-rpath", rpath, file)
