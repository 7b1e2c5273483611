"""The table of which function sits in each slot of HIP's dispatch table."""

import re
from pathlib import Path

from tools.api_tables import hip
from tools.api_tables.probe import run_probe
from tools.project import ROOT, ToolError

TABLE = ROOT / "src/sources/hip/slots.txt"
HEADER = "hip/amd_detail/hip_api_trace.hpp"

# It has an id, but HIP never reports it. It returns text, so the tracer leaves its slot alone.
UNREPORTED = "hipGetErrorString"

HEADING = """\
# The function in each slot of HIP's HipDispatchTable, from 0. Generated; see docs/api-tables.md.
"""

PROLOGUE = f"""\
{hip.PROLOGUE}
#include <{HEADER}>
#define SLOT(member) \\
  printf("%zu %s\\n", offsetof(HipDispatchTable, member) / sizeof(void*) - 1, \\
         signature(decltype(HipDispatchTable::member){{}}).c_str());
"""


def read_headers(include: Path) -> list[str]:
    """The slots of the release in `include`, which must take what its callback is given."""
    body = re.search(r"struct HipDispatchTable \{(.*?)\};", (include / HEADER).read_text(), re.S)
    names = re.findall(r"(\w+)_fn;", body[1]) if body else []
    lines = run_probe(include / "hip", PROLOGUE, (f"SLOT({name}_fn)" for name in names))
    _, release = hip.read_headers(include)
    for index, (name, line) in enumerate(zip(names, lines, strict=True)):
        parameters = release.functions.get(name.removesuffix("_spt"))
        if parameters is not None and name != UNREPORTED:
            kinds = (re.split("[:@]", parameter)[1] for parameter in parameters)
            expected = " ".join([str(index), "i32", *kinds])
            if line != expected:
                raise ToolError(f"{include}: the slot of {name} is `{line}`, not `{expected}`")
    return names


def merge(table: str, include: Path) -> str:
    """Returns `table` with the slots that the release in `include` appends."""
    known = [line for line in table.splitlines() if not line.startswith("#")]
    found = read_headers(include)
    for old, new in zip(known, found, strict=False):
        if old != new:
            raise ToolError(f"{include} has {new} in the slot of {old}")
    return HEADING + "".join(f"{name}\n" for name in max(known, found, key=len))
