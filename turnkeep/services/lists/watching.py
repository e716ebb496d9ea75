"""What an open console shows, in a form that is cheap to read and compare. None of it leaves the server."""

from contextlib import suppress
from typing import Literal, NamedTuple

from msgspec import Struct
from sqlalchemy import bindparam, case, exists

from turnkeep.core import access, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.records import AuditEvent
from turnkeep.core.refusals import Refused
from turnkeep.services.access import members
from turnkeep.services.access.context import ACCESS_QUERY, load_access_with
from turnkeep.services.chats import catalogs, reading, sharing
from turnkeep.services.chats.reading import Reader
from turnkeep.services.lists import expiring, teams
from turnkeep.services.turns import requests
from turnkeep.store import backstop, topics
from turnkeep.store.tables import chats, shares, tenants
from turnkeep.store.transaction import Tx

Subject = Literal["me", "agents", "list", "requests", "chat"]

_REACH_EVERYONE: tuple[AuditEvent, ...] = "hold.placed", "hold.released", "member.removed"
_HAS_SHARES = exists().where(shares.c.chat_id == chats.c.id).correlate(chats)
_STANDING = ACCESS_QUERY.add_columns(
    *(backstop.last_record(tenants.c.id, event).scalar_subquery() for event in _REACH_EVERYONE),
    case((_HAS_SHARES, backstop.ACCESS_STAMP)),  # its owner is shown what each of those people may do
)
_LAST_ERASURE = backstop.last_record(bindparam("tenant"), "erasure")


class Tab(Struct, frozen=True):
    reader: Reader
    """Its chat's ID is empty if no chat is open."""
    task_queue: str
    lists_requests: bool
    """It shows all the requests that its viewer may see. Any tab counts those that they may decide."""


class Look(Struct, frozen=True):
    seen: dict[Subject, object]
    topics: frozenset[str]
    """What was seen stays as it is until one of these is woken,"""
    seconds: float | None
    """or for this long, if some of it will expire."""
    standing: object
    """See `standing`."""


class _Viewer(NamedTuple):
    context: AccessContext
    list_ids: list[str]
    standing: object


def _load(tx: Tx, reader: Reader) -> _Viewer:
    context, [row] = load_access_with(tx, _STANDING, reader.actor, reader.chat_id, link=reader.link)
    caller = context.caller
    team_ids = sorted(tx.scalars(teams.OF_PERSON, person=caller.id))
    return _Viewer(context, [caller.id, *(team_ids if caller.content else ())], (tuple(row), team_ids))


def standing(tx: Tx, tab: Tab) -> object:
    """Far cheaper than a look. While it stays the same, a change of access or to the chat was none for this tab."""
    return _load(tx, tab.reader).standing


def topics_of(tx: Tx, tab: Tab) -> frozenset[str]:
    context, list_ids, _ = _load(tx, tab.reader)
    return _topics(context, tab, list_ids)


def _sees_all_requests(context: AccessContext, tab: Tab) -> bool:
    return context.caller.is_at_least("operator") or (tab.lists_requests and not context.caller.is_guest)


def _topics(context: AccessContext, tab: Tab, list_ids: list[str]) -> frozenset[str]:
    chat_id, tenant_id = tab.reader.chat_id, context.tenant.id
    found = {topics.access_topic(tenant_id), topics.own_requests_topic(context.caller.id)}
    if _sees_all_requests(context, tab):
        found.add(topics.requests_topic(tenant_id))
    if chat_id:
        found |= {topics.state_topic(chat_id), topics.reads_topic(chat_id)}
    else:
        found.add(topics.agents_topic(tab.task_queue))
    return frozenset(found.union(map(topics.list_topic, list_ids)))


def look(tx: Tx, tab: Tab) -> Look:
    """Each subject is read by the caller's own rights, so what they may not see never changes for them."""
    reader, (context, list_ids, stood) = tab.reader, _load(tx, tab.reader)
    mine, own_requests = not _sees_all_requests(context, tab), topics.own_requests_topic(context.caller.id)
    marks = backstop.marks(tx, [own_requests, *map(topics.list_topic, list_ids)])
    may_show_requests = marks.pop(own_requests) or not mine
    in_lists = expiring.in_lists(tx, context.tenant, list_ids)
    seen: dict[Subject, object] = {
        "me": (members.me(tx, reader.actor), context.tenant.retention),
        "list": (marks, in_lists.kept),
    }
    with suppress(Refused):
        # A decided request stays on an operator's page, and must leave it if it is erased.
        erasure = context.caller.is_at_least("operator") and tx.scalar(_LAST_ERASURE, tenant=context.tenant.id)
        seen["requests"] = erasure, _open_requests(tx, reader, None, mine=mine) if may_show_requests else []
    with suppress(Refused):
        if reader.chat_id:
            seen["chat"] = _chat(tx, context, reader)
        else:
            seen["agents"] = catalogs.entries(tx, reader.actor, tab.task_queue)
    in_requests = expiring.in_requests(tx, context, mine=mine) if may_show_requests else None
    expiries = in_lists.next_at, in_requests, expiring.in_chat(tx, context)
    seconds = min(((at - tx.now) / 1e6 for at in expiries if at), default=None)
    return Look(seen, _topics(context, tab, list_ids), seconds, stood)


def _open_requests(tx: Tx, reader: Reader, chat_id: str | None, *, mine: bool = False) -> object:
    return requests.open_page(tx, reader.actor, chat_id, limits.PAGE_ROWS, None, details=False, mine=mine).rows


def _chat(tx: Tx, context: AccessContext, reader: Reader) -> list[object]:
    seen: list[object] = [reading.facts(tx, reader)]
    is_owner = not context.refusal(access.SEE_READS)
    # The version tells an owner of requests. An operator also takes over those whose sender is removed.
    if context.chat.waits and (context.caller.is_at_least("operator") or not is_owner):
        seen.append(_open_requests(tx, reader, reader.chat_id))
    if is_owner:
        seen += context.chat.version, reading.notices(tx, reader, 1, None)
    if not context.refusal(access.UNSHARE):
        seen.append(sharing.shares_of(tx, reader.actor, reader.chat_id))
    return seen
