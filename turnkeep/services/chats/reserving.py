"""What comes before a command is sealed: a first turn reserves its chat, with that chat's subject and key."""

import uuid
from typing import NoReturn

from msgspec.structs import replace
from sqlalchemy import bindparam, select, update

from turnkeep.core import access, admission
from turnkeep.core.access_context import AccessContext
from turnkeep.core.commands import Actor, ForkPoint, SendTurn, SomeCommand
from turnkeep.core.privacy import same_subject
from turnkeep.core.records import ChatRow, TurnRow
from turnkeep.core.refusals import (
    AlreadyExists,
    Busy,
    Invalid,
    Refused,
    no_such_chat,
    no_such_turn,
    refuse,
)
from turnkeep.core.stream import ENDED
from turnkeep.services.access import audit, quotas, tenants
from turnkeep.services.access.context import content_of, load_access
from turnkeep.services.files import uploads
from turnkeep.services.privacy import subjects
from turnkeep.services.turns import lookup, paths
from turnkeep.store import content
from turnkeep.store.rows import TURN_FACTS
from turnkeep.store.tables import chats, commands, turns
from turnkeep.store.transaction import Tx, runs_on_loop

_OPENED_BY = select(chats.c.id).where(chats.c.tenant_id == bindparam("tenant"), chats.c.opening == bindparam("opening"))
_LATEST_ENDED = (
    content.kept(turns, *TURN_FACTS.columns)
    .where(paths.IS_CHOSEN, turns.c.state.in_(ENDED))
    .order_by(turns.c.number.desc())
    .limit(1)
)


@runs_on_loop
def check_addressee(tx: Tx, command: SomeCommand) -> tuple[SomeCommand, AccessContext]:
    """Refuse a command for a chat that is gone or another tenant's, before anything of it is sealed."""
    context = load_access(tx, command.actor, command.chat)
    if not context.takes_commands:
        raise no_such_chat()
    return context.ready_to_seal(command), context


def chat_of_thread(tx: Tx, actor: Actor) -> str | None:
    context = load_access(tx, actor)
    chat_id: str | None = tx.scalar(_OPENED_BY, tenant=context.tenant.id, opening=context.thread)
    return chat_id if chat_id and load_access(tx, actor, chat_id).is_live else None


@runs_on_loop
def reserve(tx: Tx, turn: SendTurn, task_queue: str | None = None) -> SendTurn:
    """The turn, addressed to its chat: the one it names, unless its ID or its thread leads to another already."""
    context, turn_id = load_access(tx, turn.actor), turn.turn_id or turn.id
    turn = context.ready_to_seal(turn)
    quotas.count_command(tx, context)
    source = load_access(tx, turn.actor, turn.fork.chat) if turn.fork else None
    after = _fork_point(tx, source, turn.fork) if source and turn.fork else None
    allowed = source.refusal(access.FORK) if source else context.refusal(access.START)
    if used := lookup.chat_of(tx, context.tenant.id, context.caller.own_key(turn_id)):
        named = {each: file.part for each, file in uploads.of_caller(tx, context, turn.files).items()}
        refuse(allowed, admission.unless_repeat(turn, lookup.earlier_use(tx, turn.actor, used, turn_id), named))
        return replace(turn, chat=used)
    if context.caller.is_guest:  # before anything is made for a start that a limit will refuse
        refuse(allowed, quotas.refusal(tx, context, would_run=False))
    if source and after:
        refuse(allowed, *_fork_objections(tx, source, after, turn))
        name = subjects.name_of(tx, source.chat)
        subject = subjects.get(tx, source.chat.subject_id, share=True) if source.chat.subject_id else None
        if name and not subject:
            raise no_such_chat()
    else:
        refuse(allowed)
        name = turn.data_subject
        subject = subjects.find_or_create(tx, context.tenant, name) if name else None
    chat = ChatRow(turn.chat, context.tenant.id, "reserved", tx.now, subject_id=subject.id if subject else None)
    chat.task_queue = task_queue
    chat.owner = context.caller.name if context.caller.is_person else None  # so that erasing an owner finds it
    if source and after:
        chat.forked_from, chat.fork_after = source.chat.id, after.number
        chat.agent, chat.head, chat.depth, chat.latest_turn = after.agent, after.number, after.depth, after.id
    in_thread = context.thread and not (turn.fork or turn.trigger)
    # The same start finds this reservation again. One that differs in subject or fork point, after a refusal, must not.
    fixed = f"turn\n{context.caller.own_key(turn_id)}\n{chat.subject_id}\n{chat.forked_from}\n{chat.fork_after}"
    chat.opening = context.thread if in_thread else fixed
    if existing := _opened_already(tx, turn, chat):
        return replace(turn, chat=existing)
    if not _is_uuid(chat.id):
        raise Invalid("A new chat's ID must be a UUID.")
    parent_id = subject.key_id if subject else tenants.wrapping_key(tx, context.tenant)
    if not tx.insert_new(chats, chat):
        return replace(turn, chat=_opened_already(tx, turn, chat) or _own_reservation(tx, turn, chat) or _taken())
    quotas.count_reservation(tx, context)
    if (key := tx.create_key(chat.id, "chat", context.tenant.id, parent_id)) is None:
        _taken()
    elif name:
        tx.update(chats, {"subject": content.seal(key, chats.c.subject, name)}, id=chat.id)
    if source:
        audit.record_read(tx, source, "fork", None)
    return turn


def _opened_already(tx: Tx, turn: SendTurn, wanted: ChatRow) -> str | None:
    if not (chat_id := tx.scalar(_OPENED_BY, tenant=wanted.tenant_id, opening=wanted.opening)):
        return None
    there = load_access(tx, turn.actor, chat_id)
    if there.found and there.found.status == "reserved" and _was_refused(tx, there, wanted):
        tx.run(update(chats).where(chats.c.id == chat_id, chats.c.status == "reserved").values(opening=None))
        return None
    if there.found and there.takes_commands:
        if wanted.subject_id not in (None, there.found.subject_id):
            refuse(there.refusal(access.CONTINUE) if there.is_live else None, admission.other_subject())
        return there.found.id
    tx.run(update(chats).where(chats.c.id == chat_id).values(opening=None))  # it has expired: the thread starts afresh
    return None


def _own_reservation(tx: Tx, turn: SendTurn, wanted: ChatRow) -> str | None:
    """A front end keeps its chat's ID when a first message is refused, and tries another message under it."""
    there = load_access(tx, turn.actor, wanted.id).found
    if not there or there.status != "reserved" or there.forked_from or wanted.forked_from:
        return None
    is_free = there.owner or _has_commands(tx, there.id)  # a reservation does not say which service made it
    return there.id if is_free and (there.owner, there.subject_id) == (wanted.owner, wanted.subject_id) else None


def _has_commands(tx: Tx, chat_id: str) -> bool:
    return tx.one(select(commands.c.id).where(commands.c.chat_id == chat_id).limit(1)) is not None


def _was_refused(tx: Tx, reserved: AccessContext, wanted: ChatRow) -> bool:
    """A thread's reservation whose start was refused must not fix the data subject of the next start."""
    chat = reserved.found
    if not (chat and reserved.relation.in_thread and (chat.subject_id or wanted.subject_id)):
        return False
    return _has_commands(tx, chat.id)


def _fork_point(tx: Tx, source: AccessContext, fork: ForkPoint) -> TurnRow:
    chat = content_of(tx, source)
    latest_ended = None if fork.after else TURN_FACTS.maybe(chat.one(_LATEST_ENDED))
    if turn := latest_ended or lookup.find(chat, fork.after or source.chat.latest_turn):
        return turn
    raise no_such_turn()


def _fork_objections(tx: Tx, source: AccessContext, after: TurnRow, turn: SendTurn) -> list[Refused | None]:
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
