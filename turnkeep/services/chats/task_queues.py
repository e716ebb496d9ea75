"""The task queue that each chat belongs to. A chat from format 1 has none until it is first looked up."""

from collections.abc import Sequence

from sqlalchemy import delete, select, update

from turnkeep.store.tables import chats, workers
from turnkeep.store.transaction import Row, Tx


def adopt(tx: Tx, chat_id: str, task_queue: str) -> None:
    tx.run(update(chats).where(chats.c.id == chat_id, chats.c.task_queue.is_(None)).values(task_queue=task_queue))


def has_chats(tx: Tx, task_queue: str) -> bool:
    return bool(tx.one(select(chats.c.id).where(chats.c.task_queue == task_queue, chats.c.status == "live").limit(1)))


def move(tx: Tx, chat_id: str, target: str) -> None:
    tx.run(update(chats).where(chats.c.id == chat_id).values(task_queue=target))


def move_batch(tx: Tx, source: str, target: str, after: str) -> Sequence[Row]:
    """Returns IDs and statuses, in order. Reservations and tombstones may have runs, so they move too."""
    left = select(chats.c.id, chats.c.status).where(chats.c.task_queue == source, chats.c.id > after)
    moved = tx.all(left.order_by(chats.c.id).limit(200))
    tx.run(update(chats).where(chats.c.id.in_([chat.id for chat in moved])).values(task_queue=target))
    return moved


def has_had_workers(tx: Tx, task_queue: str) -> bool:
    return bool(tx.one(select(workers.c.id).filter_by(task_queue=task_queue).limit(1)))


def is_known(tx: Tx, task_queue: str) -> bool:
    return has_had_workers(tx, task_queue) or has_chats(tx, task_queue)


def forget(tx: Tx, task_queue: str) -> None:
    tx.run(delete(workers).where(workers.c.task_queue == task_queue))
