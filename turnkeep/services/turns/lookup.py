"""Finding a turn, and showing it to a caller."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import asdict
from sqlalchemy import bindparam, select

from turnkeep.core import files, guests
from turnkeep.core.access import GUEST_KEY_SEPARATOR, Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.admission import EarlierUse
from turnkeep.core.commands import Actor
from turnkeep.core.parts import for_reader
from turnkeep.core.records import TurnRow, usage_of
from turnkeep.core.retention import Retention
from turnkeep.core.stored_parts import parts_of
from turnkeep.core.views import TurnFacts, TurnResult, moment
from turnkeep.services.access.context import content_of, load_access
from turnkeep.services.chats.catalogs import AgentNames
from turnkeep.services.privacy import subjects
from turnkeep.services.turns import requests
from turnkeep.store.content import ChatContent, kept, opened
from turnkeep.store.rows import TURN, TURN_FACTS
from turnkeep.store.tables import turn_ids, turns
from turnkeep.store.transaction import Tx

_FACTS = kept(turns, *TURN_FACTS.columns).where(turns.c.id == bindparam("id"))
_WITH_CONTENT = kept(turns, *TURN.columns).where(turns.c.id == bindparam("id"))
_VERSIONS = kept(turns, turns.c.id, turns.c.version_of, turns.c.number).where(
    turns.c.version_of.in_(bindparam("firsts", expanding=True))
)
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


def chat_by_turn_id(tx: Tx, context: AccessContext, turn_id: str) -> str | None:
    """The caller's own IDs come first. Staff also find a guest's turn, unless several guests have used its ID."""
    if own := chat_of(tx, context.tenant.id, context.caller.own_key(turn_id)):
        return own
    if context.caller.is_guest:
        of_staff = chat_of(tx, context.tenant.id, turn_id)
        return of_staff if of_staff and load_access(tx, context.actor, of_staff).is_live else None
    prefix = turn_id + GUEST_KEY_SEPARATOR
    of_guests = (turn_ids.c.id > prefix) & (turn_ids.c.id < f"{prefix}~")
    found = tx.scalars(select(turn_ids.c.chat_id).where(turn_ids.c.tenant_id == context.tenant.id, of_guests).limit(2))
    return found[0] if len(found) == 1 else None


def earlier_use(tx: Tx, actor: Actor, chat_id: str, turn_id: str) -> EarlierUse:
    """Raises `NotFound` if the chat that used the ID is gone."""
    home = load_access(tx, actor, chat_id)
    content, fork_point = content_of(tx, home), None
    if home.chat.forked_from:
        fork_point = tx.scalar(select(turns.c.id).filter_by(chat_id=chat_id, number=home.chat.fork_after))
    turn = find(content, turn_id, with_content=True)
    answered = None if turn else requests.answered_as(content, turn_id)
    return EarlierUse(home, turn, subjects.name_of(tx, home.chat), fork_point, answered)


def facts(chat: ChatContent, turn: TurnRow, caller: Caller) -> TurnFacts:
    return guests.turn_for(caller, turn, _facts(turn, _versions_of(chat, [turn]), AgentNames(chat.tx, caller)))


def results(chat: ChatContent, sealed: Sequence[TurnRow], caller: Caller) -> list[TurnResult]:
    versions, names = _versions_of(chat, sealed), AgentNames(chat.tx, caller)
    return [
        _result(opened(chat.key, turns, turn), _facts(turn, versions, names), caller, chat.retention) for turn in sealed
    ]


def _versions_of(chat: ChatContent, some: Sequence[TurnRow]) -> dict[str | None, list[str]]:
    """By the ID of the first version. For turns that have only one, this reads nothing."""
    versions: dict[str | None, list[str]] = {}
    if firsts := list({turn.version_of for turn in some if turn.version_of}):
        for row in sorted(chat.all(_VERSIONS, firsts=firsts), key=lambda row: row.number):
            versions.setdefault(row.version_of, []).append(row.id)
    return versions


def _facts(turn: TurnRow, versions: dict[str | None, list[str]], names: AgentNames) -> TurnFacts:
    return TurnFacts(
        id=turn.id,
        chat_id=turn.chat_id,
        number=turn.number,
        agent=names.of_turn(turn),
        sender=turn.sender,
        state=turn.state,
        created_at=moment(turn.created_at),
        ended_at=None if turn.ended_at is None else moment(turn.ended_at),
        usage=usage_of(turn.usage),
        finish=turn.finish,
        error_code=turn.error_code,
        delayed_by=turn.delayed_by if turn.state == "running" else None,
        retry_of=turn.retry_of,
        summary_covers=turn.summary_covers,
        handed_over_to=turn.handed_over_to,
        parent=turn.parent,
        chosen=not turn.set_aside,
        versions=tuple(versions.get(turn.version_of, [turn.id])),
    )


def _result(turn: TurnRow, its_facts: TurnFacts, caller: Caller, retention: Retention) -> TurnResult:
    known = asdict(guests.turn_for(caller, turn, its_facts))
    texts = {field: getattr(turn, field) for field in ("message", "answer", "reasoning", "error", "error_detail")}
    if any(isinstance(text, bytes) for text in (*texts.values(), turn.files, turn.parts, turn.tool_parts)):
        return TurnResult(**known, message=None, corrupt=True)
    if turn.state == "failed" and turn.error is None:  # format 1 stored no sentence
        texts["error"] = "The agent failed."
    if not caller.sees_exceptions:
        texts["error_detail"] = None
    parts = parts_of(turn, with_tools=retention.keeps_tools(turn.created_at))
    return TurnResult(
        **known,
        **texts,
        message_parts=files.message_parts(texts["message"], files.of_message(turn)),
        parts=guests.parts_for(caller, turn, for_reader(parts, sees_errors=caller.sees_exceptions)),
        output=msgspec.json.decode(turn.answer) if turn.output_type and turn.answer else None,
        output_type=turn.output_type,
    )
