"""Downloads Debian's packages with the machine's apt, keeping apt's state in the cache."""

import hashlib
import io
import os
import re
import subprocess
import tarfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.cache import CACHE, Entry, cached, locked
from tools.project import ToolError, Word, output_of

# This key signs trixie and forky. Ubuntu and older Debian machines do not have it.
ARCHIVE_KEY = "usr/share/keyrings/debian-archive-trixie-automatic.pgp"
ARCHIVE_KEY_SHA256 = "8dbd0029697f8c9b009eeb9a153c6536b62ca031fa0a5b4cec74e8d718fccef6"

# The machine's proxy settings apply. Its hooks, pins and installed packages do not. Under root, apt
# would download as a user of its own, who cannot write to the cache.
CONFIG = """
#clear APT::Update;
#clear APT::Default-Release;
#clear APT::Architectures;
#clear DPkg;
APT::Install-Recommends "false";
APT::Sandbox::User "root";
Acquire::Languages "none";
Acquire::Retries "3";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
Acquire::IndexTargets::deb::Contents-deb::DefaultEnabled "false";
Dir::State "{state}";
Dir::State::status "{state}/status";
Dir::Cache "{state}";
Dir::Log "{state}";
Dir::Etc::preferences "/dev/null";
Dir::Etc::preferencesparts "/dev/null";
"""
ONLY_SOURCE = """
APT::Update::Error-Mode "any";
Dir::Etc::sourcelist "{state}/sources.list";
Dir::Etc::sourceparts "/dev/null";
"""


class Apt:
    """An up-to-date apt with nothing installed, reading `source` or else the machine's sources."""

    def __init__(self, state: Path, source: str | None = None) -> None:
        (state / "lists" / "partial").mkdir(parents=True, exist_ok=True)
        (state / "status").touch()
        config = CONFIG
        if source:
            (state / "sources.list").write_text(source + "\n")
            config += ONLY_SOURCE
        self.state = state
        (state / "apt.conf").write_text(config.format(state=state))
        self.get("update")

    def get(self, *arguments: Word, cwd: Path | None = None) -> None:
        output_of(
            "apt-get", "-qy", "-c", self.state / "apt.conf", *arguments, cwd=cwd or self.state
        )

    def read(self, package: str, file: str) -> bytes:
        """Returns one file of a package, without unpacking any."""
        self.get("download", package)
        [deb] = self.state.glob(f"{package}_*.deb")
        content = subprocess.check_output(["dpkg-deb", "--fsys-tarfile", deb])
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            member = archive.extractfile(f"./{file}")
            if member is None:
                raise ToolError(f"{file} in {package} is not a file")
            return member.read()


def _mirror() -> str:
    """The machine's own Debian mirror or, on Ubuntu, the one that apt's templates name."""
    if chosen := os.environ.get("DEBIAN_MIRROR", "").strip():
        return chosen
    targets = ["apt-get", "indextargets", "--format", "$(REPO_URI)"]
    if labelled := output_of(*targets, "Label: Debian").split():
        return labelled[0]
    # Until its first update, as in a container, apt knows its sources only by their addresses.
    for uri in output_of(*targets, "--no-release-info").split():
        if uri.endswith(".debian.org/debian/"):
            return uri
    return (cached("debian-mirror", None, _find_mirror) / "uri").read_text()


def _find_mirror(folder: Path) -> None:
    with TemporaryDirectory(dir=folder) as state:
        info = Apt(Path(state)).read(
            "python-apt-common", "usr/share/python-apt/templates/Debian.info"
        )
    uri = re.search(r"^BaseURI: *(\S+/debian/?)$", info.decode(), re.MULTILINE)
    if not uri:
        raise ToolError("found no Debian mirror: set DEBIAN_MIRROR to the address of one")
    (folder / "uri").write_text(uri[1])


def _fetch_key(folder: Path) -> None:
    with TemporaryDirectory(dir=folder) as state:
        unchecked = Apt(Path(state), f"deb [trusted=yes] {_mirror()} trixie main")
        key = unchecked.read("debian-archive-keyring", ARCHIVE_KEY)
    if hashlib.sha256(key).hexdigest() != ARCHIVE_KEY_SHA256:
        raise ToolError(f"{_mirror()} serves an archive key that is not the pinned one")
    (folder / "key.gpg").write_bytes(key)


def unpack(suite: str, packages: Sequence[str], folder: Path, *, dependencies: bool) -> None:
    key = cached("debian-key", ARCHIVE_KEY_SHA256, _fetch_key) / "key.gpg"
    state = CACHE / "apt" / suite
    with TemporaryDirectory(dir=folder) as temporary:
        debs = Path(temporary)
        with locked(state):
            apt = Apt(state, f"deb [signed-by={key}] {_mirror()} {suite} main")
            if dependencies:
                apt.get("install", "--download-only", f"-oDir::Cache::archives={debs}", *packages)
            else:
                apt.get("download", *packages, cwd=debs)
        for deb in sorted(debs.glob("*.deb")):
            output_of("dpkg-deb", "--extract", deb, folder)


@dataclass(frozen=True)
class DebianFiles(Entry):
    """The files of just these Debian packages, as they come: for headers and data."""

    packages: Sequence[str]
    suite: str = "trixie"

    def fill(self, folder: Path) -> None:
        unpack(self.suite, self.packages, folder, dependencies=False)
