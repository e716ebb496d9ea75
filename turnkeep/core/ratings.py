"""What people think of answers."""

from datetime import date, datetime
from typing import Literal

from msgspec import Struct

Thumb = Literal["up", "down"]


class Rating(Struct, frozen=True, kw_only=True):
    """It never says who gave it."""

    turn_id: str
    rating: Thumb
    comment: str | None
    at: datetime
    yours: bool


class RatingTotal(Struct, frozen=True, kw_only=True):
    day: date
    """In UTC."""
    agent: str
    up: int
    down: int
    comments: int


class CommentedTurn(Struct, frozen=True, kw_only=True):
    """Where a comment is. The comment and its rating come only with a read of that chat."""

    chat_id: str
    turn_id: str
    agent: str
    at: datetime
