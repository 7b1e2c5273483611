"""Reads the commands, links and anchors out of the manual's pages."""

import re
from dataclasses import dataclass
from pathlib import Path

from tools.project import ROOT

FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
INDENTED = re.compile(r"(?<=\n\n)(?: {4}.*\n)+")
HERE_DOCUMENT = re.compile(r"(<<'?(\w+)'?)\n.*?^ *\2$", re.MULTILINE | re.DOTALL)
SHELLS = ("sh", "bash", "shell", "console")
# What a piece of code outside a shell block starts with, if it is a command.
PROGRAM = re.compile(
    r"(\w+=\S+ )*(rocsys-perfetto|\./dev|cargo|pip|apt|dnf|rpm|dpkg|srun|mpirun|mpiexec"
    r"|trace_processor_shell) \S"
)


@dataclass(frozen=True)
class Page:
    path: Path

    @property
    def name(self):
        return str(self.path.relative_to(ROOT))

    @property
    def prose(self):
        return INDENTED.sub("", FENCE.sub("", self.path.read_text()))

    @property
    def blocks(self):
        """The commands of each shell block, without comments or the text of here-documents."""
        text = self.path.read_text()
        fenced = [body for language, body in FENCE.findall(text) if language in SHELLS]
        indented = INDENTED.findall(FENCE.sub("", text))
        return [_commands(body) for body in fenced + indented if not _is_diagram(body)]

    @property
    def mentions(self):
        """The commands within sentences and tables, and in blocks that name no language."""
        spans = re.findall(r"`([^`]+)`", self.prose)
        for language, body in FENCE.findall(self.path.read_text()):
            spans += [] if language else body.splitlines()
        return [" ".join(span.split()) for span in spans if PROGRAM.match(span)]

    @property
    def links(self):
        targets = re.findall(r"\]\(([^)\s]+)\)", self.prose)
        return [target for target in targets if "://" not in target]

    @property
    def anchors(self):
        """As GitHub makes them from headings."""
        headings = re.findall(r"^#+ (.*)$", self.prose, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}


def _is_diagram(body):
    return "─" in body


def _commands(body):
    body = HERE_DOCUMENT.sub(r"\1", body)
    lines = (re.sub(r"(^|\s)#.*", "", line) for line in body.replace("\\\n", " ").splitlines())
    return [" ".join(line.split()) for line in lines if line.strip()]


PAGES = [Page(ROOT / "README.md"), Page(ROOT / "CHANGELOG.md")]
PAGES += map(Page, sorted((ROOT / "docs").glob("*.md")))
