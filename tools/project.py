"""Where things are in the repository, and how the tools call other programs."""

import shlex
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RELEASE = ROOT / "target" / "release"
COMMAND = RELEASE / "rocsys-perfetto"
LIBRARY = RELEASE / "librocsys_perfetto.so"
SIMULATOR = RELEASE / "rocsys-simgpu"

Word = str | Path


class ToolError(Exception):
    """A failure whose message says all that the developer needs."""


def say(message: str) -> None:
    print(f"dev: {message}", file=sys.stderr, flush=True)


def output_of(*command: Word, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> str:
    """Runs a command quietly. If it fails, the error holds all that it printed."""
    done = subprocess.run(
        command, cwd=cwd, env=env, capture_output=True, text=True, errors="replace", check=False
    )
    if done.returncode != 0:
        raise ToolError(f"{shlex.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def step(*command: Word, cwd: Path = ROOT, env: Mapping[str, str] | None = None) -> None:
    """Runs a command in view of the developer, and stops `./dev` if it fails."""
    subprocess.run(command, cwd=cwd, env=env, check=True)


def build_release() -> None:
    step("cargo", "build", "--release", "--locked")
