"""Durable, private conversations for AI agents on Temporal."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from turnkeep.agents.context import ask as ask
    from turnkeep.agents.context import current_turn as current_turn
    from turnkeep.agents.context import hand_over as hand_over
    from turnkeep.agents.context import idempotency_key as idempotency_key
    from turnkeep.agents.context import wait_for_event as wait_for_event
    from turnkeep.agents.harness import Command as Command
    from turnkeep.agents.remote.adapter import Remote as Remote
    from turnkeep.agents.run import TurnContext as TurnContext
    from turnkeep.agents.user_workflows import run_workflow as run_workflow
    from turnkeep.client.chats import Chats as Chats
    from turnkeep.client.files import FileStream as FileStream
    from turnkeep.core.parts import File as File
    from turnkeep.core.refusals import *  # noqa: F403
    from turnkeep.core.usage import Budget as Budget
    from turnkeep.core.window import History as History
    from turnkeep.settings import Settings as Settings

# Names load on first use, so that `import turnkeep` costs next to nothing.
_HOMES = {
    "agents.context": "ask current_turn hand_over idempotency_key wait_for_event",
    "agents.harness": "Command",
    "agents.remote.adapter": "Remote",
    "agents.run": "TurnContext",
    "agents.user_workflows": "run_workflow",
    "client.chats": "Chats",
    "core.parts": "File",
    "client.files": "FileStream",
    "core.refusals": "TurnkeepError Misconfigured Unavailable Corrupt Refused Invalid TooLarge NotFound NotAPerson "
    "NoContentPermission Forbidden ReasonRequired AlreadyExists NotATurn NoConversationInput OtherAgent OtherSubject "
    "NotLatest Busy AlreadyDecided OnHold RateLimited",
    "core.usage": "Budget",
    "core.window": "History",
    "settings": "Settings",
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'turnkeep' has no attribute {name!r}")
    return getattr(import_module(f"turnkeep.{_HOME_OF[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_HOME_OF)
