"""The table of where each HIP release puts a call's arguments for a tracer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

from tools.api_tables.probe import run_probe
from tools.project import ROOT, ToolError

Version = tuple[int, int]

TABLE = ROOT / "src/sources/hip/functions.txt"
HEADER = "hip/amd_detail/hip_prof_str.h"

HEADING = """\
# Where HIP puts each call's arguments for a tracer. Generated; see docs/api-tables.md.
#
#   release MAJOR.MINOR SIZE_OF_hip_api_data_t
#   FUNCTION FIRST-LAST PARAMETER:TYPE@OFFSET ...
#
# A range stands for the releases listed here that lie in it, and for no other.
# Offsets count from the start of the `args` union. `@-` marks a member that HIP never fills.
# A `str` is null or a copy from strdup(), which the tracer must free.
"""

PROLOGUE = """\
#define __HIP_PLATFORM_AMD__
#include <hip/hip_runtime_api.h>
#include <hip/amd_detail/hip_prof_str.h>
template <> constexpr const char* own_name<hipStream_t> = "stream";
template <> constexpr const char* own_name<dim3> = "dim3";
template <> constexpr const char* own_name<hipExtent> = "extent";
using Arguments = decltype(hip_api_data_t::args);
#define MEMBER(path) \\
  printf("%s %zu\\n", type_name<decltype(Arguments::path)>().c_str(), offsetof(Arguments, path));
"""


@dataclass
class Release:
    """What one release hands a tracer."""

    data_size: int
    # By function, its parameters as `name:type@offset`.
    functions: dict[str, tuple[str, ...]]


def read_headers(include: Path) -> tuple[Version, Release]:
    """Measures the release whose headers are in `include`."""
    header = (include / HEADER).read_text()
    members = _members(header)
    statements = [
        'printf("%d %d %zu\\n", HIP_VERSION_MAJOR, HIP_VERSION_MINOR, sizeof(hip_api_data_t));',
        *(f"MEMBER({function}.{name})" for function in members for name in members[function]),
    ]
    lines = iter(run_probe(include / "hip", PROLOGUE, statements))
    major, minor, data_size = map(int, next(lines).split())
    stores = dict(re.findall(r"^ +cb_data\.args\.(\w+\.\w+) = (.*);", header, re.MULTILINE))
    functions = {
        function: tuple(
            _parameter(name, next(lines), stores.get(f"{function}.{name}")) for name in names
        )
        for function, names in members.items()
    }
    return (major, minor), Release(data_size, functions)


def _members(header: str) -> dict[str, list[str]]:
    """Names the parameters of each function that has an id."""
    structs = {
        function: re.findall(r"(\w+)(?<!__val);", body)
        for body, function in re.findall(r"struct \{([^{}]*)\} (\w+);", header)
    }
    traced = re.findall(r"HIP_API_ID_((?:__)?hip\w+) = \d+,", header)
    return {function: structs.get(function, []) for function in traced}


def _parameter(name: str, measured: str, store: str | None) -> str:
    """Spells a parameter, given the expression that HIP stores in it, if any."""
    kind, offset = measured.split()
    if store is None:
        return f"{name}:{kind}@-"
    # The tracer frees every `str` and trusts all else to be the argument itself.
    expected = r"\((\w+)\) \? strdup\(\1\) : NULL" if kind == "str" else r"\([^()]+\)\w+"
    if not re.fullmatch(expected, store):
        raise ToolError(f"HIP fills the {kind} `{name}` in an unknown way: {store}")
    return f"{name}:{kind}@{offset}"


def parse(table: str) -> dict[Version, Release]:
    """Reads the text of a table."""
    releases: dict[Version, Release] = {}
    for words in _rows(table):
        if words[0] == "release":
            releases[_parse_version(words[1])] = Release(int(words[2]), {})
            continue
        first, last = map(_parse_version, words[1].split("-"))
        for version, release in releases.items():
            if first <= version <= last:
                release.functions[words[0]] = tuple(words[2:])
    return releases


def render(releases: dict[Version, Release]) -> str:
    """Writes the text of a table, with one line for each run of releases that agree."""
    versions = sorted(releases)
    lines = [f"release {_spell(v)} {releases[v].data_size}" for v in versions]
    for name in sorted({name for release in releases.values() for name in release.functions}):
        layouts = {version: releases[version].functions.get(name) for version in versions}
        for layout, group in groupby(versions, layouts.__getitem__):
            run = list(group)
            if layout is not None:
                lines.append(" ".join([name, f"{_spell(run[0])}-{_spell(run[-1])}", *layout]))
    return HEADING + "\n".join(lines) + "\n"


def merge(table: str, include: Path) -> str:
    """Returns `table` with the release in `include` added or replaced."""
    version, release = read_headers(include)
    return render({**parse(table), version: release})


def _rows(table: str) -> Iterable[list[str]]:
    return (line.split() for line in table.splitlines() if not line.startswith("#"))


def _parse_version(text: str) -> Version:
    major, minor = text.split(".")
    return int(major), int(minor)


def _spell(version: Version) -> str:
    return f"{version[0]}.{version[1]}"
