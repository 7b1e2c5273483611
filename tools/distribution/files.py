"""Puts files into a package's tree."""

from pathlib import Path
from string import Template

TEMPLATES = Path(__file__).parent / "templates"
AUTHORS = "The rocsys-perfetto authors"
SUMMARY = "Traces AMD GPU programs into Perfetto"


class _Template(Template):
    # CMake and pkg-config have their own use for `$`.
    delimiter = "@"


def write(file: Path, content: str | bytes, mode: int = 0o644) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    file.chmod(mode)


def copy(source: Path, file: Path, mode: int = 0o644) -> None:
    write(file, source.read_bytes(), mode)


def copy_folder(source: Path, folder: Path) -> None:
    for file in source.rglob("*"):
        if file.is_file() and "__pycache__" not in file.parts:
            copy(file, folder / file.relative_to(source))


def fill(folder: Path, template: str, **values: object) -> Path:
    """Writes the template of that name into the folder, with a value for each `@{name}`."""
    text = _Template((TEMPLATES / template).read_text())
    write(folder / template, text.substitute(values, authors=AUTHORS, summary=SUMMARY))
    return folder / template
