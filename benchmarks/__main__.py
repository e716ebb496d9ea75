"""`python -m benchmarks [PART ...]` prints the tables of docs/performance.md."""

import argparse

import uvloop

from benchmarks import counts, files, flat, flush, guests, idle, interfaces, race, search, storage, streams, teams, wide
from benchmarks.features import table as features

PARTS = {
    "streams": streams,
    "storage": storage,
    "race": race,
    "flush": flush,
    "flat": flat,
    "interfaces": interfaces,
    "idle": idle,
    "wide": wide,
    "counts": counts,
    "files": files,
    "guests": guests,
    "search": search,
    "teams": teams,
    "features": features,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all by default")
chosen = parser.parse_args().parts or list(PARTS)
if unknown := set(chosen) - set(PARTS):
    parser.error(f"there is no part named {min(unknown)!r}")
for name in chosen:
    uvloop.run(PARTS[name].main())
