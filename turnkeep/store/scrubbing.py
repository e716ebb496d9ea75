"""Keeps destroyed keys from lingering in SQLite's files. `secure_delete` does the rest."""

import asyncio

from sqlalchemy import delete, select, text

from turnkeep.core.refusals import Unavailable
from turnkeep.store.database import Store
from turnkeep.store.tables import keys
from turnkeep.store.transaction import Tx

_TRIES, _PAUSE_SECONDS = 20, 0.1


async def scrub(store: Store) -> None:
    """Call it after a commit that destroyed keys: the write-ahead log still holds their pages as they were."""
    store.keyring.forget()
    for _ in range(_TRIES):
        if await store.read(_empty_log):
            return
        await asyncio.sleep(_PAUSE_SECONDS)
    raise Unavailable(
        "The keys are destroyed, but another program holds the SQLite database open in a transaction, "
        "so its write-ahead log still has them. The first sweep after that program ends will empty it."
    )


def _empty_log(tx: Tx) -> bool:
    if tx.dialect != "sqlite":
        return True
    patience = tx.scalar(text("PRAGMA busy_timeout"))
    tx.all(text("PRAGMA busy_timeout = 200"))  # every writer waits while the checkpoint does
    try:
        return not tx.scalar(text("PRAGMA wal_checkpoint(TRUNCATE)"))
    finally:
        tx.all(text(f"PRAGMA busy_timeout = {int(patience)}"))


def rewrite_keys(tx: Tx) -> None:
    """A row that grows makes SQLite move its neighbours, and `secure_delete` misses the copies left behind."""
    if tx.dialect == "sqlite":
        rows = tx.all(select(keys).order_by(keys.c.parent_id.is_not(None)))  # parents first
        tx.run(delete(keys))
        tx.put(keys, [dict(zip(keys.c.keys(), row, strict=True)) for row in rows])
