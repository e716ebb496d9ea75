"""What Temporal UI shows of a chat with no codec. It is not sealed, so it holds facts alone and names no person."""

from collections.abc import Sequence
from datetime import UTC, datetime

from turnkeep.core.commands import KINDS
from turnkeep.core.wire import Plain, Snapshot, Story, Work

_NAME_LENGTH = 60  # the server takes a summary of 400 bytes
_WAITS = {
    "approval": "an approval",
    "question": "an answer",
    "budget": "more budget",
    "event": "an event",
    "workflow": "a workflow",
}


def _code(name: str) -> str:
    """A name as Markdown that shows it as it is."""
    return "`" + "".join(each if each.isprintable() and each != "`" else " " for each in name[:_NAME_LENGTH]) + "`"


def _agent(chat: Snapshot) -> str:
    return (chat.current_agent or chat.agent)[:_NAME_LENGTH]


def admit_summary(names: Sequence[str]) -> Plain:
    """Anyone who reaches Temporal can choose a signal's name, so only known ones are shown."""
    return Plain(", ".join(dict.fromkeys(name for name in names if name in KINDS)) or "Load the open work")


def turn_summary(chat: Snapshot, work: Work) -> Plain:
    return Plain(f"Turn {work.turn}, {_agent(chat)}" + (f", after wait {work.round}" if work.round else ""))


def details(chat: Snapshot, story: Story) -> str:
    since = f"since {datetime.fromtimestamp(story.since, UTC):%Y-%m-%d %H:%M:%S} UTC"
    if chat.work:
        state = f"**Running** turn {chat.work.turn}"
    elif chat.state == "waiting":
        state = "**Waiting** for " + " and ".join(_WAITS.get(kind, kind) for kind in chat.waits)
    else:
        state = "**Idle**"
    lines = [
        f"{state}, {since}",
        f"Agent: {_code(_agent(chat))}",
        f"Turns: {chat.turns}, of which {chat.queued} queued",
    ]
    if story.error_code:
        lines.append(f"Last failure: turn {story.failed_turn}, {_code(story.error_code)}")
    return "\n".join(f"- {line}" for line in lines)
