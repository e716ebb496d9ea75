"""When retention next takes away something that an open console shows. Nothing is written then, so nothing wakes it."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, case, func, select

from turnkeep.core.access_context import AccessContext
from turnkeep.core.records import TenantRow
from turnkeep.core.retention import Retention
from turnkeep.services.access.context import content_of, is_held
from turnkeep.store.backstop import IS_OPEN
from turnkeep.store.content import kept
from turnkeep.store.tables import chats, list_rows, requests, turns
from turnkeep.store.transaction import Tx

MOST_ROWS = 2000
_LONG_LIST_PERIOD = 60 * 10**6
"""A list of more rows is too dear to go through, so it is taken to have changed this often."""

_OLDEST = bindparam("oldest", type_=turns.c.created_at.type)
_AGES = "title_at", "preview_at", "last_turn_at"
_ROWS = (
    select(list_rows.c.chat_id)
    .where(list_rows.c.list_id.in_(bindparam("lists", expanding=True)), list_rows.c.listed)
    .limit(bindparam("most"))
    .subquery()
)
_CHATS = (
    select(*(chats.c[age] for age in _AGES), is_held().label("held"))
    .join_from(_ROWS, chats, chats.c.id == _ROWS.c.chat_id)
    .subquery()
)
_IN_LISTS = select(
    func.count(),
    *(func.count().filter((_CHATS.c[age] >= _OLDEST) | _CHATS.c.held) for age in _AGES),
    *(func.min(case((_CHATS.c[age] >= _OLDEST, _CHATS.c[age]))) for age in _AGES),
)
_FIRST_TURN = kept(turns, turns.c.created_at).order_by(turns.c.number).limit(1)
_OLDEST_REQUEST = select(func.min(requests.c.turn_at)).where(IS_OPEN, requests.c.turn_at >= _OLDEST)
_OLDEST_OWN_REQUEST = _OLDEST_REQUEST.where(requests.c.put_to == bindparam("id"))
_OLDEST_OF_TENANT = _OLDEST_REQUEST.where(requests.c.tenant_id == bindparam("id"))


class InLists(NamedTuple):
    kept: object = None
    """It changes when a title, a preview or a chat expires, or a hold brings one back."""
    next_at: int | None = None


def _first_expiry(tenant: TenantRow, *ages: int | None) -> int | None:
    oldest = min(filter(None, ages), default=None)
    return oldest + tenant.retention + 1 if oldest and tenant.retention else None


def in_lists(tx: Tx, tenant: TenantRow, list_ids: Sequence[str]) -> InLists:
    if not tenant.retention:
        return InLists()
    [(count, *figures)] = tx.all(_IN_LISTS, lists=list_ids, most=MOST_ROWS, oldest=Retention.of(tenant, tx.now).oldest)
    if count == MOST_ROWS:
        offset = hash(list_ids[0]) % _LONG_LIST_PERIOD  # so that tabs do not all look at one moment
        period = (tx.now - offset) // _LONG_LIST_PERIOD
        return InLists(period, (period + 1) * _LONG_LIST_PERIOD + offset)
    return InLists(figures[: len(_AGES)], _first_expiry(tenant, *figures[len(_AGES) :]))


def in_requests(tx: Tx, context: AccessContext, *, mine: bool) -> int | None:
    tenant = context.tenant
    if not tenant.retention:
        return None
    query, whose = (_OLDEST_OWN_REQUEST, context.caller.id) if mine else (_OLDEST_OF_TENANT, tenant.id)
    return _first_expiry(tenant, tx.scalar(query, id=whose, oldest=Retention.of(tenant, tx.now).oldest))


def in_chat(tx: Tx, context: AccessContext) -> int | None:
    """Turns expire in order, and all else in a chat but a title goes with one of them."""
    if not (context.is_live and context.retention.oldest):
        return None
    first, titled_at = content_of(tx, context).one(_FIRST_TURN), context.chat.title_at
    ages = first.created_at if first else None, titled_at if context.retention.keeps(titled_at) else None
    return _first_expiry(context.tenant, *ages)
