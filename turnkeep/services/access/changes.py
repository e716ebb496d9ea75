"""A tenant's access stamp. While it and a chat's version stay as they were, so does everyone's access to that chat."""

import secrets

from turnkeep.store.tables import access_stamps
from turnkeep.store.topics import access_topic
from turnkeep.store.transaction import Tx


def note_access_change(tx: Tx, tenant_id: str) -> None:
    """Call it with every change to a member, team, identity, token or setting that is there already, and to holds."""
    tx.put(access_stamps, [{"tenant_id": tenant_id, "stamp": secrets.token_hex(8)}], replace=("stamp",))
    tx.topics.add(access_topic(tenant_id))
