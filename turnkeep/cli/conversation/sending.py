"""Sending and stopping turns."""

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, cast

import typer

from turnkeep.cli import answers, values
from turnkeep.cli.command import REFUSED, TURN_FAILED, Call, ChatId, LinkSecret, Options, Reason, command
from turnkeep.cli.conversation.files import FileIds, Files, attachments, text_beside
from turnkeep.core.commands import IfBusy, Trigger
from turnkeep.core.parts import FilePart
from turnkeep.core.refusals import NoContentPermission

if TYPE_CHECKING:
    from turnkeep.client.new_turns import TurnOptions
    from turnkeep.client.turn import Turn

commands = typer.Typer()

Message = Annotated[str | None, typer.Argument(help="The message. Left out or -, it is read from standard input.")]
TurnId = Annotated[str | None, typer.Option(help="An ID of your own for the turn. It makes sending again safe.")]
Subject = Annotated[str | None, typer.Option("--data-subject", "--subject", help="Whom the chat is about.")]
WhenBusy = Annotated[str, typer.Option(metavar="refuse|queue|interrupt", help="What to do if a turn still runs.")]
OtherAgent = Annotated[str | None, typer.Option(help="Another agent, to take over.")]
Context = Annotated[
    str | None, typer.Option(metavar="JSON|@FILE", help="An object for the agent's tools, which no model is given.")
]
Notify = Annotated[str | None, typer.Option(metavar="WORKFLOW", help="A workflow to signal when it ends or waits.")]
Wait = Annotated[bool, typer.Option(help="Wait for the answer.")]
Stream = Annotated[
    bool | None,
    typer.Option(help="Print the answer as it is written; with --json, an event a line. On in a terminal."),
]


@dataclass(frozen=True, kw_only=True)
class Sending(Options):
    """Those of every command that adds a turn."""

    turn_id: TurnId = None
    context: Context = None
    notify: Notify = None
    wait: Wait = True
    stream: Stream = None

    @property
    def of_turn(self) -> "TurnOptions":
        return {"turn_id": self.turn_id, "context": values.context(self.context), "notify": self.notify}


@command(commands, signal=True)
async def start(
    call: Call,
    agent: Annotated[str, typer.Argument(help="One of `turnkeep agents`.")],
    message: Message = None,
    file: Files = None,
    file_id: FileIds = None,
    data_subject: Subject = None,
    trigger: Annotated[str | None, typer.Option(metavar="webhook|routine", help="Run it as a one-off job.")] = None,
    *,
    sending: Sending,
) -> None:
    """Start a chat, or a one-off job."""
    attached = attachments(file, file_id)
    turn = await call.session.start(
        agent,
        text_beside(message, attached),
        files=attached,
        data_subject=data_subject,
        trigger=cast(Trigger | None, trigger),
        **sending.of_turn,
    )
    if trigger is None:
        note_if_ownerless(call)
    await _follow(call, turn, sending)


@command(commands, signal=True)
async def send(
    call: Call,
    chat: ChatId,
    message: Message = None,
    file: Files = None,
    file_id: FileIds = None,
    after: Annotated[str | None, typer.Option(metavar="TURN", help="Only if this is still the latest turn.")] = None,
    if_busy: WhenBusy = "refuse",
    agent: OtherAgent = None,
    data_subject: Subject = None,
    *,
    sending: Sending,
) -> None:
    """Send the next message of a chat."""
    attached = attachments(file, file_id)
    turn = await call.session.chat(chat).send(
        text_beside(message, attached),
        files=attached,
        after=after,
        agent=agent,
        if_busy=cast(IfBusy, if_busy),
        data_subject=data_subject,
        **sending.of_turn,
    )
    await _follow(call, turn, sending)


@command(commands, signal=True)
async def fork(
    call: Call,
    chat: ChatId,
    message: Message = None,
    file: Files = None,
    file_id: FileIds = None,
    after: Annotated[str | None, typer.Option(metavar="TURN", help="The last turn to copy; else the latest.")] = None,
    agent: OtherAgent = None,
    *,
    sending: Sending,
) -> None:
    """Continue from an ended turn as a new chat."""
    attached = attachments(file, file_id)
    turn = await call.session.chat(chat).fork(
        text_beside(message, attached), files=attached, after=after, agent=agent, **sending.of_turn
    )
    note_if_ownerless(call)
    await _follow(call, turn, sending)


@command(commands, signal=True)
async def retry(
    call: Call,
    chat: ChatId,
    turn: Annotated[str | None, typer.Option(help="Any failed turn; else the latest turn.")] = None,
    if_busy: WhenBusy = "refuse",
    *,
    sending: Sending,
) -> None:
    """Try any failed turn again, as the next turn. It goes on from the steps that had finished."""
    retried = await call.session.chat(chat).retry(turn, if_busy=cast(IfBusy, if_busy), **sending.of_turn)
    await _follow(call, retried, sending)


@command(commands, signal=True)
async def regenerate(
    call: Call,
    chat: ChatId,
    turn: Annotated[str | None, typer.Argument(help="By default, the latest turn.")] = None,
    if_busy: WhenBusy = "refuse",
    *,
    sending: Sending,
) -> None:
    """Answer a turn's message afresh, as a new version that takes its place."""
    version = await call.session.chat(chat).regenerate(turn, if_busy=cast(IfBusy, if_busy), **sending.of_turn)
    await _follow(call, version, sending)


@command(commands, signal=True)
async def edit(
    call: Call,
    chat: ChatId,
    turn: Annotated[str, typer.Argument(help="A turn that you sent.")],
    message: Message = None,
    file: Files = None,
    file_id: FileIds = None,
    if_busy: WhenBusy = "refuse",
    *,
    sending: Sending,
) -> None:
    """Send another message in place of your own, as a new version of that turn. Without files, it keeps its own."""
    handle, attached = call.session.chat(chat), attachments(file, file_id)
    version = await handle.edit(
        turn, text_beside(message, attached), files=attached or None, if_busy=cast(IfBusy, if_busy), **sending.of_turn
    )
    await _follow(call, version, sending)


@command(commands, signal=True)
async def switch(
    call: Call, chat: ChatId, turn: Annotated[str, typer.Argument(help="One of the versions that `get` lists.")]
) -> None:
    """Make that version, and what last followed it, the chat again."""
    call.report(await call.session.chat(chat).switch(turn), "Switched.")


@command(commands, signal=True)
async def stop(
    call: Call,
    chat: ChatId,
    turn: Annotated[str | None, typer.Option(help="A queued turn; else the one that runs or waits.")] = None,
) -> None:
    """Stop a turn. Its partial answer stays."""
    handle = call.session.chat(chat)
    call.report(await (handle if turn is None else handle.turn(turn)).stop(), "Stopped.")


@command(commands)
async def watch(
    call: Call,
    chat: ChatId,
    turn: Annotated[str | None, typer.Option(help="By default, the latest.")] = None,
    offset: Annotated[int, typer.Option(help="Go on after the event with this offset.")] = 0,
    reason: Reason = None,
    link: LinkSecret = None,
) -> None:
    """Stream a turn's answer to its end, through any waits."""
    handle = call.session.chat(chat, link=link)
    watched = handle.turn(turn or (await handle.facts()).latest_turn, reason=reason)
    await answers.stream(call, watched, offset=offset)
    if await answers.explain_end(call, watched):
        raise typer.Exit(TURN_FAILED)


@command(commands, signal=True)
async def event(
    call: Call,
    chat: ChatId,
    name: Annotated[str, typer.Argument(help="The event that the turn waits for.")],
    payload: Annotated[str, typer.Argument(help="Text for the waiting tool; - reads standard input.")] = "",
) -> None:
    """Send an outside event to a waiting turn."""
    call.report(await call.session.chat(chat).send_event(name, values.text(payload)), "Event sent.")


@command(commands)
async def outcome(
    call: Call,
    chat: ChatId,
    command_id: Annotated[str, typer.Argument(metavar="COMMAND", help="The ID that --signal printed.")],
) -> None:
    """Show what came of a command that was sent as a signal."""
    found = await call.session.chat(chat).outcome(command_id)
    call.out.record(found)
    if found.status == "refused":
        raise typer.Exit(REFUSED)


def note_if_ownerless(call: Call) -> None:
    if call.person is None:
        call.out.note(
            "Acting as the operator's service, which owns no chats: this one is on no list, and is open to every "
            "member with the content permission. For a private chat, give --as PERSON.",
            "yellow",
        )


async def _follow(call: Call, turn: "Turn", sending: Sending) -> None:
    stream = sending.stream
    if call.by_signal or not sending.wait:
        call.out.record({"chat_id": turn.chat_id, "id": turn.id, "command_id": turn.sent and turn.sent.id})
        return
    if stream or not call.out.json:
        call.out.note(f"chat {turn.chat_id}, turn {turn.id}")
    try:
        await _show_answer(call, turn, call.out.is_terminal and not call.out.json if stream is None else stream)
    except NoContentPermission as refusal:  # the turn was taken, so this is no failure
        call.out.note(f"The answer is not shown. {refusal}")
        call.out.record(await turn.facts())
    except asyncio.CancelledError:
        call.out.note(f"The turn goes on. Rejoin or end it: turnkeep conversation watch|stop {turn.chat_id}")
        raise


async def _show_answer(call: Call, turn: "Turn", streams: bool) -> None:
    if streams:
        await answers.stream(call, turn, through_waits=False)
    facts = await turn.settled()
    if facts.state == "waiting":
        await answers.explain_waits(call, turn)
        if call.out.json and not streams:
            call.out.data(facts)
        return
    if not streams:
        result = await turn.result()
        if call.out.json:
            call.out.data(result)
        elif result.answer:
            call.out.write(result.answer, end="\n")
        for part in result.parts:
            if isinstance(part, FilePart) and not call.out.json:
                call.out.note(answers.made_file(part))
    if await answers.explain_end(call, turn):
        raise typer.Exit(TURN_FAILED)
    if facts.handed_over_to:
        call.out.note(f"[handed over: turn {facts.handed_over_to}]")
        await _show_answer(call, call.session.chat(turn.chat_id).turn(facts.handed_over_to), streams)
