"""Measuring tenants and members against their limits. A turn to which none applies reads and writes nothing here."""

from decimal import Decimal
from functools import cache
from typing import Literal

from sqlalchemy import Executable, bindparam, case, func, select
from sqlalchemy.dialects import postgresql, sqlite

from turnkeep.core import quotas
from turnkeep.core.access import Caller
from turnkeep.core.access_context import AccessContext
from turnkeep.core.quotas import Meter
from turnkeep.core.records import TenantRow
from turnkeep.core.refusals import RateLimited, refuse
from turnkeep.store.tables import chats, meters, uploads
from turnkeep.store.transaction import Tx, runs_on_loop

_Kind = Literal["turns", "starts", "commands", "running", "spending", "uploads"]

_METER = select(meters.c.since, meters.c.amount).filter_by(holder_id=bindparam("holder"), kind=bindparam("of"))
_RUNNING = select(func.count()).where(
    chats.c.tenant_id == bindparam("tenant"), chats.c.state == "running", chats.c.status == "live"
)
_UNSENT = select(func.count(), func.min(uploads.c.created_at)).where(
    uploads.c.uploader_id == bindparam("uploader"), uploads.c.created_at > bindparam("since")
)


def _read(tx: Tx, holder_id: str, kind: _Kind) -> Meter:
    return Meter(*tx.one(_METER, holder=holder_id, of=kind) or ())


def _lock(tx: Tx, holder_id: str, kind: _Kind) -> None:
    """Until the commit, so that turns which are admitted at once in different chats are counted one by one."""
    tx.put(meters, [{"holder_id": holder_id, "kind": kind, "since": 0, "amount": 0}], replace=("kind",))


def refusal(tx: Tx, context: AccessContext, *, would_run: bool) -> RateLimited | None:
    """Why the caller may not add a turn now. Of several limits, it names the one that lasts longest."""
    tenant, found = context.tenant, []
    if tenant.daily_spending:
        found.append(quotas.spending_refusal(tenant.daily_spending, _read(tx, tenant.id, "spending"), tx.now))
    if most := quotas.turns_per_minute(tenant, context.caller):
        _lock(tx, context.caller.id, "turns")
        found.append(quotas.rate_refusal(most, _read(tx, context.caller.id, "turns"), tx.now))
    if tenant.max_running_turns and would_run:
        _lock(tx, tenant.id, "running")
        found.append(quotas.running_refusal(tenant.max_running_turns, tx.scalar(_RUNNING, tenant=tenant.id)))
    return max(filter(None, found), key=lambda each: each.retry_after, default=None)


def upload_refusal(tx: Tx, caller: Caller) -> RateLimited | None:
    _lock(tx, caller.id, "uploads")
    [(unsent, oldest_at)] = tx.all(_UNSENT, uploader=caller.id, since=tx.now - quotas.DAY)
    no_room = quotas.bytes_refusal(_read(tx, caller.id, "uploads"), 1, tx.now) if caller.is_guest else None
    return no_room or quotas.upload_refusal(caller, unsent, oldest_at or 0, tx.now)


def count_upload(tx: Tx, guest: Caller, size: int) -> None:
    """Raises `RateLimited`. A stream's size is known only at its end."""
    _lock(tx, guest.id, "uploads")
    uploaded = _read(tx, guest.id, "uploads")
    refuse(quotas.bytes_refusal(uploaded, size, tx.now))
    tx.update(
        meters, quotas.with_more(uploaded, size, quotas.DAY, tx.now)._asdict(), holder_id=guest.id, kind="uploads"
    )


def _count(tx: Tx, guest: Caller, kind: _Kind, most: int, what: str) -> None:
    _lock(tx, guest.id, kind)
    so_far = _read(tx, guest.id, kind)
    refuse(quotas.rate_refusal(most, so_far, tx.now, what))
    tx.update(meters, quotas.with_turn(so_far, tx.now)._asdict(), holder_id=guest.id, kind=kind)


def count_reservation(tx: Tx, context: AccessContext) -> None:
    """Raises `RateLimited`. A refused start is no turn, but leaves a key, a workflow and a fork's copies."""
    if context.caller.is_guest and (most := quotas.turns_per_minute(context.tenant, context.caller)):
        _count(tx, context.caller, "starts", most, "turns")


@runs_on_loop
def count_command(tx: Tx, context: AccessContext) -> None:
    """Raises `RateLimited`. Any command, a refused one too, leaves its outcome here and events in Temporal."""
    if most := quotas.commands_per_minute(context.tenant, context.caller):
        _count(tx, context.caller, "commands", most, "changes to chats")


def count_turn(tx: Tx, context: AccessContext) -> None:
    if quotas.turns_per_minute(context.tenant, context.caller):
        sent = quotas.with_turn(_read(tx, context.caller.id, "turns"), tx.now)
        tx.update(meters, sent._asdict(), holder_id=context.caller.id, kind="turns")


@cache
def _add_to_day(dialect: str) -> Executable:
    statement = (sqlite.insert(meters) if dialect == "sqlite" else postgresql.insert(meters)).inline()
    new, is_new_day = statement.excluded, statement.excluded.since > meters.c.since
    values = {
        "since": case((is_new_day, new.since), else_=meters.c.since),
        "amount": case((is_new_day, new.amount), else_=meters.c.amount + new.amount),
    }
    return statement.on_conflict_do_update(index_elements=meters.primary_key.columns, set_=values)


def spend(tx: Tx, tenant: TenantRow, cost: Decimal) -> None:
    if tenant.daily_spending:
        amounts = {"since": quotas.start_of_day(tx.now), "amount": quotas.millionths(cost)}
        tx.defer(_add_to_day(tx.dialect), holder_id=tenant.id, kind="spending", **amounts)
