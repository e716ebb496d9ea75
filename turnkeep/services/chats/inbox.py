"""A sealed copy of each signal, until it is admitted: a terminated run takes its unread signals with it."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from sqlalchemy import bindparam, delete, select

from turnkeep.codecs.keyring import KeyDestroyed
from turnkeep.core.commands import ChatCommand
from turnkeep.core.refusals import Corrupt
from turnkeep.store import content, payloads
from turnkeep.store.tables import inbox
from turnkeep.store.transaction import Tx, optimistic, runs_on_loop

BATCH_ROWS = 20

_IN_CHAT = inbox.c.chat_id == bindparam("chat")
_OLDEST = select(inbox.c.id, inbox.c.kind, inbox.c.command).where(_IN_CHAT).order_by(inbox.c.id).limit(BATCH_ROWS)
_CLEAR = delete(inbox).where(_IN_CHAT, inbox.c.id == bindparam("row"))


@runs_on_loop
def put(tx: Tx, command: ChatCommand) -> None:
    if payloads.hold_key(tx, command.chat):
        sealed = content.seal(tx.key(command.chat), inbox.c.command, msgspec.json.encode(command))
        tx.insert(inbox, chat_id=command.chat, kind=command.kind, command=sealed)


@runs_on_loop
def oldest(tx: Tx, chat_id: str) -> list[tuple[int, str, bytes]]:
    """Each row's ID, its command's kind, and the command as it was sent: empty if it no longer opens."""
    found = []
    for row in tx.all(_OLDEST, chat=chat_id):
        sent = b""
        with suppress(Corrupt, KeyDestroyed):
            sent = content.unseal(tx.key(chat_id), inbox.c.command, row.command)
        found.append((row.id, row.kind, sent))
    return found


@optimistic
def clear(tx: Tx, chat_id: str, row_ids: Sequence[int]) -> None:
    tx.defer_each(_CLEAR, [{"chat": chat_id, "row": row_id} for row_id in row_ids])
