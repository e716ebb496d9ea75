"""The outbox of what other services are to be told. A row is committed with its cause, until Temporal has it."""

from collections.abc import Sequence
from contextlib import suppress

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, select

from turnkeep.core import limits, notices
from turnkeep.core.commands import NewTurn
from turnkeep.core.notices import Dispatch, Notice, new_id
from turnkeep.core.records import ChatRow, TenantRow, TurnRow, as_json
from turnkeep.core.refusals import Refused
from turnkeep.core.transitions import CloseRequests, Update, Write
from turnkeep.core.views import moment
from turnkeep.store.rows import CHAT, TENANT, TURN_FACTS
from turnkeep.store.tables import chats, dispatches, requests, tenants, turns, webhooks
from turnkeep.store.transaction import Tx, optimistic, runs_on_loop

TOPIC = "dispatches"
BATCH_ROWS = 50

_OLDEST = select(dispatches).order_by(dispatches.c.created_at, dispatches.c.id).limit(BATCH_ROWS)
_AWAITED = select(requests.c.tenant_id, requests.c.name).where(
    requests.c.kind == "workflow", requests.c.state == "open"
)


def _add(tx: Tx, tenant_id: str, dispatch: Dispatch) -> None:
    tx.insert(dispatches, id=dispatch.id, tenant_id=tenant_id, created_at=tx.now, dispatch=as_json(dispatch))
    tx.topics.add(TOPIC)


def _tell(tx: Tx, tenant: TenantRow, workflow_id: str | None, notice: Notice) -> None:
    if workflow_id:
        _add(tx, tenant.id, Dispatch(new_id(), "signal", workflow_id, notice))
    if tenant.webhooks:  # which they are is read when the row is, so that the turn's commit need not wait for that
        _add(tx, tenant.id, Dispatch(new_id(), "webhook", "", notice))


def tell_if_settled(tx: Tx, tenant: TenantRow, chat: ChatRow, turn: TurnRow) -> None:
    if (turn.notify or tenant.webhooks) and turn.state != "queued" and turn.state != "running":
        notice = Notice(
            id=new_id(),
            tenant=tenant.name,
            chat_id=chat.id,
            turn_id=turn.id,
            state=turn.state,
            at=moment(tx.now),
            sequence=chat.version,
            agent=turn.agent,
            waits=tuple(chat.waits.split()) if turn.state == "waiting" else (),
            finish=turn.finish,
            error_code=turn.error_code,
            handed_over_to=turn.handed_over_to,
        )
        _tell(tx, tenant, turn.notify, notice)


def tell_again(tx: Tx, tenant: TenantRow, chat: ChatRow, turn: TurnRow, workflow_id: str) -> None:
    """To this workflow alone."""
    tell_if_settled(tx, replace(tenant, webhooks=0), chat, replace(turn, notify=workflow_id))


def tell_of_refusal(tx: Tx, tenant: TenantRow, command: NewTurn, code: str) -> None:
    """The command may be malformed, and that may be why it was refused."""
    workflow_id, turn_id = None, (command.turn_id or command.id)[: limits.NAME_CHARACTERS]
    with suppress(Refused):
        workflow_id = command.notify and notices.workflow_to_notify(command.notify)
    if command.actor.tenant == tenant.name:
        facts = {"id": new_id(), "tenant": tenant.name, "chat_id": command.chat, "turn_id": turn_id, "error_code": code}
        _tell(tx, tenant, workflow_id, Notice(state="refused", at=moment(tx.now), **facts))  # type: ignore[arg-type]


def follow_writes(tx: Tx, tenant: TenantRow, chat: ChatRow, writes: Sequence[Write], *, had_waits: str) -> None:
    """Call it before the writes are made."""
    moved: dict[str, TurnRow] = {}
    for write in writes:
        if isinstance(write, Update) and isinstance(write.row, TurnRow) and "state" in write.changes:
            moved[write.row.id] = write.row
        elif isinstance(write, CloseRequests) and "workflow" in had_waits.split():
            _cancel_awaited(tx, (requests.c.chat_id == chat.id) & (requests.c.number == write.number))
    for turn in moved.values():
        tell_if_settled(tx, tenant, chat, turn)


def follow_withdrawal(tx: Tx, which: ColumnElement[bool]) -> None:
    """For chats that are about to be closed for good: their open turns end as cancelled."""
    is_open = (turns.c.chat_id == chats.c.id) & (turns.c.number >= chats.c.current) & turns.c.ended_at.is_(None)
    query = select(*TENANT.columns, *CHAT.columns, *TURN_FACTS.columns).where(which, chats.c.current > 0)
    for row in tx.all(query.select_from(chats.join(tenants, tenants.c.id == chats.c.tenant_id).join(turns, is_open))):
        chat, turn = CHAT.of(row), TURN_FACTS.of(row)
        tell_if_settled(tx, TENANT.of(row), replace(chat, version=chat.version + 1), replace(turn, state="cancelled"))
        if turn.state == "waiting":
            _cancel_awaited(tx, requests.c.chat_id == chat.id)


def _cancel_awaited(tx: Tx, which: ColumnElement[bool]) -> None:
    for request in tx.all(_AWAITED.where(which)):
        _add(tx, request.tenant_id, Dispatch(new_id(), "cancel", request.name))


@runs_on_loop
def oldest(tx: Tx) -> dict[str, list[Dispatch]]:
    """A batch, by row. A notice for a tenant's webhooks becomes one dispatch for each."""
    found = {}
    for row in tx.all(_OLDEST):
        dispatch = msgspec.json.decode(row.dispatch, type=Dispatch)
        found[row.id] = [dispatch]
        if dispatch.kind == "webhook":
            targets = tx.scalars(select(webhooks.c.id).filter_by(tenant_id=row.tenant_id))
            found[row.id] = [replace(dispatch, id=f"{row.id}-{each}", target=each) for each in targets]
    return found


@optimistic
def forget(tx: Tx, row_ids: Sequence[str]) -> None:
    for row_id in row_ids:
        tx.delete(dispatches, id=row_id)
