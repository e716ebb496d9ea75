"""Storing an imported chat. Like a fork it is reserved, then filled in batches, and is seen only after the last."""

import asyncio
import hashlib
import uuid
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace
from sqlalchemy import select

from turnkeep.core import access, admission
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import Actor, Outcome, SendTurn
from turnkeep.core.importing.reading import ImportedChat, check_times
from turnkeep.core.importing.transcript import ImportedTurn
from turnkeep.core.limits import MIB
from turnkeep.core.records import as_json
from turnkeep.core.refusals import AlreadyExists, NotFound, no_such_chat, refuse
from turnkeep.core.transitions import FinishImport, ImportTurn
from turnkeep.services.access.context import load_access
from turnkeep.services.chats import catalogs, changing, reserving
from turnkeep.services.files import uploads
from turnkeep.services.turns import lookup
from turnkeep.store import tables
from turnkeep.store.database import Store
from turnkeep.store.transaction import Tx

_BATCH_TURNS, _BATCH_BYTES = 100, 4 * MIB


class _Import(NamedTuple):
    actor: Actor
    agent: str
    chat_id: str
    key: str
    """The same for a repeat. It is kept among the turn IDs, which outlast a chat, so a repeat brings nothing back."""
    turns_done: int | None
    """Those that an earlier try stored, or that have expired. None if the chat is whole already."""


async def import_chat(
    store: Store, actor: Actor, agent: str, chat: ImportedChat, import_id: str | None, task_queue: str
) -> str:
    """Returns the chat's ID."""
    actor = replace(actor, outside_thread=None)  # an import never joins a thread's chat
    digest = await asyncio.to_thread(_digest, agent, chat)
    begun = await store.write(_begin, actor, agent, chat, import_id, digest, task_queue)
    if begun.turns_done is None:
        return begun.chat_id
    for batch in _batches(chat.turns, begun.turns_done):
        given = [file for _, turn in batch for file in turn.files.values()]
        parts = iter(await uploads.store_files(store, begun.chat_id, given))
        stored = [(number, turn.with_files({each: next(parts) for each in turn.files})) for number, turn in batch]
        await store.write(_add_turns, begun, stored)
    await store.write(_finish, begun, chat.title)
    return begun.chat_id


def _digest(agent: str, chat: ImportedChat) -> bytes:
    digest = hashlib.sha256(msgspec.msgpack.encode((agent.casefold(), chat.title, chat.data_subject)))
    for turn in chat.turns:
        digest.update(msgspec.msgpack.encode(replace(turn, place="")))
    return digest.digest()


def _begin(
    tx: Tx, actor: Actor, agent: str, chat: ImportedChat, import_id: str | None, digest: bytes, task_queue: str
) -> _Import:
    context = load_access(tx, actor).require(access.IMPORT)
    named = msgspec.msgpack.encode(("import", context.caller.id, import_id or digest))
    key = tx.key(context.tenant.records_key_id).digest(named).hex()
    if chat_id := lookup.chat_of(tx, context.tenant.id, key):
        if not load_access(tx, actor, chat_id).is_live:
            raise NotFound(
                "This was imported before, and that chat has been deleted or has expired. A repeat does not bring "
                "it back. To import it as a new chat, give a new import ID."
            )
        _check_repeat(tx, chat_id, key, digest)
        return _Import(actor, agent, chat_id, key, None)

    catalog = Catalog(catalogs.entries(tx, actor, task_queue))
    if (entry := catalog.find(agent)) is None:
        raise catalog.unknown(agent)
    refuse(admission.unless_it_chats(entry))
    check_times(chat, tx.now)
    start = SendTurn(id=key, chat=str(uuid.uuid4()), actor=actor, text="", opens=True, data_subject=chat.data_subject)
    chat_id = reserving.reserve(tx, start, task_queue).chat
    record = {
        "sender_id": "",
        "fingerprint": _fingerprint(tx, chat_id, digest),
        "outcome": as_json(Outcome(key, "applied")),
    }
    tx.put(tables.commands, [{"chat_id": chat_id, "id": key} | record])
    _check_repeat(tx, chat_id, key, digest)
    reserved = load_access(tx, actor, chat_id)
    expired = chat.expired_under(reserved.retention)
    return _Import(actor, entry.name, chat_id, key, max(expired, reserved.found.turns if reserved.found else 0))


def _fingerprint(tx: Tx, chat_id: str, digest: bytes) -> bytes:
    return tx.key(chat_id).digest(digest)[:16]


def _check_repeat(tx: Tx, chat_id: str, key: str, digest: bytes) -> None:
    first = tx.scalar(select(tables.commands.c.fingerprint).filter_by(chat_id=chat_id, id=key))
    if first != _fingerprint(tx, chat_id, digest):
        raise _id_used()


def _id_used() -> AlreadyExists:
    return AlreadyExists("That import ID was used for other messages or options. Choose a new one.")


def _batches(turns: Sequence[ImportedTurn], after: int) -> Iterator[list[tuple[int, ImportedTurn]]]:
    batch, room = [], _BATCH_BYTES
    for number, turn in enumerate(turns[after:], after + 1):
        batch.append((number, turn))
        room -= len(msgspec.msgpack.encode((turn.message, turn.parts)))
        if room < 0 or len(batch) == _BATCH_TURNS or number == len(turns):
            yield batch
            batch, room = [], _BATCH_BYTES


def _reserved(tx: Tx, begun: _Import) -> changing.ChatChange | None:
    """None if the same import, run at the same time, has finished."""
    change = changing.load(tx, begun.chat_id)
    if change is None or change.chat.status not in ("reserved", "live"):
        raise no_such_chat()
    return change if change.chat.status == "reserved" else None


def _add_turns(tx: Tx, begun: _Import, batch: Sequence[tuple[int, ImportedTurn]]) -> None:
    context = load_access(tx, begun.actor).require(access.IMPORT)
    if change := _reserved(tx, begun):
        for number, turn in batch:
            if number > change.chat.turns:
                change.apply(ImportTurn(context, begun.agent, number, turn))
        change.commit()
    if file_ids := [file_id for _, turn in batch for file_id in turn.files]:
        uploads.discard(tx, file_ids)  # those of turns that the same import, run at the same time, had stored


def _finish(tx: Tx, begun: _Import, title: str | None) -> None:
    if change := _reserved(tx, begun):
        context = load_access(tx, begun.actor, begun.chat_id).require(access.IMPORT)
        if not tx.insert_new(tables.turn_ids, tenant_id=context.tenant.id, id=begun.key, chat_id=begun.chat_id):
            raise _id_used()
        change.apply(FinishImport(context, title))
        change.commit()
