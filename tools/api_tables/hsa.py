"""The table of which function sits in each slot of ROCr's dispatch tables."""

import re
from pathlib import Path

from tools.api_tables.probe import preprocess, run_probe
from tools.project import ROOT, ToolError

# By table and index, the slot's `name result parameter:type ...`.
Slots = dict[tuple[str, int], str]

TABLE = ROOT / "src/sources/hsa/functions.txt"
HEADER = "hsa/hsa_api_trace.h"

HEADING = """\
# The function in each slot of ROCr's dispatch tables. Generated; see docs/api-tables.md.
#
#   TABLE SLOT FUNCTION RESULT PARAMETER:TYPE ...
#
# `core` is CoreApiTable and `amd` is AmdExtTable. Slots count from 0 after the version header.
"""

STRUCTS = {"core": "CoreApiTable", "amd": "AmdExtTable"}

PROLOGUE = """\
// Without this macro the header looks for its neighbours in ROCr's source tree.
#define AMD_INTERNAL_BUILD
#include <hsa/hsa_api_trace.h>
#define SLOT(Table, member) \\
  printf("%zu %s\\n", (offsetof(Table, member) - sizeof(ApiTableVersion)) / sizeof(void*), \\
         signature(decltype(Table::member){}).c_str());
"""


def read_headers(include: Path) -> Slots:
    """Measures the release whose headers are in `include`."""
    source = preprocess(include / "hsa", PROLOGUE)
    members = [(table, name) for table in STRUCTS for name in _functions(source, STRUCTS[table])]
    statements = (f"SLOT({STRUCTS[table]}, {name}_fn)" for table, name in members)
    lines = run_probe(include / "hsa", PROLOGUE, statements)
    slots = {}
    for (table, name), line in zip(members, lines, strict=True):
        index, result, *kinds = line.split()
        parameters = map(":".join, zip(_parameter_names(source, name), kinds, strict=True))
        slots[table, int(index)] = " ".join([name, result, *parameters])
    return slots


def _functions(source: str, struct: str) -> list[str]:
    return re.findall(r"(\w+)_fn;", _find(rf"struct {struct} \{{([^}}]*)\}}", source))


def _parameter_names(source: str, function: str) -> list[str]:
    declared = _find(rf"\b{function}\s*\(([^;]*)\)\s*;", source)
    # A callback is declared as `result (*name)(its own parameters)`.
    flat = re.sub(r"\(\s*\*\s*(\w+)\s*\)\s*\([^()]*\)", r" \1", declared)
    return [name for name in re.findall(r"(\w+)\s*(?:,|$)", flat) if name != "void"]


def _find(pattern: str, source: str) -> str:
    match = re.search(pattern, source)
    if match is None:
        raise ToolError(f"nothing in hsa_api_trace.h matches {pattern}")
    return match[1]


def parse(table: str) -> Slots:
    """Reads the text of a table."""
    rows = (line.split(maxsplit=2) for line in table.splitlines() if not line.startswith("#"))
    return {(name, int(index)): function for name, index, function in rows}


def render(slots: Slots) -> str:
    """Writes the text of a table."""
    order = sorted(slots, key=lambda slot: (list(STRUCTS).index(slot[0]), slot[1]))
    return HEADING + "".join(f"{table} {index} {slots[table, index]}\n" for table, index in order)


def merge(table: str, include: Path) -> str:
    """Returns `table` with the slots that the release in `include` appends.

    One table serves every release, so a release that gives a slot another meaning is refused.
    """
    known, found = parse(table), read_headers(include)
    for slot in known.keys() & found.keys():
        if _without_parameter_names(known[slot]) != _without_parameter_names(found[slot]):
            raise ToolError(f"{include} has `{found[slot]}` in the slot of `{known[slot]}`")
    return render(found | known)


def _without_parameter_names(function: str) -> str:
    return re.sub(r"\w+:", "", function)
