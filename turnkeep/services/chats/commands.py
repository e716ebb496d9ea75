"""Applying a command once: its effect and its outcome are committed together."""

from typing import assert_never

import msgspec
from sqlalchemy import Text, bindparam, case, exists, func, select

from turnkeep.core import commands, versions
from turnkeep.core.access import GUEST_KEY_SEPARATOR
from turnkeep.core.access_context import AccessContext
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import Actor, AnyCommand, ChatCommand, Outcome, checked, link_grantee
from turnkeep.core.records import as_json
from turnkeep.core.refusals import AlreadyExists, Refused, no_such_chat, no_such_turn
from turnkeep.core.transitions import Lookups, Received
from turnkeep.core.wire import Snapshot
from turnkeep.services.access import members, quotas
from turnkeep.services.access.context import ACCESS_QUERY, load_access, load_access_with, load_chat, lock_chat
from turnkeep.services.chats import changing, empty_paths, pins, sharing
from turnkeep.services.chats.changing import ChatChange
from turnkeep.services.files import attached
from turnkeep.services.lists import marks
from turnkeep.services.outward import dispatches
from turnkeep.services.privacy import subjects
from turnkeep.services.turns import lookup, paths, requests, retries
from turnkeep.store import payloads, tables
from turnkeep.store.topics import outcome_topic
from turnkeep.store.transaction import Row, Tx, optimistic, runs_on_loop

_commands, _turn_ids = tables.commands.c, tables.turn_ids.c
_RECORD = _commands.sender_id, _commands.fingerprint, _commands.outcome
_IS_THIS_COMMAND = (_commands.chat_id == bindparam("chat")) & (_commands.id == bindparam("command"))
_RECORDED = select(*_RECORD).where(_IS_THIS_COMMAND)
_WITH_RECORD = ACCESS_QUERY.add_columns(*_RECORD).outerjoin(tables.commands, _IS_THIS_COMMAND)
_NEW_TURN, _member, _earlier = bindparam("new_turn", type_=Text()), tables.members.c, tables.turns.alias("earlier").c
_OWN_KEY = case((_member.role == "guest", _NEW_TURN + GUEST_KEY_SEPARATOR + _member.id), else_=_NEW_TURN)
_CHAT_OF_TURN = func.coalesce(
    select(_turn_ids.chat_id)
    .where(_turn_ids.tenant_id == tables.tenants.c.id, _turn_ids.id == _OWN_KEY)
    .scalar_subquery(),
    # A guest has IDs of their own, but no two turns of a chat that is shared with them may have the same.
    select(_earlier.chat_id)
    .where(_earlier.chat_id == tables.chats.c.id, _earlier.id == _NEW_TURN)
    .limit(1)
    .scalar_subquery(),
)
_LOAD = changing.with_current_turn(_WITH_RECORD).add_columns(
    _CHAT_OF_TURN.label("turn_id_used_in"),
    exists().where(tables.inbox.c.chat_id == tables.chats.c.id).label("has_inbox"),
)


class SignalsComeFirst(Exception):
    """The chat's inbox may hold signals, which have to be admitted before this command."""


@optimistic
def admit(
    tx: Tx, command: AnyCommand, sent: bytes, catalog: Catalog, *, unless_inbox: bool = False
) -> tuple[Outcome, Snapshot]:
    """Apply or refuse a command. One that has an outcome already keeps it. `sent` is its JSON as it came."""
    if not (isinstance(command, commands.AddsTurn) and command.context):
        return _admit(tx, command, sent, catalog, unless_inbox)
    # The codec keeps such a command in the database. From now on, Temporal's history refers to one without a context.
    bare = msgspec.json.encode({name: value for name, value in msgspec.json.decode(sent).items() if name != "context"})
    lock_chat(tx, command.chat)
    payloads.substitute(tx, command.chat, sent, bare)
    return _admit(tx, command, bare, catalog, unless_inbox)


def _admit(tx: Tx, command: AnyCommand, sent: bytes, catalog: Catalog, unless_inbox: bool) -> tuple[Outcome, Snapshot]:
    changing.lock_unless_optimistic(tx, command.chat)
    loaded: tuple[AnyCommand, AccessContext] | Refused
    record: Row | None
    try:
        clean = checked(command)
        values = {"command": command.id, "new_turn": _new_turn_id(clean)}
        context, [record] = load_access_with(tx, _LOAD, clean.actor, command.chat, link=None, **values)
        if context.found is None:
            raise no_such_chat()
        loaded, change = (clean, context), ChatChange(tx, record)
    except Refused as refusal:  # the command is malformed or a stranger's, and its refusal is still recorded
        if (without_caller := changing.load(tx, command.chat)) is None:
            return Outcome.of(command.id, no_such_chat()), Snapshot()
        loaded, change, record = refusal, without_caller, tx.one(_RECORDED, chat=command.chat, command=command.id)
    if unless_inbox and (isinstance(loaded, Refused) or change.row.has_inbox):
        raise SignalsComeFirst
    if change.chat.status in ("expired", "erased"):
        return _told(tx, change, command, Outcome.of(command.id, no_such_chat())), Snapshot()
    if record is not None and record.outcome:
        earlier = _outcome_in(tx, record, command, sent)
        return earlier or _told(tx, change, command, Outcome.of(command.id, _id_used(command))), change.snapshot

    change.end_expired_turn()
    empty_paths.leave(tx, change)
    outcome = Outcome.of(command.id, loaded) if isinstance(loaded, Refused) else _apply(tx, change, *loaded, catalog)
    snapshot = change.commit()
    facts = {"sender_id": _sender(command.actor), "fingerprint": _fingerprint(tx, command, sent)}
    tx.insert(tables.commands, chat_id=command.chat, id=command.id, outcome=as_json(outcome), **facts)
    tx.topics.add(outcome_topic(command.chat))
    return _told(tx, change, command, outcome), snapshot


def _told(tx: Tx, change: ChatChange, command: AnyCommand, outcome: Outcome) -> Outcome:
    if outcome.code and isinstance(command, commands.NewTurn):
        dispatches.tell_of_refusal(tx, change.tenant, command, outcome.code)
    return outcome


def _tell_again(tx: Tx, change: ChatChange, turn_id: str, workflow_id: str) -> None:
    """Whoever repeats a turn, as a workflow that was reset does, would otherwise wait for a notice that is past."""
    turn = lookup.find(change.content, turn_id)
    if turn is None:
        raise no_such_turn()
    if turn.notify != workflow_id and turn.ended_at is None:
        raise AlreadyExists("This turn was first sent with another `notify`, and has not ended. Send it as it was.")
    dispatches.tell_again(tx, change.tenant, change.chat, turn, workflow_id)


def _new_turn_id(command: AnyCommand) -> str:
    return (command.turn_id or command.id) if isinstance(command, commands.NewTurn) else ""


def _apply(tx: Tx, change: ChatChange, command: AnyCommand, context: AccessContext, catalog: Catalog) -> Outcome:
    try:
        found = _look_up(tx, change, command, context) if context.takes_commands else Lookups()
        adds_turn = isinstance(command, commands.NewTurn) and not found.earlier_use
        if adds_turn:
            context = members.with_teams(tx, context, catalog)
            found.over_limit = quotas.refusal(tx, context, would_run=not change.chat.current)
        turn_id = change.apply(Received(command, context, catalog, found))
        if turn_id and found.earlier_use and isinstance(command, commands.NewTurn) and command.notify:
            _tell_again(tx, change, turn_id, command.notify)
    except Refused as refusal:
        return Outcome.of(command.id, refusal)
    if adds_turn:
        quotas.count_turn(tx, context)
    return Outcome(command.id, "applied", turn=turn_id)


def _look_up(tx: Tx, change: ChatChange, command: AnyCommand, context: AccessContext) -> Lookups:
    """What the command's IDs and names refer to. For an ordinary message this reads nothing."""
    chat, found = change.chat, Lookups()
    if used_in := change.row.turn_id_used_in:
        found.earlier_use = lookup.earlier_use(tx, command.actor, used_in, _new_turn_id(command))
    if isinstance(command, commands.SendTurn | commands.Edit) and command.files:
        found.files = attached.named(change.content, context, command.files)
    match command:
        case commands.SendTurn():
            found.subject = subjects.name_of(tx, chat) if command.data_subject else None
            if command.after and command.after != chat.latest_turn:
                found.turn = lookup.find(change.content, command.after)
            if chat.forked_from and chat.status == "reserved":
                found.fork_source = load_access(tx, command.actor, chat.forked_from)
        case commands.Retry():
            found.turn = failed = lookup.find(change.content, command.turn, with_content=True)
            found.lost_calls = failed is not None and retries.has_lost_calls(change.content, failed)
        case commands.Regenerate() | commands.Edit():
            found.turn = turn = lookup.find(change.content, command.turn, with_content=True)
            text = command.text if isinstance(command, commands.Edit) else turn and turn.message
            if turn and isinstance(text, str) and commands.pin_in(text):
                found.pins = pins.of_any_age(tx, chat.id, versions.path_before(paths.StoredTree(tx, chat.id), turn))
        case commands.Switch():
            found.turn = lookup.find(change.content, command.turn)
            if found.turn and found.turn.set_aside:
                found.switch = paths.for_switch(tx, chat, found.turn)
        case commands.Rate():
            found.turn = lookup.find(change.content, command.turn)
        case commands.Stop():
            if command.turn or not chat.current:
                found.turn = lookup.find(change.content, command.turn or chat.latest_turn, with_content=True)
        case commands.Decide():
            found.request = requests.find(change.content, command.request)
            found.sender_removed = _lost_its_sender(tx, change)
        case commands.SendEvent():
            found.sender_removed = _lost_its_sender(tx, change)
        case commands.Share() | commands.Unshare():
            if name := command.person or command.team:
                found.grantee = members.find(tx, context.tenant, "person" if command.person else "team", name)
            grantee_id = link_grantee(command.link) if command.link else found.grantee and found.grantee.id
            found.is_shared = bool(grantee_id and sharing.is_shared(tx, chat.id, grantee_id))
            if command.person and found.grantee:
                found.is_removed_from_list = marks.of(tx, found.grantee.id, chat).removed
        case commands.Rename() | commands.Mark() | commands.RemovePin():
            pass
        case _:
            assert_never(command)
    return found


def _lost_its_sender(tx: Tx, change: ChatChange) -> bool:
    return change.state.current is not None and members.is_removed(tx, change.state.current.sender_id)


@runs_on_loop
def snapshot(tx: Tx, chat_id: str) -> Snapshot:
    stored = load_chat(tx, chat_id)
    if stored and stored.chat.status == "live" and stored.chat.queued and (change := changing.load(tx, chat_id)):
        return change.snapshot  # which knows the current turn's agent
    return stored.chat.snapshot(stored.tenant) if stored else Snapshot()


@runs_on_loop
def outcome_of(tx: Tx, actor: Actor, chat_id: str, command_id: str) -> Outcome | None:
    """What came of the caller's own command, or None if it has not been admitted yet."""
    context, [row] = load_access_with(tx, _WITH_RECORD, actor, chat_id, command=command_id)
    if context.found is None or context.found.status in ("expired", "erased"):
        raise no_such_chat()
    return msgspec.json.decode(row.outcome, type=Outcome) if row.sender_id == _sender(actor) else None


def recorded(tx: Tx, command: ChatCommand, sent: bytes) -> Outcome | None:
    record = tx.one(_RECORDED, chat=command.chat, command=command.id)
    return _outcome_in(tx, record, command, sent) if record else None


def _outcome_in(tx: Tx, record: Row, command: ChatCommand, sent: bytes) -> Outcome | None:
    """None if the record is of a different command under the same ID."""
    is_same = record.fingerprint == _fingerprint(tx, command, sent)
    return msgspec.json.decode(record.outcome, type=Outcome) if is_same else None


def _fingerprint(tx: Tx, command: ChatCommand, sent: bytes) -> bytes:
    return tx.key(command.chat).digest(sent)[:16]


def _sender(actor: Actor) -> str:
    return as_json((actor.tenant, actor.kind, actor.name))


def _id_used(command: ChatCommand) -> AlreadyExists:
    return AlreadyExists(f"The command ID {command.id!r} was used for a different request. Choose a new one.")
