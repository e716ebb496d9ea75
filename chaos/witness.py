"""What the agents did, written where no fault can undo it: one appended line for each deed."""

import os
import time
from pathlib import Path

import msgspec
from temporalio import activity

from turnkeep import current_turn

FILE_SETTING, RELEASE_SETTING = "CHAOS_WITNESS", "CHAOS_RELEASE"
MARKER = "Zq7privateXv"
"""It is in every piece of content, so it must be found nowhere."""


class Deed(msgspec.Struct, frozen=True):
    kind: str
    """`request`: the model was asked. `tool`: a tool ran. `seen`: the model was given that run's result.

    `refund`: the tool that needs approval ran. `outage`: the provider failed a request.
    """
    turn: str
    receipt: str
    """Different for each run of a tool. For a `refund`, its argument."""
    at: float
    attempt_began: float
    pid: int


def outage_flag(witness: Path) -> Path:
    """While this file is there, the provider is down."""
    return witness.with_name("outage")


def note(kind: str, receipt: str = "") -> None:
    began = activity.info().started_time.timestamp()
    append(Path(os.environ[FILE_SETTING]), Deed(kind, current_turn().turn_id, receipt, time.time(), began, os.getpid()))


def append(path: Path, deed: Deed) -> None:
    with path.open("ab", buffering=0) as file:
        file.write(msgspec.json.encode(deed) + b"\n")


def deeds(path: Path, offset: int = 0) -> list[Deed]:
    with path.open("rb") as file:
        file.seek(offset)
        return [msgspec.json.decode(line, type=Deed) for line in file.read().split(b"\n")[:-1]]
