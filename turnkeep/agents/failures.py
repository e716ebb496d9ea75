"""Ends a turn as failed."""

from turnkeep.core.endings import ErrorCode, Failure
from turnkeep.core.limits import KIB
from turnkeep.core.refusals import TurnkeepError
from turnkeep.core.text import clean, cut


class TurnFailed(TurnkeepError):
    """Anyone may see the sentence. What an exception, a provider or a program said goes in `detail`."""

    def __init__(self, code: ErrorCode, sentence: str, detail: str | None = None) -> None:
        super().__init__(f"{sentence} {detail or ''}".strip())
        self.failure = Failure(code, clean(sentence), detail and cut(clean(detail), 32 * KIB))


def describe(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(describe, error.exceptions))
    body = getattr(error, "body", None)  # OpenAI's client leaves a page that is no JSON out of its message
    return f"{type(error).__name__}: {error}" + (
        f"\n{body}" if isinstance(body, str) and body not in str(error) else ""
    )


def agent_changed(detail: str) -> TurnFailed:
    return TurnFailed(
        "agent_changed",
        "The agent has changed since this turn began, and cannot go on from the steps that it had finished. "
        "Send a new message.",
        detail,
    )


def output_rejected(error: BaseException) -> TurnFailed:
    # The error's text is left out, since it may quote the answer that was rejected.
    sentence = "The model gave no answer that the agent accepts. Retry the turn."
    return TurnFailed("output_rejected", sentence, type(error).__name__)
