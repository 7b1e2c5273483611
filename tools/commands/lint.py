"""Check the format, lints and types of the Rust and the Python."""

import argparse
import subprocess
import sys

from tools.project import ROOT, Word, say
from tools.python import LINTERS


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="./dev lint", description=__doc__)
    parser.add_argument("language", nargs="?", choices=["rust", "python"], help="only this one")
    parser.add_argument("--fix", action="store_true", help="format, and apply ruff's fixes")
    options = parser.parse_args(arguments)
    unless_fixing = [] if options.fix else ["--check"]

    checks: dict[str, list[Word]] = {}
    environment = None
    if options.language != "rust":
        ruff = LINTERS.path / "bin" / "ruff"
        environment = LINTERS.environment()
        checks["ruff format"] = [ruff, "format", *unless_fixing]
        checks["ruff check"] = [ruff, "check", "--fix" if options.fix else "--no-fix"]
        checks["mypy"] = [sys.executable, "-m", "mypy", "--strict"]
    if options.language != "python":
        checks["rustfmt"] = ["cargo", "fmt", "--all", *unless_fixing]
        checks["clippy"] = [
            "cargo",
            "clippy",
            # The dev profile would compile the Perfetto SDK a second time.
            "--release",
            "--workspace",
            "--all-targets",
            "--locked",
            "--",
            "-D",
            "warnings",
        ]

    failed = [
        name
        for name, command in checks.items()
        if subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode != 0
    ]
    if failed:
        say(f"failed: {', '.join(failed)}")
    return 1 if failed else 0
