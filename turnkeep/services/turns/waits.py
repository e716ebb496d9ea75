"""Waits that end with nobody's decision: at their time limit, or because a tool's workflow has closed."""

from collections.abc import Sequence

from sqlalchemy import bindparam, select

from turnkeep.core.commands import Actor
from turnkeep.core.notices import AwaitedWorkflow
from turnkeep.core.transitions import WaitRanOut, WorkflowClosed
from turnkeep.core.wire import Snapshot
from turnkeep.services.access.context import load_access
from turnkeep.services.chats import changing
from turnkeep.store import paging
from turnkeep.store.tables import chats, requests, turns
from turnkeep.store.transaction import Row, Tx

_IS_CURRENT = select(turns.c.id).where(
    chats.c.id == bindparam("chat"),
    turns.c.chat_id == chats.c.id,
    turns.c.number == chats.c.current,
    turns.c.id == bindparam("turn"),
)
_FOR_A_WORKFLOW = requests.c.kind == "workflow", requests.c.state == "open"


def end_if_overdue(tx: Tx, chat_id: str) -> Snapshot:
    if (change := changing.load(tx, chat_id)) is None:
        return Snapshot()
    if change.snapshot.wait_until and change.chat.wait_until <= tx.now:
        nobody = Actor(change.tenant.name, "operator", "operator", via="wait_limit")
        change.apply(WaitRanOut(load_access(tx, nobody, chat_id)))
        return change.commit()
    return change.snapshot


def chats_awaiting_workflows(tx: Tx, after: str) -> Sequence[Row]:
    waiting = select(requests.c.chat_id).where(*_FOR_A_WORKFLOW)
    return paging.batch_after(tx, select(chats.c.id, chats.c.task_queue).where(chats.c.id.in_(waiting)), after)


def awaited_in(tx: Tx, chat_id: str) -> list[AwaitedWorkflow]:
    of_turn = requests.c.chat_id == chats.c.id, requests.c.number == chats.c.current
    query = select(requests.c.turn_id, requests.c.name).where(chats.c.id == chat_id, *of_turn, *_FOR_A_WORKFLOW)
    return [AwaitedWorkflow(chat_id, row.turn_id, row.name) for row in tx.all(query)]


def is_open(tx: Tx, awaited: AwaitedWorkflow) -> bool:
    """Whether the turn still runs or waits."""
    return tx.one(_IS_CURRENT, chat=awaited.chat_id, turn=awaited.turn_id) is not None


def has_waited(tx: Tx, awaited: AwaitedWorkflow) -> bool:
    """A quick workflow may close before its turn has come to wait."""
    its_request = requests.c.kind == "workflow", requests.c.name == awaited.workflow_id
    of_turn = requests.c.chat_id == turns.c.chat_id, requests.c.number == turns.c.number
    return tx.one(_IS_CURRENT.where(*of_turn, *its_request), chat=awaited.chat_id, turn=awaited.turn_id) is not None


def note_closed(tx: Tx, awaited: AwaitedWorkflow) -> None:
    if (change := changing.load(tx, awaited.chat_id)) and change.state.current:
        change.apply(WorkflowClosed(awaited.workflow_id))
        change.commit()
