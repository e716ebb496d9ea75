"""Finding turns, and opening what they hold."""

from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from turnkeep.codecs.envelope import Key
from turnkeep.core.access import Caller
from turnkeep.core.refusals import Corrupt, no_such_turn
from turnkeep.core.views import TurnFacts, TurnResult, moment
from turnkeep.store.records import SEALED_TURN_FIELDS, TurnRow, turn_field, usage_of
from turnkeep.store.standing import Standing
from turnkeep.store.tables import turn_ids, turns
from turnkeep.store.transaction import Tx

FACT_COLUMNS = [column for column in turns.c if column.name not in SEALED_TURN_FIELDS]
IN_CHAT = turns.c.chat_id == bindparam("chat")
NUMBERED = IN_CHAT, turns.c.number == bindparam("turn")

_FACTS_BY_ID = select(*FACT_COLUMNS).where(IN_CHAT, turns.c.id == bindparam("id"))
_FACTS = select(*FACT_COLUMNS).where(*NUMBERED)
_WHOLE = select(turns).where(*NUMBERED)
_CHAT_OF = select(turn_ids.c.chat_id).where(
    turn_ids.c.tenant_id == bindparam("tenant"), turn_ids.c.id == bindparam("id")
)


def find(tx: Tx, chat_id: str, turn_id: str) -> TurnRow | None:
    row = tx.one(_FACTS_BY_ID, chat=chat_id, id=turn_id)
    return TurnRow(*row) if row else None


def named(tx: Tx, by: Standing, turn_id: str) -> TurnRow:
    """A turn's facts, if it is in the caller's chat and has not expired."""
    turn = find(tx, by.chat.id, turn_id)
    if turn is None or turn.created_at < by.oldest:
        raise no_such_turn()
    return turn


def numbered(tx: Tx, chat_id: str, number: int, *, whole: bool = False) -> TurnRow:
    if row := tx.one(_WHOLE if whole else _FACTS, chat=chat_id, turn=number):
        return TurnRow(*row)
    raise no_such_turn()


def chat_of(tx: Tx, tenant_id: str, turn_id: str) -> str | None:
    chat_id: str | None = tx.scalar(_CHAT_OF, tenant=tenant_id, id=turn_id)
    return chat_id


def message_of(key: Key, turn: TurnRow) -> str:
    return key.open_text(turn.message, turn_field(turn.number, "message"))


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


def result(key: Key, turn: TurnRow, caller: Caller) -> TurnResult:
    known = asdict(facts(turn))
    try:
        content = {
            field: key.open_text(sealed, turn_field(turn.number, field))
            for field in ("message", "answer", "reasoning", "error", "error_detail")
            if (sealed := getattr(turn, field)) is not None
        }
    except Corrupt:
        return TurnResult(**known, message=None, corrupt=True)
    if turn.state == "failed":
        content.setdefault("error", "The agent failed.")  # format 1 stored no sentence
    if not caller.sees_exceptions:
        content.pop("error_detail", None)
    return TurnResult(**known, **content)  # type: ignore[arg-type]
