"""A tenant's webhooks, for its admins."""

from turnkeep.core.notices import NewWebhook, Webhook
from turnkeep.http.api.inputs import Body, Me
from turnkeep.http.api.routes import Routes

routes = Routes("webhooks")


class WebhookAddress(Body):
    url: str
    """A public https URL."""


@routes("POST", "/webhooks", 201)
async def add_webhook(me: Me, body: WebhookAddress) -> NewWebhook:
    """Have an address told when a turn ends, comes to wait or is refused. The secret is not shown again."""
    return await me.admin.add_webhook(body.url)


@routes("GET", "/webhooks")
async def list_webhooks(me: Me) -> list[Webhook]:
    """The tenant's webhooks, without their secrets."""
    return await me.admin.webhooks()


@routes("DELETE", "/webhooks/{webhook_id}")
async def remove_webhook(me: Me, webhook_id: str) -> None:
    """Calls that were still being tried end too."""
    await me.admin.remove_webhook(webhook_id)
