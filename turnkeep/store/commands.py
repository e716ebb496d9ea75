"""Applying a command once: its rules, its effect and its outcome in one transaction."""

import msgspec
from sqlalchemy import bindparam, select

from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import (
    Actor,
    AnyCommand,
    Command,
    Decide,
    Mark,
    Outcome,
    RemovePin,
    Rename,
    Retry,
    SendEvent,
    Share,
    Stop,
    Turn,
    Unshare,
)
from turnkeep.core.refusals import AlreadyExists, Refused, no_such_chat
from turnkeep.core.wire import Snapshot
from turnkeep.store import lifecycle, marks, pins, requests, sending, sharing
from turnkeep.store.records import as_json
from turnkeep.store.standing import Standing, load_chat, oldest_kept, stand
from turnkeep.store.tables import commands
from turnkeep.store.transaction import Tx, brief
from turnkeep.store.wakeups import outcome_topic

_RECORDED = select(commands.c.sender_id, commands.c.fingerprint, commands.c.outcome).where(
    commands.c.chat_id == bindparam("chat"), commands.c.id == bindparam("id")
)


def _apply(tx: Tx, by: Standing, command: AnyCommand, catalog: Catalog) -> str | None:
    """Returns the ID of the turn that the command was about, if any."""
    match command:
        case Turn():
            return sending.send(tx, by, command, catalog)
        case Retry():
            return sending.retry(tx, by, command, catalog)
        case Stop():
            return sending.stop(tx, by, command)
        case Decide():
            return requests.decide(tx, by, command)
        case SendEvent():
            return requests.send_event(tx, by, command)
        case Share():
            sharing.share(tx, by, command)
        case Unshare():
            sharing.unshare(tx, by, command)
        case Rename():
            sharing.rename(tx, by, command)
        case Mark():
            marks.mark(tx, by, command)
        case RemovePin():
            pins.remove(tx, by, command)
    return None


@brief
def admit(tx: Tx, command: AnyCommand, sent: bytes, catalog: Catalog) -> tuple[Outcome, Snapshot]:
    """A refusal, or a command ID that is used already, raises and so undoes all. Call `turn_down` then."""
    by = stand(tx, command.actor, command.chat, lock=True)
    if by.is_live and lifecycle.end_expired(tx, by.tenant, by.chat, by.oldest):
        lifecycle.save(tx, by.chat)
    outcome = Outcome(command.id, "applied", turn=_apply(tx, by, command, catalog))
    if not _record(tx, command, sent, outcome):
        raise _used(command)
    return outcome, by.chat.snapshot(by.tenant)


@brief
def turn_down(tx: Tx, command: Command, sent: bytes, refusal: Refused) -> tuple[Outcome, Snapshot]:
    """Record a refusal, unless the command has an outcome already: then that stands."""
    found = load_chat(tx, command.chat, lock=True)
    if found is None or found[1].status in ("expired", "erased"):
        return Outcome.of(command.id, no_such_chat()), Snapshot()
    if found[1].current and lifecycle.end_expired(tx, *found, oldest_kept(tx, found[0].retention, command.chat)):
        lifecycle.save(tx, found[1])
    outcome = Outcome.of(command.id, refusal)
    if not _record(tx, command, sent, outcome):
        outcome = recorded(tx, command, sent) or Outcome.of(command.id, _used(command))
    return outcome, found[1].snapshot(found[0])


@brief
def snapshot(tx: Tx, chat_id: str) -> Snapshot:
    found = load_chat(tx, chat_id)
    return found[1].snapshot(found[0]) if found else Snapshot()


@brief
def outcome_of(tx: Tx, actor: Actor, chat_id: str, command_id: str) -> Outcome | None:
    """What came of the caller's own command, or None if it has not been admitted yet."""
    by = stand(tx, actor, chat_id)
    if by.found is None or by.found.status in ("expired", "erased"):
        raise no_such_chat()
    row = tx.one(_RECORDED, chat=chat_id, id=command_id)
    return msgspec.json.decode(row[2], type=Outcome) if row and row[0] == _sender(actor) else None


def recorded(tx: Tx, command: Command, sent: bytes) -> Outcome | None:
    """The outcome of this very command, and not of another under its ID."""
    row = tx.one(_RECORDED, chat=command.chat, id=command.id)
    return msgspec.json.decode(row[2], type=Outcome) if row and row[1] == _fingerprint(tx, command, sent) else None


def _record(tx: Tx, command: Command, sent: bytes, outcome: Outcome) -> bool:
    tx.topics.add(outcome_topic(command.chat))
    row = {
        "sender_id": _sender(command.actor),
        "fingerprint": _fingerprint(tx, command, sent),
        "outcome": as_json(outcome),
    }
    return tx.insert_new(commands, chat_id=command.chat, id=command.id, **row)


def _fingerprint(tx: Tx, command: Command, sent: bytes) -> bytes:
    return tx.key(command.chat).digest(sent)[:16]


def _sender(actor: Actor) -> str:
    return as_json((actor.tenant, actor.kind, actor.name))


def _used(command: Command) -> AlreadyExists:
    return AlreadyExists(f"The command ID {command.id!r} was used for a different request. Choose a new one.")
