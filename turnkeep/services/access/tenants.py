"""Tenants and their settings."""

import uuid
from collections.abc import Mapping
from datetime import timedelta
from typing import Any, get_args

from msgspec.structs import asdict
from sqlalchemy import bindparam, select, update

from turnkeep.core import access, limits, quotas
from turnkeep.core.access import Deleters
from turnkeep.core.commands import Actor
from turnkeep.core.records import TenantRow
from turnkeep.core.refusals import Invalid
from turnkeep.core.views import TenantSettings, microseconds
from turnkeep.services.access import audit
from turnkeep.services.access.changes import note_access_change
from turnkeep.services.access.context import load_access
from turnkeep.store.tables import tenants
from turnkeep.store.transaction import Tx

_CHOICES = {"titles": ("opening", "model"), "reason_readers": ("operators", "everyone"), "deleters": get_args(Deleters)}
# The share lock keeps a rotation from passing a key that is being made.
_KEY = select(tenants.c.key_id).where(tenants.c.id == bindparam("id")).with_for_update(read=True)


def wrapping_key(tx: Tx, tenant: TenantRow) -> str | None:
    key_id: str | None = tx.scalar(_KEY, id=tenant.id)
    return key_id


def names(tx: Tx) -> list[str]:
    return tx.scalars(select(tenants.c.name).order_by(tenants.c.name))


def _stored(setting: str, value: Any) -> Any:
    if setting in _CHOICES:
        return limits.choice(f"setting {setting}", value, _CHOICES[setting])
    if setting in ("read_notices", "own_key"):
        return limits.flag(setting, value)
    if setting in ("max_running_turns", "turns_per_minute", "guest_turns_per_minute"):
        return quotas.stored_count(setting, value)
    if setting == "daily_spending":
        return quotas.stored_amount(setting, value)
    if value is not None and not (isinstance(value, timedelta) and timedelta(seconds=1) <= value <= timedelta(36500)):
        raise Invalid(f"The {setting} must be a period from one second to 100 years, or none to keep everything.")
    return value and microseconds(value)


def configure(tx: Tx, actor: Actor, given: Mapping[str, Any]) -> TenantSettings:
    changes = {setting: _stored(setting, value) for setting, value in given.items()}
    own_key = changes.pop("own_key", None)
    created = actor.kind == "operator" and _create(tx, actor.tenant, own_key is not False)
    context = load_access(tx, actor).require(access.ADMINISTER)
    if own_key not in (None, context.tenant.key_id is not None):
        raise Invalid("Whether a tenant has a key of its own is fixed when it is created. Leave out own_key.")
    before = asdict(context.tenant)
    if changes := {setting: value for setting, value in changes.items() if before[setting] != value}:
        tx.run(update(tenants).where(tenants.c.id == context.tenant.id).values(changes))
        note_access_change(tx, context.tenant.id)
    after = settings(tx, actor)
    if created or changes:
        audit.record(tx, context, "tenant.configured", **{setting: getattr(after, setting) for setting in changes})
    return after


def _create(tx: Tx, name: str, own_key: bool) -> bool:
    tenant = TenantRow(str(uuid.uuid4()), name, str(uuid.uuid4()) if own_key else None, str(uuid.uuid4()))
    if not tx.insert_new(tenants, tenant):
        return False
    if tenant.key_id:
        tx.create_key(tenant.key_id, "tenant", tenant.id, None)
    tx.create_key(tenant.records_key_id, "records", tenant.id, tenant.key_id)
    return True


def settings(tx: Tx, actor: Actor) -> TenantSettings:
    tenant = load_access(tx, actor).require(access.SEE_TENANT).tenant
    return TenantSettings(
        name=tenant.name,
        retention=timedelta(microseconds=tenant.retention) if tenant.retention else None,
        log_retention=timedelta(microseconds=tenant.log_retention) if tenant.log_retention else None,
        titles=tenant.titles,
        read_notices=bool(tenant.read_notices),
        reason_readers=tenant.reason_readers,
        deleters=tenant.deleters,
        own_key=tenant.key_id is not None,
        max_running_turns=tenant.max_running_turns,
        turns_per_minute=tenant.turns_per_minute,
        guest_turns_per_minute=tenant.guest_turns_per_minute,
        daily_spending=quotas.dollars(tenant.daily_spending) if tenant.daily_spending else None,
    )
