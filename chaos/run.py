"""One run: the load and the faults together."""

import asyncio

from chaos import plan
from chaos.cluster import Cluster
from chaos.faults import Faults
from chaos.load import Ledger, Load
from turnkeep import Chats


async def storm(cluster: Cluster, chats: Chats, seed: int, size: plan.Size) -> tuple[list[plan.Script], Ledger]:
    scripts, load = plan.scripts(seed, size), Load(chats, seed)
    ledger, total = load.ledger, sum(len(script.steps) for script in scripts)
    await load.set_up()
    faults = Faults(cluster, seed, load)
    try:
        async with asyncio.timeout(size.seconds), asyncio.TaskGroup() as group:
            group.create_task(load.play(scripts, size.chats_at_once))
            group.create_task(faults.inflict(size.faults, lambda: len(ledger.accepted) / total))
    except TimeoutError:
        stuck = [turn for turn, events in ledger.streams.items() if not (events and events[-1].type == "end")]
        raise TimeoutError(f"{len(ledger.accepted)} of {total} commands were taken. Stuck turns: {stuck}") from None
    await chats.sweep()  # for chats that were terminated after their last signal, and have no reader to revive them
    return scripts, ledger
