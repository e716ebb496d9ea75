"""`python -m soak [CASE ...]` exits with 1 if a case fails."""

import argparse
import sys

import uvloop

from soak import cases

parser = argparse.ArgumentParser(prog="python -m soak")
parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases.CASES)}; all by default")
parser.add_argument("--scale", type=float, default=1, help="a factor for the numbers of turns")
parser.add_argument("--sqlite", action="store_true", help="rather than PostgreSQL")
given = parser.parse_args()
if unknown := set(given.cases) - set(cases.CASES):
    parser.error(f"there is no case named {min(unknown)!r}")
database = "SQLite" if given.sqlite else "PostgreSQL"
sys.exit(not uvloop.run(cases.run(given.cases or list(cases.CASES), given.scale, database)))
