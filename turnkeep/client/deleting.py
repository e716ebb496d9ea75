"""An owner's erasures. Like an admin's, they need no worker."""

import asyncio
from contextlib import suppress

from turnkeep.client.sender import Sender
from turnkeep.core.privacy import Receipt
from turnkeep.core.refusals import TurnkeepError
from turnkeep.services.privacy import erasure
from turnkeep.transport.eraser import Eraser

_WAKE_SECONDS = 5


async def delete_chat(sender: Sender, chat_id: str) -> Receipt:
    receipt = await sender.backend.store.write(erasure.delete_chat, sender.actor, chat_id)
    await Eraser(sender.backend, receipt.id).begin()
    return receipt


async def delete_turn(sender: Sender, chat_id: str, turn_id: str) -> Receipt:
    backend = sender.backend
    receipt, interrupted = await backend.store.write(erasure.delete_turn, sender.actor, chat_id, turn_id)
    await Eraser(backend, receipt.id).begin()
    with suppress(TurnkeepError, TimeoutError):  # the sweep wakes them too
        async with asyncio.timeout(_WAKE_SECONDS):
            for each in interrupted:
                await backend.dispatcher.wake(each)
    return receipt
