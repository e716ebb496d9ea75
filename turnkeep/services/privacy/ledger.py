"""The database's copy of the ledger, which also says where in Temporal each entry's other copy is."""

import uuid
from collections.abc import Sequence
from itertools import accumulate

from msgspec.structs import asdict
from sqlalchemy import func, select, update

from turnkeep.core.ledger import Entry, Kind
from turnkeep.core.limits import KIB
from turnkeep.store import stamps
from turnkeep.store.tables import ledger, subjects
from turnkeep.store.transaction import Tx

_BATCH_ENTRIES, _BATCH_BYTES = 100, 16 * KIB
"""Small enough to travel inline. A payload that was offloaded to the database would be lost with it."""


def record(tx: Tx, tenant_id: str, kind: Kind, scope: str, targets: Sequence[str]) -> Entry:
    """The caller holds the tenant's lock."""
    last = tx.scalar(select(func.max(ledger.c.at)).where(ledger.c.tenant_id == tenant_id)) or 0
    entry = Entry(str(uuid.uuid4()), tenant_id, max(tx.now, last + 1), kind, scope, tuple(targets))
    add(tx, entry)
    stamps.renew(tx)
    return entry


def add(tx: Tx, entry: Entry) -> bool:
    """Says whether it was missing."""
    return tx.insert_new(ledger, **asdict(entry) | {"targets": "\n".join(entry.targets)})


def is_outdated(tx: Tx, entry: Entry) -> bool:
    """Whether a later hold or release of the same target is here already."""
    later = ledger.c.tenant_id == entry.tenant_id, ledger.c.at > entry.at, ledger.c.kind.in_(("hold", "release"))
    return bool(tx.one(select(ledger.c.id).where(*later, ledger.c.targets == "\n".join(entry.targets)).limit(1)))


def missing_among(tx: Tx, entries: Sequence[Entry]) -> list[Entry]:
    known = set(tx.scalars(select(ledger.c.id).where(ledger.c.id.in_([entry.id for entry in entries]))))
    return [entry for entry in entries if entry.id not in known]


def last_page(tx: Tx) -> int:
    return int(tx.scalar(select(func.max(ledger.c.page))) or 0)


def uncopied(tx: Tx) -> tuple[int | None, list[Entry]]:
    """A batch that Temporal lacks, and the page on which it was before, if any."""
    rows = tx.all(select(ledger).where(ledger.c.run_id.is_(None)).order_by(ledger.c.at).limit(_BATCH_ENTRIES))
    page = rows[0].page if rows else None
    sizes = accumulate(len(row.targets.encode()) for row in rows)
    alike = [row for row, size in zip(rows, sizes, strict=True) if row.page == page and size <= _BATCH_BYTES]
    return page, [
        Entry(row.id, row.tenant_id, row.at, row.kind, row.scope, tuple(filter(None, row.targets.split("\n"))))
        for row in alike or rows[:1]
    ]


def note_copied(tx: Tx, entries: Sequence[Entry], page: int, run_id: str | None) -> None:
    tx.run(update(ledger).where(ledger.c.id.in_([entry.id for entry in entries])).values(page=page, run_id=run_id))


def note_lost(tx: Tx, page: int, open_run_id: str | None) -> None:
    """Temporal deletes a closed run in time, so only the page's open run counts as a copy."""
    tx.run(update(ledger).where(ledger.c.page == page, ledger.c.run_id != (open_run_id or "")).values(run_id=None))


def tag_of(tx: Tx, subject_id: str) -> bytes | None:
    tag: bytes | None = tx.scalar(select(subjects.c.tag).where(subjects.c.id == subject_id))
    return tag
