"""Finding a turn, and showing it to a caller."""

from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.access import Caller
from turnkeep.core.admission import EarlierUse
from turnkeep.core.commands import Actor
from turnkeep.core.records import TurnRow, usage_of
from turnkeep.core.views import TurnFacts, TurnResult, moment
from turnkeep.services.access.context import content_of, load_access
from turnkeep.services.privacy import subjects
from turnkeep.store.content import ChatContent, kept, opened
from turnkeep.store.rows import TURN, TURN_FACTS
from turnkeep.store.tables import turn_ids, turns
from turnkeep.store.transaction import Tx

_FACTS = kept(turns, *TURN_FACTS.columns).where(turns.c.id == bindparam("id"))
_WITH_CONTENT = kept(turns, *TURN.columns).where(turns.c.id == bindparam("id"))
_CHAT_OF = select(turn_ids.c.chat_id).where(
    turn_ids.c.tenant_id == bindparam("tenant"), turn_ids.c.id == bindparam("id")
)


def find(chat: ChatContent, turn_id: str, *, with_content: bool = False) -> TurnRow | None:
    """Its content comes opened."""
    if not with_content:
        return TURN_FACTS.maybe(chat.one(_FACTS, id=turn_id))
    turn = TURN.maybe(chat.one(_WITH_CONTENT, id=turn_id))
    return turn and opened(chat.key, turns, turn)


def chat_of(tx: Tx, tenant_id: str, turn_id: str) -> str | None:
    chat_id: str | None = tx.scalar(_CHAT_OF, tenant=tenant_id, id=turn_id)
    return chat_id


def earlier_use(tx: Tx, actor: Actor, chat_id: str, turn_id: str) -> EarlierUse:
    """Raises `NotFound` if the chat that used the ID is gone."""
    home = load_access(tx, actor, chat_id)
    content, fork_point = content_of(tx, home), None
    if home.chat.forked_from:
        fork_point = tx.scalar(select(turns.c.id).filter_by(chat_id=chat_id, number=home.chat.fork_after))
    return EarlierUse(home, find(content, turn_id, with_content=True), subjects.name_of(tx, home.chat), fork_point)


def facts(turn: TurnRow) -> TurnFacts:
    return TurnFacts(
        id=turn.id,
        chat_id=turn.chat_id,
        number=turn.number,
        agent=turn.agent,
        sender=turn.sender,
        state=turn.state,
        created_at=moment(turn.created_at),
        ended_at=None if turn.ended_at is None else moment(turn.ended_at),
        usage=usage_of(turn.usage),
        finish=turn.finish,
        error_code=turn.error_code,
        retry_of=turn.retry_of,
        summary_covers=turn.summary_covers,
        handed_over_to=turn.handed_over_to,
    )


def result(key: Key, sealed: TurnRow, caller: Caller) -> TurnResult:
    turn, known = opened(key, turns, sealed), asdict(facts(sealed))
    texts = {field: getattr(turn, field) for field in ("message", "answer", "reasoning", "error", "error_detail")}
    if any(isinstance(text, bytes) for text in texts.values()):
        return TurnResult(**known, message=None, corrupt=True)
    if turn.state == "failed" and turn.error is None:  # format 1 stored no sentence
        texts["error"] = "The agent failed."
    if not caller.sees_exceptions:
        texts["error_detail"] = None
    return TurnResult(**known, **texts)
