"""What an open console shows, in a form that is cheap to read and compare. None of it leaves the server."""

from contextlib import suppress
from typing import Literal

from msgspec import Struct
from sqlalchemy import bindparam, select

from turnkeep.core import access, limits
from turnkeep.core.refusals import Refused
from turnkeep.services.access import members
from turnkeep.services.access.context import load_access
from turnkeep.services.chats import catalogs, reading
from turnkeep.services.chats.reading import Reader
from turnkeep.services.turns import requests
from turnkeep.store.tables import audit, memberships
from turnkeep.store.topics import list_topic, requests_topic, state_topic
from turnkeep.store.transaction import Tx

Subject = Literal["me", "agents", "list", "requests", "chat"]

_TEAMS = select(memberships.c.team_id).where(memberships.c.person_id == bindparam("person"))
_LAST_ERASURE = (
    select(audit.c.id)
    .where(audit.c.tenant_id == bindparam("tenant"), audit.c.event == "erasure")
    .order_by(audit.c.at.desc(), audit.c.id.desc())
    .limit(1)
)


class Topics(Struct, frozen=True):
    lists: list[str]
    """A wake-up means that the caller's list has changed."""
    others: list[str]
    """A wake-up is a reason to `look`."""


def topics(tx: Tx, reader: Reader) -> Topics:
    context = load_access(tx, reader.actor)
    caller = context.caller
    teams = tx.scalars(_TEAMS, person=caller.id) if caller.content else []
    lists = [list_topic(list_id) for list_id in (caller.id, *teams)]
    return Topics(lists, [requests_topic(context.tenant.id), state_topic(reader.chat_id)])


def look(tx: Tx, reader: Reader, task_queue: str) -> dict[Subject, object]:
    """Each is read by the caller's own rights, so what they may not see never changes for them."""
    context = load_access(tx, reader.actor, reader.chat_id, link=reader.link)
    tenant = context.tenant
    seen: dict[Subject, object] = {"me": (members.me(tx, reader.actor), tenant.retention)}
    with suppress(Refused):
        # A decided request stays on an operator's page, and must leave it if it is erased.
        erasure = context.caller.is_at_least("operator") and tx.scalar(_LAST_ERASURE, tenant=tenant.id)
        seen["requests"] = erasure, requests.open_page(tx, reader.actor, None, limits.PAGE_ROWS, None, details=False)
    with suppress(Refused):
        if not reader.chat_id:
            seen["agents"] = catalogs.entries(tx, reader.actor, task_queue)
        elif context.refusal(access.SEE_READS):
            seen["chat"] = reading.facts(tx, reader)
        else:  # its version stands for its shares
            seen["chat"] = reading.facts(tx, reader), context.chat.version, reading.notices(tx, reader, 1, None)
    return seen
