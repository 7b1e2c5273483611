"""Query a trace with Perfetto's trace processor, and print CSV."""

import argparse
import csv
import sys
from pathlib import Path

from tools.trace_processor import TraceProcessor


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev sql", description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("queries", nargs="+", metavar="query")
    options = parser.parse_args(arguments)
    processor = TraceProcessor(options.trace)
    for query in options.queries:
        if rows := processor.query(query):
            csv.writer(sys.stdout, lineterminator="\n").writerows([rows[0]._fields, *rows])
