"""The licence of the packages' binaries: ours, and those of the crates linked into them."""

import json
from collections import defaultdict
from functools import cache
from pathlib import Path

from tools.project import ROOT, output_of

SHIPPED = ("rocsys-cli", "rocsys-preload", "rocsys-python")
NOTICE_NAMES = ("licen", "copying", "copyright", "notice", "unlicense")
PLATFORM = "x86_64-unknown-linux-gnu"


def _linked() -> set[str]:
    """Each as `name vVERSION`. A crate of this workspace has its folder after that."""
    tree = ["cargo", "tree", "--locked", "--edges=normal,no-proc-macro", "--prefix=none"]
    lines = output_of(*tree, f"--target={PLATFORM}", *(f"--package={one}" for one in SHIPPED))
    return set(lines.splitlines())


@cache
def licences() -> str:
    """A text that many crates share stands once."""
    metadata = ["cargo", "metadata", "--locked", "--format-version=1"]
    crates = json.loads(output_of(*metadata, f"--filter-platform={PLATFORM}"))["packages"]
    linked, terms, users = _linked(), [], defaultdict(list)
    for crate in crates:
        if (name := f"{crate['name']} v{crate['version']}") not in linked:
            continue
        terms.append(f"{name}: {crate['license']}")
        for file in sorted(Path(crate["manifest_path"]).parent.iterdir()):
            if file.is_file() and file.name.lower().startswith(NOTICE_NAMES):
                users[file.read_text(errors="replace").strip()].append(name)
    parts = [
        (ROOT / "LICENSE").read_text().strip(),
        "\n".join(["The binaries also hold these crates:", "", *terms]),
        *(f"For {', '.join(names)}:\n\n{text}" for text, names in users.items()),
    ]
    return f"\n\n{'=' * 72}\n\n".join(parts) + "\n"
