"""Finds what changed though its wake-up was lost, as behind a pooler, in one read for all of a process's watches."""

import json
from collections import defaultdict
from collections.abc import Collection

from sqlalchemy import Executable, TableValuedAlias, Text, bindparam, cast, func, select
from sqlalchemy.dialects.postgresql import JSON

from turnkeep.store.tables import access_stamps, chats, chunks
from turnkeep.store.topics import ACCESS, STATE, TEXT, access_topic, split, state_topic, text_topic
from turnkeep.store.transaction import Tx, runs_on_loop

ACCESS_STAMP = select(access_stamps.c.stamp).where(access_stamps.c.tenant_id == chats.c.tenant_id).scalar_subquery()
"""For a statement on `chats`."""
_LAST_POSITION = (
    select(func.max(chunks.c.position))
    .where(chunks.c.chat_id == chats.c.id, chunks.c.number == chats.c.current)
    .scalar_subquery()
)


def entries(dialect: str) -> TableValuedAlias:
    """The parameter `entries`, a JSON object, as a table. A statement then has one form for any number of them."""
    given = bindparam("entries", type_=Text())
    each = func.json_each(given) if dialect == "sqlite" else func.json_each_text(cast(given, JSON))
    return each.table_valued("key", "value")


def _of_chats(dialect: str) -> Executable:
    columns = chats.c.id, chats.c.version, ACCESS_STAMP.label("access"), _LAST_POSITION.label("position")
    return select(*columns).where(chats.c.id.in_(select(entries(dialect).c.key)))


def _of_tenants(dialect: str) -> Executable:
    return select(access_stamps).where(access_stamps.c.tenant_id.in_(select(entries(dialect).c.key)))


_STATEMENTS = {dialect: (_of_chats(dialect), _of_tenants(dialect)) for dialect in ("sqlite", "postgresql")}


@runs_on_loop
def marks(tx: Tx, topics: Collection[str]) -> dict[str, object]:
    """For each of the topics that has one: a value that changes whenever its watchers should look again."""
    (of_chats, of_tenants), named = _STATEMENTS[tx.dialect], defaultdict[str, dict[str, None]](dict)
    for kind, name in map(split, topics):
        named[kind][name] = None
    found: dict[str, object] = {f"{kind}:{name}": None for kind in (STATE, TEXT, ACCESS) for name in named[kind]}
    if chat_ids := named[STATE] | named[TEXT]:
        for chat_id, version, access, position in tx.all(of_chats, entries=json.dumps(chat_ids)):
            found[state_topic(chat_id)], found[text_topic(chat_id)] = (version, access), position
    if named[ACCESS]:
        for tenant_id, stamp in tx.all(of_tenants, entries=json.dumps(named[ACCESS])):
            found[access_topic(tenant_id)] = stamp
    return found
