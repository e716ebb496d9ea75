"""The task queue that each chat belongs to. A chat from format 1 has none until it is first looked up."""

from sqlalchemy import delete, select, update

from turnkeep.store.tables import chats, workers
from turnkeep.store.transaction import Tx


def adopt(tx: Tx, chat_id: str, task_queue: str) -> None:
    tx.run(update(chats).where(chats.c.id == chat_id, chats.c.task_queue.is_(None)).values(task_queue=task_queue))


def has_chats(tx: Tx, task_queue: str) -> bool:
    return bool(tx.one(select(chats.c.id).where(chats.c.task_queue == task_queue, chats.c.status == "live").limit(1)))


def move(tx: Tx, chat_id: str, target: str) -> None:
    tx.run(update(chats).where(chats.c.id == chat_id).values(task_queue=target))


def move_batch(tx: Tx, source: str, target: str, after: str) -> list[str]:
    """Returns the IDs of the chats that it moved, in order."""
    batch = select(chats.c.id).where(chats.c.task_queue == source, chats.c.id > after).order_by(chats.c.id).limit(200)
    chat_ids = tx.scalars(batch)
    tx.run(update(chats).where(chats.c.id.in_(chat_ids)).values(task_queue=target))
    return chat_ids


def has_had_workers(tx: Tx, task_queue: str) -> bool:
    return bool(tx.one(select(workers.c.id).filter_by(task_queue=task_queue).limit(1)))


def is_known(tx: Tx, task_queue: str) -> bool:
    return has_had_workers(tx, task_queue) or has_chats(tx, task_queue)


def forget(tx: Tx, task_queue: str) -> None:
    tx.run(delete(workers).where(workers.c.task_queue == task_queue))
