"""Times how soon chats go on after their worker is killed, on a cluster that is otherwise at rest."""

import asyncio
import time
from dataclasses import dataclass

from chaos import witness
from chaos.cluster import Cluster
from chaos.load import message
from turnkeep import Chats
from turnkeep.client.turn import Turn
from turnkeep.core import wire

IDLE_TARGET, RUNNING_TARGET = 2, 15
_CHATS = 4


@dataclass
class Recovery:
    idle: list[float]
    """Seconds from the kill to the whole answer to a new message, for idle chats that the worker had cached."""
    running: list[float]
    """Seconds from the kill to the model's being asked again, for turns that the worker was running."""


async def _cached_by(chats: Chats, turn: Turn) -> int:
    history = await chats.backend.temporal.get_workflow_handle(wire.chat_workflow(turn.chat_id)).fetch_history()
    identities = [event.workflow_task_completed_event_attributes.identity for event in history.events]
    return int([identity for identity in identities if identity][-1].partition("@")[0])


async def measure(cluster: Cluster, chats: Chats) -> Recovery:
    tenant, victim = chats.tenant("recovery"), cluster.workers[0]
    await tenant.configure()
    await tenant.put_person("kim", content=True)
    kim, idle, running, others = tenant.as_person("kim"), [], [], []

    def requests(turn: Turn) -> list[witness.Deed]:
        return [deed for deed in witness.deeds(cluster.witness) if deed.turn == turn.id]

    while len(idle) < _CHATS:
        await (turn := await kim.start("pydantic", message("idle", "quick"))).result()
        if await _cached_by(chats, turn) == victim.pid:
            idle.append(turn)
    while len(running) < _CHATS:
        turn = await kim.start("pydantic", message("running", "linger"))
        await anext(turn.stream())
        (running if requests(turn)[0].pid == victim.pid else others).append(turn)
    for turn in others:
        await turn.stop()
    await asyncio.sleep(2.5)  # past the first heartbeat

    async def answered(earlier: Turn) -> float:
        await (await kim.chat(earlier.chat_id).send(message("again", "quick"))).result()
        return time.time() - killed

    cluster.kill_worker(victim)
    killed = time.time()
    idle_seconds = await asyncio.gather(*map(answered, idle))
    await asyncio.gather(*(turn.result() for turn in running))
    return Recovery(idle_seconds, [requests(turn)[1].at - killed for turn in running])
