"""What an open console shows, in a form that is cheap to read and compare. None of it leaves the server."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam

from turnkeep.core import access, limits
from turnkeep.core.access_context import AccessContext
from turnkeep.core.refusals import Refused
from turnkeep.services.access import members
from turnkeep.services.access.context import ACCESS_QUERY, load_access, load_access_with
from turnkeep.services.chats import catalogs, reading, sharing
from turnkeep.services.chats.reading import Reader
from turnkeep.services.lists import expiring, teams
from turnkeep.services.turns import requests
from turnkeep.store import backstop, topics
from turnkeep.store.tables import access_stamps, tenants
from turnkeep.store.transaction import Tx

Subject = Literal["me", "agents", "list", "requests", "chat"]

_WITH_STAMP = ACCESS_QUERY.add_columns(access_stamps.c.stamp).outerjoin(
    access_stamps, access_stamps.c.tenant_id == tenants.c.id
)
_LAST_ERASURE = backstop.last_erasure(bindparam("tenant"))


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


def _load(tx: Tx, reader: Reader) -> tuple[AccessContext, object]:
    context, [row] = load_access_with(tx, _WITH_STAMP, reader.actor, reader.chat_id, link=reader.link)
    return context, (row.stamp, context.found and context.found.version)


def standing(tx: Tx, tab: Tab) -> object:
    """The access stamp and the chat's version, in one statement. Each of their changes wakes a tab twice."""
    return _load(tx, tab.reader)[1]


def topics_of(tx: Tx, tab: Tab) -> frozenset[str]:
    context = load_access(tx, tab.reader.actor)
    return _topics(context, tab, _lists(tx, context))


def _lists(tx: Tx, context: AccessContext) -> list[str]:
    caller = context.caller
    return [caller.id, *(tx.scalars(teams.OF_PERSON, person=caller.id) if caller.content else ())]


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
    reader, (context, stood) = tab.reader, _load(tx, tab.reader)
    list_ids, mine = _lists(tx, context), not _sees_all_requests(context, tab)
    in_lists = expiring.in_lists(tx, context.tenant, list_ids)
    seen: dict[Subject, object] = {
        "me": (members.me(tx, reader.actor), context.tenant.retention),
        "list": (backstop.marks(tx, [topics.list_topic(each) for each in list_ids]), in_lists.kept),
    }
    with suppress(Refused):
        # A decided request stays on an operator's page, and must leave it if it is erased.
        erasure = context.caller.is_at_least("operator") and tx.scalar(_LAST_ERASURE, tenant=context.tenant.id)
        seen["requests"] = erasure, _open_requests(tx, reader, None, mine=mine)
    with suppress(Refused):
        if reader.chat_id:
            seen["chat"] = _chat(tx, context, reader)
        else:
            seen["agents"] = catalogs.entries(tx, reader.actor, tab.task_queue)
    expiries = in_lists.next_at, expiring.in_requests(tx, context, mine=mine), expiring.in_chat(tx, context)
    seconds = min(((at - tx.now) / 1e6 for at in expiries if at), default=None)
    return Look(seen, _topics(context, tab, list_ids), seconds, stood)


def _open_requests(tx: Tx, reader: Reader, chat_id: str | None, *, mine: bool = False) -> object:
    return requests.open_page(tx, reader.actor, chat_id, limits.PAGE_ROWS, None, details=False, mine=mine)


def _chat(tx: Tx, context: AccessContext, reader: Reader) -> list[object]:
    seen: list[object] = [reading.facts(tx, reader)]
    if context.chat.waits:
        seen.append(_open_requests(tx, reader, reader.chat_id))
    if not context.refusal(access.SEE_READS):
        seen += context.chat.version, reading.notices(tx, reader, 1, None)
    if not context.refusal(access.UNSHARE):
        seen.append(sharing.shares_of(tx, reader.actor, reader.chat_id))
    return seen
