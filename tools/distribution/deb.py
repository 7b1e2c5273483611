"""The Debian packages."""

from pathlib import Path

from tools.distribution import contents
from tools.distribution.binaries import NAME, SONAME, Binaries
from tools.distribution.files import fill, write
from tools.distribution.portable import GLIBC
from tools.project import output_of

LAYOUT = contents.Layout(
    libraries="lib/x86_64-linux-gnu",
    zsh_completions="share/zsh/vendor-completions",
    licence="share/doc/{}/copyright",
)


def _pack(root: Path, output: Path, version: str, **fields: str) -> Path:
    kib = sum(file.lstat().st_size // 1024 + 1 for file in root.rglob("*"))
    fill(root / "DEBIAN", "control", name=root.name, version=version, kib=kib, **fields)
    package = output / f"{root.name}_{version}_amd64.deb"
    # Ubuntu's default is zstd, which old releases of Debian cannot read.
    output_of("dpkg-deb", "--root-owner-group", "-Zgzip", "-z6", "--build", root, package)
    return package


def build(binaries: Binaries, scratch: Path, output: Path) -> list[Path]:
    version = f"{binaries.version}-1"
    runtime, development = scratch / NAME, scratch / f"{NAME}-dev"
    contents.runtime(binaries, LAYOUT, runtime / "usr")
    contents.development(binaries, LAYOUT, development / "usr", development.name)
    write(runtime / "DEBIAN" / "triggers", "activate-noawait ldconfig\n")
    write(runtime / "DEBIAN" / "shlibs", f"{SONAME.replace('.so.', ' ')} {NAME} (>= {version})\n")
    system, own = f"libc6 (>= {GLIBC}), libgcc-s1 | libgcc1", f"{NAME} (= {version})"
    return [
        _pack(runtime, output, version, depends=system, section="devel", holds=contents.RUNTIME),
        _pack(
            development,
            output,
            version,
            depends=own,
            section="libdevel",
            holds=contents.DEVELOPMENT,
        ),
    ]
