"""A tenant's webhooks. Addresses are sealed like secrets, since many hold one."""

import base64
import secrets
from typing import NamedTuple
from urllib.parse import urlsplit

from sqlalchemy import delete, select, update

from turnkeep.core import access, limits, notices
from turnkeep.core.commands import Actor
from turnkeep.core.notices import NewWebhook, Webhook
from turnkeep.core.refusals import NotFound, TooLarge
from turnkeep.core.views import moment
from turnkeep.services.access import audit
from turnkeep.services.access.context import load_access
from turnkeep.store import content
from turnkeep.store.tables import tenants, webhooks
from turnkeep.store.transaction import Tx


class Endpoint(NamedTuple):
    url: str
    secret: str
    may_be_internal: bool


def add(tx: Tx, actor: Actor, url: str) -> NewWebhook:
    context = load_access(tx, actor).require(access.ADMINISTER)
    tenant, may_be_internal = context.tenant, actor.kind == "operator"
    url = notices.webhook_url(url, may_be_internal=may_be_internal)
    has_room = tenants.c.id == tenant.id, tenants.c.webhooks < notices.WEBHOOKS
    if not tx.run(update(tenants).where(*has_room).values(webhooks=tenants.c.webhooks + 1)):
        raise TooLarge(f"A tenant has at most {notices.WEBHOOKS} webhooks. Remove one first.")
    webhook_id, secret = notices.new_id(), "whsec_" + base64.b64encode(secrets.token_bytes(32)).decode()
    row = {"id": webhook_id, "tenant_id": tenant.id, "created_at": tx.now, "may_be_internal": may_be_internal}
    sealed = content.sealed_values(tx.key(tenant.records_key_id), webhooks, row | {"url": url, "secret": secret})
    tx.insert(webhooks, **sealed)
    audit.record(tx, context, "webhook.added", webhook=webhook_id, host=urlsplit(url).hostname)
    return NewWebhook(id=webhook_id, url=url, created_at=moment(tx.now), secret=secret)


def of_tenant(tx: Tx, actor: Actor) -> list[Webhook]:
    tenant = load_access(tx, actor).require(access.ADMINISTER).tenant
    key, listed = tx.key(tenant.records_key_id), []
    for row in tx.all(select(webhooks).filter_by(tenant_id=tenant.id).order_by(webhooks.c.created_at, webhooks.c.id)):
        url = content.text_or_none(key, webhooks.c.url, row.url, id=row.id)
        listed.append(Webhook(id=row.id, url=url or "", created_at=moment(row.created_at)))
    return listed


def remove(tx: Tx, actor: Actor, webhook_id: str) -> None:
    webhook_id = limits.name("webhook's ID", webhook_id).lower()
    context = load_access(tx, actor).require(access.ADMINISTER)
    if not tx.run(delete(webhooks).filter_by(id=webhook_id, tenant_id=context.tenant.id)):
        raise NotFound("This tenant has no webhook with that ID. List its webhooks for their IDs.")
    tx.run(update(tenants).filter_by(id=context.tenant.id).values(webhooks=tenants.c.webhooks - 1))
    audit.record(tx, context, "webhook.removed", webhook=webhook_id)


def endpoint(tx: Tx, webhook_id: str) -> Endpoint | None:
    """None once the webhook is removed."""
    query = select(webhooks, tenants.c.records_key_id).join(tenants, tenants.c.id == webhooks.c.tenant_id)
    if (row := tx.one(query.where(webhooks.c.id == webhook_id))) is None:
        return None
    key = tx.key(row.records_key_id)
    url = content.unseal(key, webhooks.c.url, row.url, id=row.id).decode()
    return Endpoint(url, content.unseal(key, webhooks.c.secret, row.secret, id=row.id).decode(), row.may_be_internal)
