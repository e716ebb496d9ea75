"""A tool's approval, in the same words for both SDKs."""

from turnkeep.core.journal import Details, Reply, Wait
from turnkeep.core.limits import TOOL_RESULT_BYTES
from turnkeep.core.text import clean, cut


def approval(key: str, tool: str, arguments: str) -> Wait:
    return Wait(key, "approval", clean(tool), Details(arguments=cut(clean(arguments), TOOL_RESULT_BYTES)))


def denial(reply: Reply) -> str:
    """What the model is told."""
    return f"The request was denied. {reply.text}".strip()
