"""Chats and people in bulk, written straight to the store's tables with real keys and sealed text.

The rows are left in the outbox, so they reach their list workflows as any others do.
"""

import uuid
from dataclasses import dataclass

from msgspec.structs import asdict
from sqlalchemy import LargeBinary, cast, insert, literal, select

from turnkeep.codecs.envelope import Key, new_material
from turnkeep.core.records import ChatRow, MemberRow, SubjectRow, TurnRow
from turnkeep.services.access import members
from turnkeep.services.access.context import load_access
from turnkeep.store import tables
from turnkeep.store.content import seal

_BATCH = 1000


@dataclass(frozen=True, order=True)
class Seeded:
    activity_at: int
    id: str
    title: str


async def seed_chats(chats, tenant, owner, count, *, team=None, agent="support", at_a_time=1, apart=1000):
    """Give a person chats of one turn each, `at_a_time` of them to a timestamp and those `apart` microseconds.

    Returns them in a list's order.
    """
    store, seeded = chats.backend.store, []
    now = await store.read(lambda tx: tx.now)
    for start in range(0, count, _BATCH):
        numbers = range(start, min(count, start + _BATCH))
        batch = [Seeded(now - apart * (n // at_a_time), str(uuid.uuid4()), f"Chat {n} of {owner}") for n in numbers]
        await store.write(_write_chats, tenant.actor, owner, team, agent, batch)
        seeded += batch
    return sorted(seeded, reverse=True)


async def seed_team(chats, tenant, team, count):
    """A team of new members who hold the content permission. Returns their names."""
    names = [f"{team}-{number}" for number in range(count)]
    await tenant.put_team(team)
    for start in range(0, count, _BATCH):
        await chats.backend.store.write(_write_people, tenant.actor, team, names[start : start + _BATCH])
    return names


async def seed_guests(chats, tenant, count):
    """Guests who each have one chat, as its data subject. Their list rows count as published.

    Past the first thousand they are copies under other IDs, which fill the tables and indexes but do not open.
    """
    store, names = chats.backend.store, [f"guest-{number}" for number in range(min(count, _BATCH))]
    written = await store.write(_write_guests, tenant.actor, names)
    for copy in range(1, count // _BATCH):
        await store.write(_copy_guests, tenant.actor, written, f"{copy * 41 % 256:02x}")


def _copy_guests(tx, actor, written, prefix):
    tenant_id = load_access(tx, actor).tenant.id
    renamed = {"id", "name", "chat_id", "list_id", "holder_id", "owner", "owner_id", "subject_id", "key_id"}
    for table, ids in written.items():
        columns = {each.name: literal(prefix) + each if each.name in renamed else each for each in table.c}
        own = [table.c.tenant_id == tenant_id] if "tenant_id" in columns else []
        if "tag" in columns:
            columns["tag"] = cast(columns["id"], LargeBinary)
        tx.run(
            insert(table).from_select(list(columns), select(*columns.values()).where(_id_column(table).in_(ids), *own))
        )


def _write_guests(tx, actor, names):
    tenant = load_access(tx, actor).tenant
    guests = [MemberRow(str(uuid.uuid4()), tenant.id, "person", name, "guest", True) for name in names]
    tag = tx.key(tenant.records_key_id).digest
    about = [
        SubjectRow(each.id, tenant.id, tag(each.name.encode()), *(str(uuid.uuid4()) for _ in "ab")) for each in guests
    ]
    seeded = [Seeded(tx.now, str(uuid.uuid4()), "Hello") for _ in guests]
    _write_keys(tx, tenant, "list", [each.id for each in guests])
    _write_keys(tx, tenant, "subject", [each.key_id for each in about])
    _write_keys(tx, tenant, "records", [each.records_key_id for each in about])
    keys, pairs = _write_keys(tx, tenant, "chat", [each.id for each in seeded]), list(zip(guests, seeded, strict=True))
    row = {"listed": True, "pinned": False, "archived": False, "removed": False, "read_count": 0, "pending": None}
    written = {tables.keys: [*keys, *(key for each in about for key in (each.id, each.key_id, each.records_key_id))]}
    for table, made in {
        tables.members: map(asdict, guests),
        tables.subjects: map(asdict, about),
        tables.chats: (asdict(_chat(keys[c.id], g, "shop", c)) | {"subject_id": g.id} for g, c in pairs),
        tables.turns: (asdict(_turn(keys[c.id], g, "shop", c)) for g, c in pairs),
        tables.turn_ids: ({"tenant_id": tenant.id, "id": f"{c.id}\t{g.id}", "chat_id": c.id} for g, c in pairs),
        tables.list_rows: (row | {"list_id": g.id, "chat_id": c.id} for g, c in pairs),
        tables.meters: ({"holder_id": g.id, "kind": "turns", "since": tx.now, "amount": 1} for g in guests),
    }.items():
        tx.put(table, rows := list(made))
        written[table] = [row[_id_column(table).name] for row in rows]
    return written


def _id_column(table):
    return table.c.id if "id" in table.primary_key.columns else table.primary_key.columns[0]


def _write_keys(tx, tenant, kind, ids):
    materials = {key_id: new_material() for key_id in ids}
    common = {"kind": kind, "tenant_id": tenant.id, "parent_id": tenant.key_id, "created_at": tx.now}
    rows = [
        common | {"id": key_id, "wrapped": tx.keyring.wrap(key_id, material, tenant.key_id, tx.key_record)}
        for key_id, material in materials.items()
    ]
    tx.put(tables.keys, rows)
    return {key_id: Key(key_id, material) for key_id, material in materials.items()}


def _write_people(tx, actor, team_name, names):
    tenant = load_access(tx, actor).tenant
    team = members.get(tx, tenant, "team", team_name)
    people = [MemberRow(str(uuid.uuid4()), tenant.id, "person", name, "member", True) for name in names]
    _write_keys(tx, tenant, "list", [person.id for person in people])
    tx.put(tables.members, [asdict(person) for person in people])
    tx.put(tables.memberships, [{"person_id": person.id, "team_id": team.id} for person in people])


def _write_chats(tx, actor, owner_name, team_name, agent, batch):
    tenant = load_access(tx, actor).tenant
    owner = members.get(tx, tenant, "person", owner_name)
    teams = [members.get(tx, tenant, "team", team_name).id] if team_name else []
    keys = _write_keys(tx, tenant, "chat", [each.id for each in batch])
    tx.put(tables.chats, [asdict(_chat(keys[each.id], owner, agent, each)) for each in batch])
    tx.put(tables.turns, [asdict(_turn(keys[each.id], owner, agent, each)) for each in batch])
    tx.put(tables.turn_ids, [{"tenant_id": tenant.id, "id": each.id, "chat_id": each.id} for each in batch])
    tx.put(
        tables.shares, [{"chat_id": c.id, "grantee_id": team, "created_at": tx.now} for c in batch for team in teams]
    )
    row = {"listed": True, "pinned": False, "archived": False, "removed": False, "read_count": 0, "pending": 2}
    tx.put(tables.list_rows, [row | {"list_id": owner.id, "chat_id": c.id} for c in batch])
    of_teams = [row | {"list_id": on, "chat_id": c.id, "activity_at": c.activity_at} for c in batch for on in teams]
    tx.put(tables.list_rows, [each | {"agent": agent.casefold()} for each in of_teams])


def _chat(key, owner, agent, seeded):
    at = seeded.activity_at
    times = {"created_at": at, "activity_at": at, "last_turn_at": at, "title_at": at, "preview_at": at}
    return ChatRow(
        id=seeded.id,
        tenant_id=owner.tenant_id,
        status="live",
        owner_id=owner.id,
        owner=owner.name,
        version=2,
        agent=agent,
        turns=1,
        head=1,
        depth=1,
        latest_turn=seeded.id,
        activity_count=2,
        title=key.seal_text(seeded.title, "title"),
        preview=key.seal_text("Noted", "preview"),
        **times,
    )


def _turn(key, owner, agent, seeded):
    return TurnRow(
        chat_id=seeded.id,
        number=1,
        parent=0,
        depth=1,
        id=seeded.id,
        tenant_id=owner.tenant_id,
        agent=agent,
        sender_id=owner.id,
        sender=owner.name,
        sender_is_person=True,
        opens=True,
        state="done",
        created_at=seeded.activity_at,
        ended_at=seeded.activity_at,
        message=seal(key, tables.turns.c.message, seeded.title, number=1),
        answer=seal(key, tables.turns.c.answer, "Noted", number=1),
    )
