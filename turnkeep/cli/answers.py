"""Showing a turn's answer as it is written."""

import shlex
from math import ceil
from typing import TYPE_CHECKING

from turnkeep.cli.command import Call
from turnkeep.cli.output import Output, indented
from turnkeep.core.parts import FilePart
from turnkeep.core.remarks import CUT_SHORT
from turnkeep.core.stream import Event, text_of

if TYPE_CHECKING:
    from turnkeep.client.turn import Turn

_WAITS = {
    "approval": "approval of {name}: turnkeep approvals approve {id}",
    "question": "the answer to a question: turnkeep approvals answer {id} TEXT",
    "budget": "more budget: turnkeep approvals grant {id}",
    "event": "the event {name}: turnkeep conversation event {chat} {name}",
    "workflow": "the workflow {name}",
}


def made_file(file: FilePart) -> str:
    return f"[file {file.id}, {file.media_type}: fetch it with `turnkeep conversation file`]"


class AnswerPrinter:
    def __init__(self, out: Output) -> None:
        self._out = out
        self._events: list[Event] = []
        self._mid_line = False
        self._held = ""  # a carriage return, until the next piece shows whether it begins a line end

    def show(self, event: Event) -> None:
        if self._out.json:
            self._out.data(event, one_line=True)
            return
        self._events.append(event)
        if event.type == "text":
            self._write(event.text)
        elif event.type == "rewind":
            # What has scrolled by, or gone down a pipe, cannot be taken back.
            self.remark("[the answer starts again]")
            self._write(text_of(self._events))
        elif event.type == "tool_call":
            self.remark(f"[calling {event.tool}]")
        elif event.type == "delayed":
            self.remark(f"[waiting for a worker {'that has this agent' if event.cause == 'agent' else 'with room'}]")
        elif isinstance(event.part, FilePart):
            self.remark(made_file(event.part))
        elif event.type == "retrying":
            self.remark(f"[the model's provider failed: trying again in {ceil(event.seconds)} s]")
        elif event.type in ("waiting", "end"):
            self.end_line()

    def _write(self, text: str) -> None:
        if text:
            self._out.write(self._held + text.removesuffix("\r"))
            self._held = "\r" if text.endswith("\r") else ""
            self._mid_line = not text.endswith("\n")

    def end_line(self) -> None:
        if self._mid_line:
            self._out.write(self._held, end="\n")
            self._held, self._mid_line = "", False

    def remark(self, text: str) -> None:
        self.end_line()
        self._out.note(text)


async def stream(call: Call, turn: "Turn", *, offset: int = 0, through_waits: bool = True) -> None:
    printer = AnswerPrinter(call.out)
    try:
        async for event in turn.stream(offset):
            printer.show(event)
            if event.type == "waiting" and (await turn.settled()).state == "waiting":
                if not through_waits:
                    return
                await explain_waits(call, turn)
    finally:
        printer.end_line()


async def explain_waits(call: Call, turn: "Turn") -> None:
    for request in (await call.session.requests(chat=turn.chat_id)).rows:
        what = _WAITS[request.kind].format(name=request.name, id=request.id, chat=request.chat_id)
        acting = f" --as {shlex.quote(request.sender)}" if request.to == "sender" else ""
        call.out.note(f"Waiting for {what}{acting}", "yellow")
        if request.asked_again_because:
            call.out.note(indented(f"Asked again: {request.asked_again_because}"), "yellow")


async def explain_end(call: Call, turn: "Turn") -> bool:
    """Say how a turn ended, unless it ended well. Returns whether it failed."""
    facts = await turn.facts()
    if facts.state == "failed":
        await _explain_failure(call, turn)
    elif facts.state == "cancelled":
        call.out.note("[stopped]")
    elif facts.finish in CUT_SHORT:
        call.out.note(f"[{CUT_SHORT[facts.finish]}]", "yellow")
    return facts.state == "failed"


async def _explain_failure(call: Call, turn: "Turn") -> None:
    result = await turn.result()
    sentence = result.error or "The turn failed."
    call.out.error("turn_failed", sentence, error_code=result.error_code, error_detail=result.error_detail)
    if not call.out.json:
        acting = f" --as {shlex.quote(call.person)}" if call.person else ""
        call.out.note(f"To try again: turnkeep conversation retry {turn.chat_id} --turn {shlex.quote(turn.id)}{acting}")
