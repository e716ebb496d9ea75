"""`turnkeep demo`: a tour on a system of its own, which is gone afterwards."""

import tempfile
from collections.abc import Awaitable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from turnkeep.cli.answers import AnswerPrinter
from turnkeep.cli.command import BROKEN, command
from turnkeep.cli.conversation.listing import show_list
from turnkeep.cli.dev import LocalSystem, local_system, until_signalled
from turnkeep.cli.output import Output
from turnkeep.cli.worker import DEMO_APP
from turnkeep.core import wire
from turnkeep.core.refusals import Refused, Unavailable
from turnkeep.local.processes import free_port

if TYPE_CHECKING:
    from turnkeep.client.chat import Chat
    from turnkeep.client.turn import Turn

commands = typer.Typer()

QUESTION, DETAIL, FOLLOW_UP = "Where is order 42?", "What is its tracking code?", "Please refund order 43."
TITLE, ENQUIRY = "Orders 42 and 43", "Which tent suits two people in winter?"


@command(commands, json=False)
async def demo(out: Output) -> None:
    """Take a short tour. It needs no set-up and no API key, and leaves nothing behind."""
    if not await until_signalled(_run(out)):
        raise typer.Exit(130)


async def _run(out: Output) -> None:
    out.line("Starting a Temporal server, a SQLite database and a worker, with a new root key...")
    with tempfile.TemporaryDirectory(prefix="turnkeep-demo-") as folder:
        async with local_system(Path(folder), DEMO_APP, port=free_port()) as system:
            await _Tour(out, system).take()
    out.line("\nTo chat yourself, run `turnkeep dev`, then `turnkeep chat support --as kim` beside it.")


class _Tour:
    def __init__(self, out: Output, system: LocalSystem) -> None:
        self.out, self.system = out, system
        self.kim, self.lee, self.olga = map(system.tenant.as_person, ("kim", "lee", "olga"))
        self.said = [TITLE]

    async def take(self) -> None:
        self.introduce_model()
        self.step("Kim chats with support, a Pydantic AI agent")
        kims = await self.say("kim", QUESTION, self.kim.start("support", QUESTION))
        self.out.line("The answer left the code out. The next turn finds it in the earlier tool result.")
        await self.say("kim", DETAIL, kims.send(DETAIL))
        self.step("Lee chats with sales, an openai-agents agent")
        lees = await self.say("lee", ENQUIRY, self.lee.start("sales", ENQUIRY))

        self.step("Kim's chat is private until she shares it")
        try:
            await self.lee.chat(kims.id).read()
        except Refused as refusal:
            self.out.line(f"Lee tries to read it, and gets `{refusal.code}`: {refusal}")
        await kims.rename(TITLE)
        await kims.share(person="lee")
        self.out.line(f'Kim renames it "{TITLE}" and shares it with Lee, who continues it.')
        await self.say("lee", FOLLOW_UP, self.lee.chat(kims.id).send(FOLLOW_UP))

        for name, person in (("Kim", self.kim), ("Lee", self.lee)):
            self.step(f"{name}'s list, from a workflow query")
            show_list(self.out, await person.list())
        self.step("What Temporal stored")
        await self.show_stored([kims, lees])

    def step(self, heading: str) -> None:
        self.out.line(f"\n== {heading}", "bold")

    def introduce_model(self) -> None:
        from turnkeep.demo import model, scripted
        from turnkeep.demo.agents import model as chosen

        if chosen.name == scripted.NAME:
            self.out.line(f"The model is scripted: it knows a few lines and runs offline. {model.ADVICE}", "yellow")
        else:
            self.out.line(f"The model is {chosen.name}.")

    async def say(self, person: str, message: str, sending: Awaitable["Turn"]) -> "Chat":
        self.out.line(f"{person}> {message}", "cyan")
        turn, printer = await sending, AnswerPrinter(self.out)
        async for event in turn.stream():
            printer.show(event)
            if event.type == "waiting":
                await turn.settled()
                for request in (await self.olga.requests(chat=turn.chat_id)).rows:
                    self.out.line(f"The turn waits. Olga, an operator, approves {request.name} {request.arguments}.")
                    await self.olga.approve(request.id)
        result = await turn.result()
        if result.state != "done":
            raise Unavailable(f"The model did not answer: {result.error}")
        # A very short answer could turn up in ciphertext by chance.
        self.said += [text for text in (message, result.answer) if text and len(text) > 8]
        return self.system.tenant.as_person(person).chat(turn.chat_id)

    async def show_stored(self, chats: list["Chat"]) -> None:
        """Fetch the raw histories, which no codec has touched, and search them for what was said."""
        temporal = self.system.chats.backend.temporal
        histories = [await temporal.get_workflow_handle(wire.chat_workflow(chat.id)).fetch_history() for chat in chats]
        events = [event for history in histories for event in history.events]
        updates = (event.workflow_execution_update_accepted_event_attributes.accepted_request for event in events)
        payload = next(payload for update in updates for payload in update.input.args.payloads)
        self.out.line(f"Kim's first message, in the history of {histories[0].workflow_id}:")
        self.out.line(f"  encoding  {payload.metadata['encoding'].decode()}")
        self.out.line(f"  data      ...{payload.data[-28:].hex()} ({len(payload.data)} bytes)")

        raw = b"".join(event.SerializeToString() for event in events)
        found = sum(text.encode() in raw for text in self.said)
        self.out.line(
            f"Searched both chats' {len(events)} events ({len(raw):,} bytes) for the {len(self.said)} messages, "
            f"answers and titles above: {found} found in plain text."
        )
        if found:
            raise typer.Exit(BROKEN)
