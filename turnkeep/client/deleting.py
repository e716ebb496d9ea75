"""Making an erasure, an owner's or an admin's. It needs no worker."""

import asyncio
from contextlib import suppress

from turnkeep.client.sender import Sender
from turnkeep.core.privacy import Receipt
from turnkeep.core.refusals import TurnkeepError
from turnkeep.services.privacy import erasure
from turnkeep.transport.backend import Backend
from turnkeep.transport.eraser import Eraser

_WAKE_SECONDS = 5


async def delete_chat(sender: Sender, chat_id: str) -> Receipt:
    backend = sender.backend
    return await follow_through(backend, await backend.store.write(erasure.delete_chat, sender.actor, chat_id))


async def delete_turn(sender: Sender, chat_id: str, turn_id: str) -> Receipt:
    backend = sender.backend
    return await follow_through(backend, await backend.store.write(erasure.delete_turn, sender.actor, chat_id, turn_id))


async def follow_through(backend: Backend, erased: erasure.Erased) -> Receipt:
    await Eraser(backend, erased.receipt.id).begin()
    with suppress(TurnkeepError, TimeoutError):  # the sweep wakes them too
        async with asyncio.timeout(_WAKE_SECONDS):
            for chat_id in erased.interrupted:
                await backend.dispatcher.wake(chat_id)
    return erased.receipt
