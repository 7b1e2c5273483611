"""Add the releases in some include folders to the tables of HIP's and HSA's functions."""

import argparse
from pathlib import Path

from tools import api_tables


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="./dev tables", description=__doc__)
    parser.add_argument("include", nargs="+", type=Path, help="a folder that holds hip/ or hsa/")
    api_tables.update(parser.parse_args(arguments).include)
