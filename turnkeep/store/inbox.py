"""A sealed copy of each signal, until it is admitted: a terminated run takes its unread signals with it."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import bindparam, delete, select

from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core.commands import Command
from turnkeep.core.refusals import Corrupt
from turnkeep.store import payloads
from turnkeep.store.tables import inbox
from turnkeep.store.transaction import Tx, brief

BATCH_ROWS = 20

_IN_CHAT = inbox.c.chat_id == bindparam("chat")
_OLDEST = (
    select(inbox.c.id, inbox.c.kind, inbox.c.command)
    .where(_IN_CHAT, inbox.c.id > bindparam("after"))
    .order_by(inbox.c.id)
    .limit(BATCH_ROWS)
)
_CLEAR = delete(inbox).where(_IN_CHAT, inbox.c.id == bindparam("row"))


@brief
def put(tx: Tx, command: Command) -> None:
    if payloads.hold_key(tx, command.chat):
        sealed = tx.key(command.chat).seal(msgspec.json.encode(command), "inbox")
        tx.insert(inbox, chat_id=command.chat, kind=command.kind, command=sealed)


@brief
def oldest(tx: Tx, chat_id: str, after: int = 0) -> list[tuple[int, str, bytes]]:
    """Each row's ID, its command's kind, and the command as it was sent: empty if it no longer opens."""
    found = []
    for row_id, kind, sealed in tx.all(_OLDEST, chat=chat_id, after=after):
        sent = b""
        with suppress(Corrupt, KeyDestroyed):
            sent = tx.key(chat_id).open(sealed, "inbox")
        found.append((row_id, kind, sent))
    return found


@brief
def clear(tx: Tx, chat_id: str, row_ids: Sequence[int]) -> None:
    tx.run_each(_CLEAR, [{"chat": chat_id, "row": row_id} for row_id in row_ids])
