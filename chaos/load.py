"""Plays the scripts through the public client, as a caller would who repeats whatever was `Unavailable`."""

import asyncio
import json
import random
import time
import uuid
import zlib
from collections import Counter
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeVar

from chaos import workflows
from chaos.plan import CROWD, IN_TEAM, PEOPLE, TEAM, TENANT, Script, Step
from chaos.witness import MARKER
from turnkeep import AlreadyDecided, Chats, Unavailable
from turnkeep.client.session import Session
from turnkeep.client.turn import Turn
from turnkeep.core import wire
from turnkeep.core.stream import Event
from turnkeep.core.views import Request
from turnkeep.services.lists import listed

Result = TypeVar("Result")


def message(turn_id: str, verb: str) -> str:
    return f"<{turn_id}> {verb} {MARKER}"


def title(label: str) -> str:
    return f"{label} {MARKER}"


@dataclass
class Ledger:
    """What callers were told."""

    chat_ids: dict[str, str] = field(default_factory=dict)
    accepted: list[tuple[str, str]] = field(default_factory=list)
    """Each command's chat and ID."""
    streams: dict[str, list[Event]] = field(default_factory=dict)
    approved: dict[str, tuple[str, float]] = field(default_factory=dict)
    """By turn: the argument that the approver was shown, and when they first approved it."""
    denied: set[str] = field(default_factory=set)
    crowd: dict[str, str] = field(default_factory=dict)
    """How each of the crowd's turns ended."""
    counts: Counter[str] = field(default_factory=Counter)


class Load:
    def __init__(self, chats: Chats, seed: int) -> None:
        self.tenant, self.ledger = chats.tenant(TENANT), Ledger()
        self._chats, self._seed = chats, seed

    async def set_up(self) -> None:
        await self.tenant.configure()
        await self._chats.tenant(CROWD).configure()
        for person in PEOPLE:
            await self.tenant.put_person(person, content=True, teams=[TEAM] if person in IN_TEAM else [])

    async def play(self, scripts: list[Script], at_once: int) -> None:
        room = asyncio.Semaphore(at_once)
        async with asyncio.TaskGroup() as group:
            for script in scripts:
                group.create_task(self._play(script, room))

    async def crowd(self, agent: str, turns: int) -> None:
        """Start that many chats at once, and wait for their answers."""
        service = self._chats.tenant(CROWD).as_operator()

        async def one(turn_id: str) -> None:
            turn = await service.start(agent, message(turn_id, "crowd"), turn_id=turn_id)
            self.ledger.crowd[turn_id] = (await turn.result()).state

        await asyncio.gather(*(self._until_done(one, str(uuid.uuid4())) for _ in range(turns)))

    async def _until_done(self, call: Callable[..., Awaitable[Result]], *args: Any) -> Result:
        while True:
            try:
                return await call(*args)
            except Unavailable:
                self.ledger.counts["calls repeated"] += 1
                await asyncio.sleep(0.5)

    async def _play(self, script: Script, room: asyncio.Semaphore) -> None:
        owner, dice = self.tenant.as_person(script.owner), random.Random(f"{self._seed} {script.name}")
        async with room, asyncio.TaskGroup() as readers:
            for step in script.steps:
                sent = await self._until_done(self._send, owner.by_signal if step.by_signal else owner, script, step)
                if isinstance(sent, Turn):
                    self.ledger.chat_ids[script.name] = sent.chat_id
                    readers.create_task(self._follow(sent))
                    sent = sent.sent
                if sent:
                    self.ledger.accepted.append((sent.chat_id, sent.id))
                    self.ledger.counts["signals" if step.by_signal else "updates"] += 1
                if step.upset:
                    await self._until_done(self._upset, owner, script, *step.upset, dice)
            await self._until_done(owner.list)

    async def _send(self, owner: Session, script: Script, step: Step) -> Any:
        if step is script.steps[0]:
            text, subject = message(step.value, step.verb), title(script.owner)
            return await owner.start(script.agent, text, turn_id=step.value, data_subject=subject)
        chat = owner.chat(self.ledger.chat_ids[script.name])
        match step.kind:
            case "turn":
                return await chat.send(message(step.value, step.verb), turn_id=step.value, if_busy="queue")
            case "approve":
                return await self._approve(chat.id, step)
            case "stop":
                return await chat.turn(step.value).stop()
            case "rename":
                return await chat.rename(title(step.value))
            case "mark":
                return await chat.mark(step.value)
        return await getattr(chat, step.kind)(**{"team" if step.value == TEAM else "person": step.value})

    async def _approve(self, chat_id: str, step: Step) -> Any:
        operator = self.tenant.as_operator()
        while True:
            requests = (await operator.requests(chat=chat_id)).rows
            if mine := next((request for request in requests if request.turn_id == step.value), None):
                with suppress(AlreadyDecided):
                    return await self._decide(operator.by_signal if step.by_signal else operator, mine)
            if self.ledger.streams[step.value][-1:] and self.ledger.streams[step.value][-1].type == "end":
                return None  # a call that was reported as unavailable took effect
            await asyncio.sleep(0.5)

    async def _decide(self, operator: Session, request: Request) -> Any:
        """One in four is denied."""
        if zlib.crc32(request.turn_id.encode()) % 4 == 0:
            self.ledger.denied.add(request.turn_id)
            return await operator.deny(request.id, "Not this one.")
        self.ledger.approved.setdefault(request.turn_id, (json.loads(request.arguments or "")["order"], time.time()))
        return await operator.approve(request.id)

    def _follow(self, turn: Turn) -> Awaitable[None]:
        events = self.ledger.streams[turn.id] = []

        async def rejoin() -> None:
            async for event in turn.stream(events[-1].offset if events else 0):
                events.append(event)

        return self._until_done(rejoin)

    async def _upset(self, owner: Session, script: Script, how: str, what: str, dice: random.Random) -> None:
        if what == "chat":
            workflow_id = wire.chat_workflow(self.ledger.chat_ids[script.name])
        else:
            await owner.list()
            workflow_id = wire.list_workflow(await list_id(self._chats, owner))
        if await workflows.upset(self._chats.backend.temporal, workflow_id, how, dice):
            self.ledger.counts[f"{what} workflows {how}"] += 1


async def list_id(chats: Chats, person: Session) -> str:
    return (await chats.backend.store.read(listed.of_caller, person.actor)).id
