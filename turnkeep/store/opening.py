"""What comes before a command is sealed: a first turn reserves its chat, with that chat's subject and key."""

import uuid
from typing import NoReturn

from msgspec.structs import replace
from sqlalchemy import bindparam, select, update

from turnkeep.core import access, admission
from turnkeep.core.commands import Actor, ForkPoint, SomeCommand, Turn
from turnkeep.core.privacy import same_subject
from turnkeep.core.refusals import AlreadyExists, Busy, Invalid, Refused, no_such_chat, no_such_turn, refuse
from turnkeep.core.stream import ENDED
from turnkeep.store import audit, sending, subjects, tenants, turns
from turnkeep.store.records import ChatRow, TurnRow
from turnkeep.store.standing import Standing, stand
from turnkeep.store.tables import chats, commands
from turnkeep.store.tables import turns as turns_table
from turnkeep.store.transaction import Tx, brief

_OPENED_BY = select(chats.c.id).where(chats.c.tenant_id == bindparam("tenant"), chats.c.opening == bindparam("opening"))
_LATEST_ENDED = (
    select(*turns.FACT_COLUMNS)
    .where(turns.IN_CHAT, turns_table.c.state.in_(ENDED))
    .order_by(turns_table.c.number.desc())
    .limit(1)
)


@brief
def check_reach(tx: Tx, command: SomeCommand) -> SomeCommand:
    """Refuse a command for a chat that is gone or another tenant's, before anything of it is sealed."""
    by = stand(tx, command.actor, command.chat)
    if not (by.is_live or (by.found and by.found.status == "reserved")):
        raise no_such_chat()
    return by.tied(command)


def chat_of_thread(tx: Tx, actor: Actor) -> str | None:
    by = stand(tx, actor)
    chat_id: str | None = tx.scalar(_OPENED_BY, tenant=by.tenant.id, opening=by.thread)
    return chat_id if chat_id and stand(tx, actor, chat_id).is_live else None


@brief
def reserve(tx: Tx, turn: Turn) -> Turn:
    """The turn, addressed to its chat: the one it names, unless its ID or its thread leads to another already."""
    by, turn_id = stand(tx, turn.actor), turn.turn_id or turn.id
    turn = by.tied(turn)
    source = stand(tx, turn.actor, turn.fork.chat) if turn.fork else None
    after = _fork_point(tx, source, turn.fork) if source and turn.fork else None
    allowed = source.refusal(access.FORK) if source else by.refusal(access.START)
    if used := turns.chat_of(tx, by.tenant.id, turn_id):
        refuse(allowed, sending.difference(tx, stand(tx, turn.actor, used), turn))
        return replace(turn, chat=used)
    if source and after:
        refuse(allowed, *_fork_objections(tx, source, after, turn))
        name = subjects.name_of(tx, source.chat)
        subject = subjects.get(tx, source.chat.subject_id, share=True) if source.chat.subject_id else None
        if name and not subject:
            raise no_such_chat()
    else:
        refuse(allowed)
        name = turn.data_subject
        subject = subjects.find_or_create(tx, by.tenant, name) if name else None
    chat = ChatRow(turn.chat, by.tenant.id, "reserved", tx.now, subject_id=subject.id if subject else None)
    chat.owner = by.caller.name if by.caller.is_person else None  # so that erasing an owner finds it
    if source and after:
        chat.forked_from, chat.fork_after = source.chat.id, after.number
        chat.agent, chat.latest_turn = after.agent, after.id
    in_thread = by.thread and not (turn.fork or turn.trigger)
    # A refused start leaves its reservation behind, so the opening holds all that a reservation fixes.
    fixed = f"turn\n{turn_id}\n{chat.subject_id}\n{chat.forked_from}\n{chat.fork_after}"
    chat.opening = by.thread if in_thread else fixed
    if existing := _opened_already(tx, turn, chat):
        return replace(turn, chat=existing)
    if not _is_uuid(chat.id):
        raise Invalid("A new chat's ID must be a UUID.")
    parent_id = subject.key_id if subject else tenants.wrapping_key(tx, by.tenant)
    if not tx.insert_new(chats, chat):
        return replace(turn, chat=_opened_already(tx, turn, chat) or _taken())
    if (key := tx.create_key(chat.id, "chat", by.tenant.id, parent_id)) is None:
        _taken()
    elif name:
        tx.run(update(chats).where(chats.c.id == chat.id).values(subject=key.seal_text(name, "subject")))
    if source:
        audit.record_read(tx, source, "fork", None)
    return turn


def _opened_already(tx: Tx, turn: Turn, wanted: ChatRow) -> str | None:
    if not (chat_id := tx.scalar(_OPENED_BY, tenant=wanted.tenant_id, opening=wanted.opening)):
        return None
    there = stand(tx, turn.actor, chat_id)
    if there.found and there.found.status == "reserved" and _is_spoilt(tx, there, wanted):
        tx.run(update(chats).where(chats.c.id == chat_id, chats.c.status == "reserved").values(opening=None))
        return None
    if there.found and (there.is_live or there.found.status == "reserved"):
        if wanted.subject_id not in (None, there.found.subject_id):
            refuse(there.refusal(access.CONTINUE) if there.is_live else None, admission.other_subject())
        return there.found.id
    tx.run(update(chats).where(chats.c.id == chat_id).values(opening=None))  # it has expired: the thread starts afresh
    return None


def _is_spoilt(tx: Tx, reserved: Standing, wanted: ChatRow) -> bool:
    """A start that was refused must not fix the data subject of its thread."""
    chat = reserved.found
    if not (chat and reserved.tie.in_thread and (chat.subject_id or wanted.subject_id)):
        return False
    return tx.one(select(commands.c.id).where(commands.c.chat_id == chat.id).limit(1)) is not None


def _fork_point(tx: Tx, source: Standing, fork: ForkPoint) -> TurnRow:
    if fork.after:
        return turns.named(tx, source, fork.after)
    row = tx.one(_LATEST_ENDED, chat=source.chat.id)
    if row and TurnRow(*row).created_at < source.oldest:
        raise no_such_turn()
    return TurnRow(*row) if row else turns.named(tx, source, source.chat.latest_turn)


def _fork_objections(tx: Tx, source: Standing, after: TurnRow, turn: Turn) -> list[Refused | None]:
    return [
        admission.not_a_turn() if source.chat.trigger else None,
        admission.other_subject()
        if turn.data_subject and not same_subject(turn.data_subject, subjects.name_of(tx, source.chat))
        else None,
        None if after.state in ENDED else Busy("That turn has not ended. Wait for it, or fork from an earlier one."),
    ]


def _is_uuid(text: str) -> bool:
    try:
        return str(uuid.UUID(text)) == text
    except ValueError:
        return False


def _taken() -> NoReturn:
    raise AlreadyExists("That chat ID is taken. Choose a new UUID.")
