"""Admitting a turn, a retry or a stop."""

from msgspec.structs import replace
from sqlalchemy import bindparam, select, update

from turnkeep.core import access, admission, titles
from turnkeep.core.admission import Thread
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import Retry, Stop, Turn, pin_in
from turnkeep.core.privacy import same_subject
from turnkeep.core.refusals import AlreadyExists, Invalid, Refused, no_such_chat, refuse
from turnkeep.store import lifecycle, marks, pins, subjects, turns
from turnkeep.store.corruption import resealed
from turnkeep.store.records import ChatRow, TurnRow, turn_field
from turnkeep.store.standing import Standing, stand
from turnkeep.store.tables import chats, turn_ids
from turnkeep.store.tables import pins as pins_table
from turnkeep.store.tables import turns as turns_table
from turnkeep.store.transaction import Tx, UpdateFrom

_BRING_TO_LIFE = UpdateFrom(
    chats, ("status", "trigger", "created_at", "owner_id", "owner"), chats.c.id == bindparam("chat")
)


def send(
    tx: Tx,
    by: Standing,
    turn: Turn,
    catalog: Catalog,
    *,
    by_router: TurnRow | None = None,
    failed: TurnRow | None = None,
) -> str:
    """Returns the turn's ID. `by_router` is the turn that hands over: access is then checked when this one begins."""
    turn_id = turn.turn_id or turn.id
    is_first = bool(turn.opens and by.found and by.found.status == "reserved")
    chat = by.found if by.found and is_first else by.chat
    if chat.turns < chat.fork_after:
        raise no_such_chat()
    if turn.after not in (None, chat.latest_turn):
        turns.named(tx, by, turn.after or "")
    if not tx.insert_new(turn_ids, tenant_id=by.tenant.id, id=turn_id, chat_id=chat.id):
        _check_repeat(tx, by, turn, turn_id, failed is not None)
        return turn_id
    fact = None if by_router or turn.trigger else pin_in(turn.text)
    barred = None if by_router or failed else _access_refusal(tx, by, chat, is_first)
    refuse(
        barred,
        _used(turn_id) if turn.opens and not is_first and not by.tie.in_thread else None,
        pins.objection(tx, chat.id, by.oldest, fact) if fact and not barred else None,  # it tells what is pinned
        *admission.objections(turn, _thread(tx, chat, turn, by_router or failed), catalog),
    )
    if is_first:
        _bring_to_life(tx, by, chat, turn)
    if chat.current and turn.if_busy == "interrupt":
        lifecycle.cut_short(tx, by.tenant, chat, begin_next=False)
    entry = catalog.find(turn.agent or chat.agent)
    opens = by_router.opens if by_router else is_first or bool(failed and _is_own_start(by, failed))
    number = _append(tx, by, chat, turn, entry.name if entry else chat.agent, opens=opens, failed=failed)
    if fact:
        pins.add(tx, chat.id, number, fact, tx.now)
    lifecycle.save(tx, chat)
    if by.caller.is_person and chat.owner_id and not chat.trigger and not by_router:
        marks.apply(tx, by.caller.id, chat, "read")
    return turn_id


def _access_refusal(tx: Tx, by: Standing, chat: ChatRow, is_first: bool) -> Refused | None:
    if not is_first:
        return by.refusal(access.CONTINUE)
    if not chat.forked_from:
        return by.refusal(access.START)
    source = stand(tx, by.actor, chat.forked_from)
    return source.refusal(access.FORK) if source.is_live else no_such_chat()


def _thread(tx: Tx, chat: ChatRow, turn: Turn, by_router: TurnRow | None) -> Thread:
    return Thread(
        agent=by_router.agent if by_router else chat.agent or None,
        subject=subjects.name_of(tx, chat) if turn.data_subject else None,
        is_job=chat.trigger is not None and not turn.trigger,
        latest_turn=chat.latest_turn,
        is_busy=chat.current > 0,
        queued=chat.queued,
    )


def _bring_to_life(tx: Tx, by: Standing, chat: ChatRow, turn: Turn) -> None:
    chat.status, chat.trigger, chat.created_at = "live", turn.trigger, tx.now
    chat.owner_id, chat.owner = (by.caller.id, by.caller.name) if by.caller.is_person else (None, None)
    _BRING_TO_LIFE.run(tx, chat, chat=chat.id)


def _append(tx: Tx, by: Standing, chat: ChatRow, turn: Turn, agent: str, *, opens: bool, failed: TurnRow | None) -> int:
    overtakes = chat.queued > 0 and not chat.current
    number, caller = _move_queue_back(tx, chat) if overtakes else chat.turns + 1, by.caller
    row = TurnRow(
        chat_id=chat.id,
        number=number,
        id=turn.turn_id or turn.id,
        tenant_id=chat.tenant_id,
        agent=agent,
        sender_id=caller.id,
        sender=caller.name,
        sender_is_person=caller.is_person,
        opens=opens,
        state="queued" if chat.current else "running",
        created_at=max(tx.now, chat.last_turn_at),
        message=tx.key(chat.id).seal_text(turn.text, turn_field(number, "message")),
    )
    if failed:
        row.retry_of, row.retry_chat_id = failed.retry_of or failed.id, failed.retry_chat_id or failed.origin or chat.id
    tx.insert(turns_table, row)
    chat.turns, chat.last_turn_at = chat.turns + 1, row.created_at
    if not overtakes:
        chat.latest_turn, chat.agent = row.id, agent
    if chat.title is None or chat.title_at < by.oldest:
        lifecycle.set_title(tx, chat, titles.opening_words(turn.text), "opening", row.created_at)
    if chat.current:
        chat.queued += 1
    else:
        lifecycle.begin(tx, chat, row, turn.text)
    return number


def _move_queue_back(tx: Tx, chat: ChatRow) -> int:
    """Move each queued turn to the next one's place, and return the number that this frees for an interrupt."""
    queued = select(turns_table).where(turns.IN_CHAT, turns_table.c.state == "queued")
    key, free = tx.key(chat.id), chat.turns + 1
    for row in tx.all(queued.order_by(turns_table.c.number.desc()).limit(chat.queued), chat=chat.id):
        turn = TurnRow(*row)
        if free > chat.turns:
            chat.latest_turn, chat.agent = turn.id, turn.agent
        for table, column, field in ((turns_table, "message", "message"), (pins_table, "fact", "pin")):
            its = table.c.chat_id == chat.id, table.c.number == turn.number
            if sealed := tx.scalar(select(table.c[column]).where(*its)):
                moved = resealed(sealed, key, turn_field(turn.number, field), key, turn_field(free, field))
                tx.run(update(table).where(*its).values({"number": free, column: moved}))
        free = turn.number
    return free


def _is_own_start(by: Standing, failed: TurnRow) -> bool:
    """Starting takes no content permission, so neither does retrying one's own start."""
    return failed.opens and failed.sender_id == by.caller.id and not by.chat.forked_from


def _check_repeat(tx: Tx, by: Standing, turn: Turn, turn_id: str, is_retry: bool) -> None:
    allowed = None if is_retry else by.refusal(access.START if turn.opens else access.CONTINUE)
    home = stand(tx, turn.actor, turns.chat_of(tx, by.tenant.id, turn_id) or "")
    refuse(allowed, difference(tx, home, turn), None if home.chat.id == turn.chat else _used(turn_id))


def difference(tx: Tx, home: Standing, turn: Turn) -> Refused | None:
    """`AlreadyExists`, unless this is the very request that first used its turn ID in the chat of `home`."""
    chat, turn_id = home.chat, turn.turn_id or turn.id
    stored = turns.numbered(tx, chat.id, turns.named(tx, home, turn_id).number, whole=True)
    was_first, subject = stored.number == chat.fork_after + 1, subjects.name_of(tx, chat)
    fixed_subject = was_first and not chat.forked_from
    same = (
        stored.sender_id == home.caller.id
        and (turn.opens == was_first or home.tie.in_thread)
        and (turn.agent or stored.agent).casefold() == stored.agent.casefold()
        and (same_subject(turn.data_subject, subject) or (turn.data_subject is None and not fixed_subject))
        and (not was_first or (turn.trigger, turn.fork and turn.fork.chat) == (chat.trigger, chat.forked_from))
        and not (turn.fork and turn.fork.after and turns.numbered(tx, chat.id, chat.fork_after).id != turn.fork.after)
        and turns.message_of(tx.key(chat.id), stored) == turn.text
    )
    return None if same else _used(turn_id)


def _used(turn_id: str) -> AlreadyExists:
    return AlreadyExists(f"The turn ID {turn_id!r}, or its chat, was used for a different request. Choose a new ID.")


def retry(tx: Tx, by: Standing, command: Retry, catalog: Catalog) -> str:
    failed = turns.numbered(tx, by.chat.id, turns.named(tx, by, command.turn).number, whole=True)
    # A retry of "the latest turn" that is sent again names the turn that it made.
    if failed.state != "failed" and failed.id != command.turn_id:
        raise Invalid(f"Only a failed turn can be retried, and this one is {failed.state}. Send a new message.")
    by.require(access.START if _is_own_start(by, failed) else access.CONTINUE)  # before its text can shape a refusal
    text = turns.message_of(tx.key(by.chat.id), failed)
    again = Turn(
        id=command.id,
        chat=command.chat,
        actor=command.actor,
        text=text,
        agent=failed.agent,
        trigger=by.chat.trigger,
        turn_id=command.turn_id,
        if_busy=command.if_busy,
    )
    return send(tx, by, again, catalog, failed=failed)


def stop(tx: Tx, by: Standing, command: Stop) -> str:
    """Stopping a turn that has ended changes nothing, so a stop may race with the end."""
    chat = by.chat
    named = command.turn or (None if chat.current else chat.latest_turn)
    turn = turns.named(tx, by, named) if named else turns.numbered(tx, chat.id, chat.current)
    replace(by, tie=replace(by.tie, sent_turn=turn.sender_id == by.caller.id)).require(access.STOP)
    if turn.number == chat.current:
        lifecycle.cut_short(tx, by.tenant, chat)
    elif turn.state == "queued":
        lifecycle.stop_queued(tx, chat, turn)
    else:
        return turn.id
    lifecycle.save(tx, chat)
    return turn.id
