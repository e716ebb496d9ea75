"""Why a request is turned down. A refusal changes nothing, and its sentence holds no content."""

from math import ceil
from typing import ClassVar


class TurnkeepError(Exception):
    """Anything that turnkeep raises on purpose."""


class Misconfigured(TurnkeepError):
    """A setting, the schema or the root key is wrong."""


class Unavailable(TurnkeepError):
    """Temporal, the database or every worker is out of reach. The same call may be repeated."""


class Corrupt(TurnkeepError):
    """Stored bytes failed their integrity check."""


class Refused(TurnkeepError):
    code: ClassVar[str]
    status: ClassVar[int]


class Invalid(Refused):
    code, status = "invalid", 400


class TooLarge(Refused):
    code, status = "too_large", 413


class NotFound(Refused):
    code, status = "not_found", 404


class NotAPerson(Refused):
    code, status = "not_a_person", 403


class NoContentPermission(Refused):
    code, status = "no_content_permission", 403


class Forbidden(Refused):
    code, status = "forbidden", 403


class ReasonRequired(Refused):
    code, status = "reason_required", 403


class AlreadyExists(Refused):
    code, status = "already_exists", 409


class NotATurn(Refused):
    code, status = "not_a_turn", 409


class NoConversationInput(Refused):
    code, status = "no_conversation_input", 409


class OtherAgent(Refused):
    code, status = "other_agent", 409


class OtherSubject(Refused):
    code, status = "other_subject", 409


class NotLatest(Refused):
    code, status = "not_latest", 409


class Busy(Refused):
    code, status = "busy", 409


class AlreadyDecided(Refused):
    code, status = "already_decided", 409


class OnHold(Refused):
    code, status = "on_hold", 409


class RateLimited(Refused):
    code, status = "rate_limited", 429

    def __init__(self, sentence: str | None, retry_after: int = 1) -> None:
        super().__init__(sentence)
        self.retry_after = retry_after
        """The seconds after which to send it again."""

    @classmethod
    def after(cls, seconds: float, cause: str) -> "RateLimited":
        whole = max(1, ceil(seconds))
        return cls(f"{cause} Try again in {whole} s.", whole)


# The order of the classes above is their precedence.
BY_CODE: dict[str, type[Refused]] = {kind.code: kind for kind in Refused.__subclasses__()}
_RANK = {code: rank for rank, code in enumerate(BY_CODE)}


def refuse(*candidates: Refused | None) -> None:
    """Raise whichever of the refusals that fit takes precedence."""
    if fitting := [refusal for refusal in candidates if refusal is not None]:
        raise min(fitting, key=lambda refusal: _RANK[refusal.code])


def no_such_chat() -> NotFound:
    return NotFound("There is no such chat here. Check its ID and the tenant; it may have been erased or have expired.")


def no_such_turn() -> NotFound:
    return NotFound("There is no such turn here. Check its ID; it may have been erased or have expired.")


def no_such_request() -> NotFound:
    return NotFound("There is no such request here. List the open requests for their IDs.")


def no_such_member(kind: str, name: str) -> NotFound:
    return NotFound(f"This tenant has no {kind} named {name!r}. Check the spelling and letter case, or add them.")
