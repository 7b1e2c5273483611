"""Measure the tracer beside its baselines, and say which speed targets hold."""

import argparse
import json
import os
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.bench.figures import Figure, table
from tools.bench.rows import discover
from tools.bench.running import Bench, Size
from tools.project import ROOT, ToolError, build_release, say
from tools.rocm import InstalledStack


def main(arguments: list[str]) -> int:
    rows = discover()
    parser = argparse.ArgumentParser(
        prog="./dev bench",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:8} {row.__doc__}" for name, row in rows.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="only these rows")
    parser.add_argument("--quick", action="store_true", help="fewer repeats and shorter runs")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--no-build", action="store_true", help="use target/release as it is")
    parser.add_argument(
        "--keep", type=Path, metavar="FOLDER", help="keep each run, with a script that repeats it"
    )
    parser.add_argument(
        "--rocm", type=Path, metavar="PATH", help="a ROCm with rocprofiler-sdk, for row rocprofiler"
    )
    options = parser.parse_args(arguments)
    if options.rocm:
        stack = InstalledStack(options.rocm.expanduser().resolve())
        if not (stack.exists() and stack.has_sdk):
            parser.error(f"--rocm: {stack.folder} lacks HIP or rocprofiler-sdk")
        os.environ["ROCM_PATH"] = str(stack.folder)
    chosen = [name.lower() for name in options.rows] or list(rows)
    if unknown := [name for name in chosen if name not in rows]:
        parser.error(f"there is no row {unknown[0]!r}; the rows are {', '.join(rows)}")

    if not options.no_build:
        build_release()
    size = Size.QUICK if options.quick else Size.FULL
    figures: dict[str, list[Figure]] = {}
    # Not in /tmp, which may be memory rather than a disk.
    with TemporaryDirectory(prefix="bench-", dir=ROOT / "target") as scratch:
        folder = Path(options.keep or scratch).resolve()
        for name in chosen:
            say(f"measuring {name}")
            try:
                bench = Bench(folder / name, size, keep=options.keep is not None)
                figures[name] = list(rows[name].measure(bench))
            except ToolError as error:
                say(f"{name} failed: {error}")

    if options.json:
        flat = [{"row": row, **one.as_json()} for row, own in figures.items() for one in own]
        print(json.dumps(flat, indent=2))
    else:
        print(table(figures))
    return 0 if figures.keys() == set(chosen) else 1
