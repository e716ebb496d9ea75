"""What both protocols do with a chat. A page names chats and messages with IDs of its own, and may repeat a request."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from typing import Any, NamedTuple

from turnkeep.client.named import NamedChat
from turnkeep.client.session import Session
from turnkeep.client.turn import Turn
from turnkeep.core import limits
from turnkeep.core.commands import IfBusy
from turnkeep.core.parts import File, FilePart, has_tools
from turnkeep.core.refusals import AlreadyDecided, AlreadyExists, Forbidden, Invalid, NotFound, no_such_request
from turnkeep.core.stream import ENDED, Event
from turnkeep.core.text import clean
from turnkeep.core.views import Request, TurnFacts, TurnResult
from turnkeep.http.front_ends import files
from turnkeep.http.front_ends.draft import Draft

_LOOK_BACK = 5
"""How many turns are searched for the one that a page should follow. The newest may only be queued."""


class Message(NamedTuple):
    id: str
    """The page's own or, for a message that it loaded, its turn's."""
    text: str
    files: Sequence[File | str]
    context: dict[str, Any] | None


class Exchange(NamedTuple):
    """A message and its answer. After a router's hand-over, that answer spans two turns."""

    turn: TurnResult
    answer: Draft | None
    """None until it has ended."""


def files_newest_first(exchanges: Sequence[Exchange]) -> list[FilePart]:
    return [
        part
        for turn, answer in reversed(exchanges)
        for part in (*(answer.items if answer else ()), *turn.message_parts)
        if isinstance(part, FilePart)
    ]


class WaitingAnswer(NamedTuple):
    turn_id: str
    draft: Draft


def answer_id(turn_id: str) -> str:
    return f"{turn_id}:answer"


def _grouped(turns: Sequence[TurnResult]) -> list[list[TurnResult]]:
    groups: list[list[TurnResult]] = []
    for turn in turns:
        if groups and groups[-1][-1].handed_over_to == turn.id:
            groups[-1].append(turn)
        else:
            groups.append([turn])
    return groups


class PageChat:
    def __init__(self, me: Session, chat: NamedChat) -> None:
        self._me, self.chat = me, chat

    @classmethod
    async def find(cls, me: Session, agent: str, name: str) -> "PageChat":
        return cls(me, await me.chat_named(agent, name))

    @property
    def exists(self) -> bool:
        return self.chat.has_begun

    def own_ids(self, message_ids: Sequence[str]) -> dict[str, str]:
        """The page's IDs, by those of the turns that they may stand for."""
        return {turn_id: id for id in message_ids for turn_id in (id, self.chat.turn_id("message", id))}

    async def _facts(self, turn_id: str) -> TurnFacts | None:
        with suppress(NotFound):
            return await self.chat.turn(turn_id).facts()
        return None

    def _turn_id_for(self, message: Message) -> str:
        return self.chat.turn_id("message", limits.name("message's ID", message.id))

    async def _turn_of(self, message: Message) -> TurnFacts | None:
        turn_id = self._turn_id_for(message)
        named = (await self._facts(turn_id) or await self._facts(message.id)) if self.exists else None
        return await self._shown_version(named)

    async def _turn_answered_by(self, message: Message) -> TurnFacts | None:
        """A message that answered a question has no turn of its own."""
        asking = await self.chat.turn_that_asked(self._turn_id_for(message))
        return await self._shown_version(await self._facts(asking)) if asking else None

    async def _shown_version(self, named: TurnFacts | None) -> TurnFacts | None:
        for version in reversed(named.versions) if named and not named.chosen else ():
            if (other := await self._facts(version)) and other.chosen:
                return other
        return named

    async def _if_busy(self) -> IfBusy:
        """A page that sends has stopped reading its own turn. One that waits for staff is not lightly given up."""
        facts = await self.chat.facts()
        if facts.state not in ("running", "waiting_for_you") or facts.queued:
            return "refuse"
        latest = await self._facts(facts.latest_turn)
        is_own = latest is not None and latest.sender == self._me.actor.name
        return "interrupt" if is_own and "question" not in facts.waits else "refuse"

    async def send(self, message: Message) -> Turn:
        known = await self._turn_of(message)
        return self.chat.turn(known.id) if known else await self._send_new(message)

    async def _send_new(self, message: Message) -> Turn:
        turn_id = self._turn_id_for(message)
        given: dict[str, Any] = {"files": message.files, "turn_id": turn_id, "context": message.context}
        try:
            if not self.exists:
                return await self.chat.begin(message.text, **given)
            return await self.chat.send(message.text, if_busy=await self._if_busy(), **given)
        except AlreadyExists:
            if await self._facts(turn_id):  # the same request, at the same moment
                return self.chat.turn(turn_id)
            if await self._turn_answered_by(message):
                raise Invalid("An answer to a question cannot be edited. Regenerate, to be asked again.") from None
            raise

    async def edit(self, message: Message) -> Turn:
        """A message that is new is sent, and one that is unchanged runs nothing."""
        if not (known := await self._turn_of(message)):
            return await self._send_new(message)
        if await self._is_unchanged(known, message):
            return self.chat.turn(known.id)
        turn_id = await self.chat.usable_turn_id("edit", known.versions[-1])
        return await self.chat.edit(
            known.id,
            message.text,
            files=message.files,
            turn_id=turn_id,
            if_busy=await self._if_busy(),
            context=message.context,
        )

    async def _is_unchanged(self, known: TurnFacts, message: Message) -> bool:
        newest = [] if known.state in ENDED else (await self.chat.read(limit=limits.QUEUED_TURNS + 1)).turns
        stored = next((turn for turn in newest if turn.id == known.id), None) or await self.chat.turn(known.id).result()
        attached = [part for part in stored.message_parts if isinstance(part, FilePart)]
        return stored.message == clean(message.text) and await files.are_stored_as(self.chat, message.files, attached)

    async def regenerate(self, message: Message, key: str | None) -> Turn:
        """With no `key`, a repeat can be told from a new request only while the first still runs."""
        known = await self._turn_of(message) or await self._turn_answered_by(message)
        if not known:  # the page's way to send again what was refused
            return await self._send_new(message)
        if key is None and known.state not in ENDED and len(known.versions) > 1:
            return self.chat.turn(known.id)
        turn_id = self.chat.turn_id("regenerate", known.versions[0], key or known.versions[-1])
        if turn_id in known.versions:
            return self.chat.turn(turn_id)
        if_busy = await self._if_busy()
        return await self.chat.regenerate(known.id, turn_id=turn_id, if_busy=if_busy, context=message.context)

    async def _request(self, request_id: str) -> Request:
        found = (await self._me.requests(chat=self.chat.id, ids=[request_id], details=False)).rows
        if not found:
            raise no_such_request()
        return found[0]

    async def decide(self, request_id: str, *, approve: bool, text: str) -> Request:
        """Returns the request as it was decided, which may be by an earlier call or by someone else."""
        await self._request(request_id)
        with suppress(AlreadyDecided):
            await (self._me.approve(request_id) if approve else self._me.deny(request_id, text))
        return await self._request(request_id)

    async def answer(self, request_id: str, text: str) -> None:
        await self._request(request_id)
        with suppress(AlreadyDecided):
            await self._me.answer(request_id, text)

    async def cancel(self, request_id: str) -> None:
        """A question cannot be denied, so its turn is stopped."""
        request = await self._request(request_id)
        if request.kind == "approval":
            await self.decide(request_id, approve=False, text="")
        elif request.state == "open":
            await self.chat.turn(request.turn_id).stop()

    async def stop(self) -> None:
        if self.exists:
            await self.chat.stop()

    async def state(self) -> Any:
        """None also for a caller who may not see it."""
        with suppress(Forbidden, NotFound):
            return await self.chat.state()
        return None

    async def read(self, limit: int, cursor: str | None) -> tuple[list[Exchange], str | None]:
        if not self.exists:
            return [], None
        page = await self.chat.read(limit=limit, cursor=cursor)
        denied = await self.chat.denials([turn.id for turn in page.turns if has_tools(turn.parts)])
        exchanges = [
            Exchange(turns[0], Draft.stored(turns, denied) if turns[-1].state in ENDED else None)
            for turns in _grouped(page.turns)
        ]
        return exchanges, page.cursor

    async def latest(self) -> Turn | None:
        """The turn whose answer is being written, or else was written last."""
        groups = _grouped((await self.chat.read(limit=_LOOK_BACK)).turns) if self.exists else []
        current = next((turns for turns in groups if turns[-1].state not in ENDED), groups[-1] if groups else None)
        return self.chat.turn(current[0].id) if current else None

    async def waiting_answer(self) -> WaitingAnswer | None:
        """The answer so far, if its turn waits for this caller."""
        if self.exists and (await self.chat.facts()).state == "waiting_for_you" and (turn := await self.latest()):
            async with aclosing(await self.follow(turn)) as drafts:
                return WaitingAnswer(turn.id, await anext(drafts))
        return None

    async def follow(self, turn: Turn) -> AsyncGenerator[Draft]:
        """The answer so far and after each change, until it ends or waits for this caller. A refusal is raised here."""
        return self._drafts(turn, await turn.open_batches())

    async def _drafts(self, turn: Turn, batches: AsyncGenerator[list[Event]]) -> AsyncGenerator[Draft]:
        draft = Draft()
        while True:
            async with aclosing(batches):
                async for events in batches:
                    if any(event.type in ("waiting", "resumed") for event in events):
                        draft.denials = await self.chat.denials([turn.id])
                    draft.add(turn.id, events)
                    if events and events[-1].type == "end":
                        break
                    if events and events[-1].type == "waiting":
                        draft.wait_for(await self._to_settle(turn))
                        if not draft.requests and (await turn.facts()).state != "waiting":
                            draft.status = None  # it was settled, and no worker has said so yet
                    yield draft
                    if draft.requests:
                        return
            ended = await turn.result()
            draft.end(ended)
            if not ended.handed_over_to:
                yield draft
                return
            draft.ended, turn = None, self.chat.turn(ended.handed_over_to)
            batches = await turn.open_batches()

    async def _to_settle(self, turn: Turn) -> list[Request]:
        found = (await self._me.requests(chat=self.chat.id, limit=limits.PAGE_ROWS)).rows
        return [
            each
            for each in found
            if each.turn_id == turn.id and each.may_decide and each.kind in ("approval", "question")
        ]
