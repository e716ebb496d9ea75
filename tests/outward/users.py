"""The user's side: workflows, a codec, and agents that run workflows."""

import asyncio
from dataclasses import dataclass

from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.client import WorkflowFailureError
from temporalio.converter import PayloadCodec
from temporalio.exceptions import ApplicationError

from tests.system import eventually, unique
from turnkeep import hand_over, run_workflow

QUEUE = unique("users")


class Reversing(PayloadCodec):
    async def encode(self, payloads):
        return [Payload(metadata={"encoding": b"reversed"}, data=each.SerializeToString()[::-1]) for each in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(p.data[::-1]) if p.metadata["encoding"] == b"reversed" else p for p in payloads]


@workflow.defn
class Listener:
    def __init__(self):
        self.notices = []

    @workflow.run
    async def run(self):
        await workflow.wait_condition(lambda: False)

    @workflow.signal(name="turnkeep.turn")
    def on_turn(self, notice: dict):
        self.notices.append(notice)

    @workflow.query
    def heard(self) -> list[dict]:
        return self.notices


class Listening:
    def __init__(self, handle):
        self.id, self._handle = handle.id, handle

    @classmethod
    async def start(cls, client, workflow_id=None):
        return cls(await client.start_workflow(Listener.run, id=workflow_id or unique("listener"), task_queue=QUEUE))

    async def heard(self, count):
        """The notices, once there are that many."""

        async def enough():
            notices = await self._handle.query(Listener.heard)
            return len(notices) >= count and sorted(notices, key=lambda notice: notice["at"])

        return await eventually(enough)


@dataclass
class Parcel:
    label: str


@workflow.defn
class Ship:
    def __init__(self):
        self.may_go = False

    @workflow.run
    async def run(self, parcel: Parcel) -> Parcel:
        await workflow.wait_condition(lambda: self.may_go or not parcel.label.startswith("held"))
        if parcel.label == "lost":
            raise ApplicationError("No such parcel", "shelf 7", type="Lost")
        return Parcel(f"{parcel.label} shipped")

    @workflow.signal
    def go(self):
        self.may_go = True


async def shipping(message):
    try:
        return (await run_workflow("Ship", Parcel(message), task_queue=QUEUE, result_type=Parcel)).label
    except WorkflowFailureError as error:
        return f"{error.cause.type}: {error.cause.message}, {error.cause.details[0]}"


async def shipping_twice(message):
    return " and ".join([*await asyncio.gather(shipping("one"), shipping("two")), await shipping(message)])


async def router(message):
    await hand_over("support")
    return "Passed on"
