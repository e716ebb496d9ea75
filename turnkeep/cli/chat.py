"""`turnkeep chat`: a conversation in the terminal."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Annotated

import typer

from turnkeep.cli import answers, values
from turnkeep.cli.command import REFUSED, TURN_FAILED, Call, command, report_error
from turnkeep.cli.conversation.reading import show_chat
from turnkeep.cli.conversation.sending import Subject, note_if_ownerless
from turnkeep.core.catalog import Catalog
from turnkeep.core.refusals import Invalid, TurnkeepError

if TYPE_CHECKING:
    from turnkeep.client.turn import Turn

commands = typer.Typer()

RECALLED_TURNS = 5


@command(commands, json=False)
async def chat(
    call: Call,
    agent: Annotated[str | None, typer.Argument(help="The agent. If there is only one, it may be left out.")] = None,
    chat_id: Annotated[str | None, typer.Option("--chat", help="Continue this chat.")] = None,
    data_subject: Subject = None,
) -> None:
    """Chat with an agent. Ctrl-C stops an answer, and Ctrl-D leaves."""
    session = call.session
    if chat_id:
        show_chat(call.out, await session.chat(chat_id).read(limit=RECALLED_TURNS))
    else:
        agent = _choose(Catalog(await session.agents()), agent)
        note_if_ownerless(call)
    status, messages = 0, _typed(call) if sys.stdin.isatty() else _piped()
    while True:
        try:
            if (message := await anext(messages, None)) is None:
                break
            with _noting_interrupts() as interrupted:
                if chat_id:
                    turn = await session.chat(chat_id).send(message, agent=agent, data_subject=data_subject)
                else:
                    turn = await session.start(str(agent), message, data_subject=data_subject)
                chat_id, agent = turn.chat_id, None
                if await _answer(call, turn, interrupted):
                    status = TURN_FAILED
        except TurnkeepError as error:
            report_error(call.out, error, person=call.person)
            status = REFUSED
    if chat_id:
        call.out.note(f"To go on: turnkeep chat --chat {chat_id}" + (f" --as {call.person}" if call.person else ""))
    raise typer.Exit(0 if sys.stdin.isatty() else status)


def _choose(catalog: Catalog, agent: str | None) -> str:
    if agent is not None:
        if not catalog.find(agent.strip()):
            raise catalog.unknown(agent)
        return agent
    able = [entry.name for entry in catalog.entries if entry.conversation_input]
    if len(able) != 1:
        raise Invalid(f"Name the agent to chat with. Workers offer: {', '.join(able) or 'none'}.")
    return able[0]


async def _answer(call: Call, turn: "Turn", interrupted: asyncio.Event) -> bool:
    """Stream the answer, and that of any agent that it is handed to. Returns whether it failed."""
    streaming, interrupt = asyncio.create_task(answers.stream(call, turn)), asyncio.create_task(interrupted.wait())
    try:
        await asyncio.wait([streaming, interrupt], return_when=asyncio.FIRST_COMPLETED)
        if not streaming.done():
            await turn.stop()
        await streaming
    finally:
        streaming.cancel()
        interrupt.cancel()
    if following := (await turn.facts()).handed_over_to:
        return await _answer(call, call.session.chat(turn.chat_id).turn(following), interrupted)
    return await answers.explain_end(call, turn)


@contextmanager
def _noting_interrupts() -> Iterator[asyncio.Event]:
    """In a terminal, Ctrl-C sets the event, and a second one leaves."""
    interrupted, loop = asyncio.Event(), asyncio.get_running_loop()
    task = asyncio.current_task()

    def interrupt() -> None:
        if interrupted.is_set() and task:
            task.cancel()
        interrupted.set()

    if not sys.stdin.isatty():
        yield interrupted
        return
    loop.add_signal_handler(signal.SIGINT, interrupt)
    try:
        yield interrupted
    except asyncio.CancelledError:
        raise typer.Exit(130) from None
    finally:
        loop.remove_signal_handler(signal.SIGINT)


async def _typed(call: Call) -> AsyncIterator[str]:
    from prompt_toolkit import PromptSession

    call.out.note("Ctrl-C stops an answer. Ctrl-D leaves.")
    prompt: PromptSession[str] = PromptSession("\n> ")  # its history stays in memory
    with suppress(EOFError):
        while True:
            try:
                message = await prompt.prompt_async()
            except KeyboardInterrupt:
                if not prompt.default_buffer.text:
                    return
                continue
            if message.strip() in ("/exit", "/quit"):
                return
            if message.strip():
                yield message


async def _piped() -> AsyncIterator[str]:
    lines = values.lines()
    while (line := await asyncio.to_thread(next, lines, None)) is not None:
        if line.strip():
            yield line
