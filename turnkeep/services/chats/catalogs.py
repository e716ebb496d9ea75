"""The agents that each task queue's workers offer, for clients that have none of their code."""

import msgspec
from sqlalchemy import select

from turnkeep.core import access
from turnkeep.core.catalog import Entry
from turnkeep.core.commands import Actor
from turnkeep.core.records import as_json
from turnkeep.services.access.context import load_access
from turnkeep.store.tables import catalogs
from turnkeep.store.transaction import Tx


def publish(tx: Tx, task_queue: str, entries: list[Entry]) -> None:
    tx.put(catalogs, [{"task_queue": task_queue, "entries": as_json(entries)}], replace=("entries",))


def entries(tx: Tx, actor: Actor, task_queue: str) -> list[Entry]:
    load_access(tx, actor).require(access.BROWSE)
    stored = tx.scalar(select(catalogs.c.entries).where(catalogs.c.task_queue == task_queue))
    return msgspec.json.decode(stored or "[]", type=list[Entry])
