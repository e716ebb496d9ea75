"""A second implementation, written from docs/formats.md alone, opens what turnkeep sealed."""

import base64
import hashlib
import hmac
import json
import os
import re
import sqlite3
import uuid
from contextlib import closing, suppress
from pathlib import Path

import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue

from tests.formats.recorded import load, restore
from tests.system import said
from turnkeep.store.schema import migrate

PAGE = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
COLUMNS = re.findall(r"^\| `(\w+)\.(\w+)` \| `?([\w ]+?)`? \| `(\S+)` \| (\w+)", PAGE, re.MULTILINE)


class Keys:
    def __init__(self, root_key, wrapped):
        root = base64.urlsafe_b64decode(root_key.removeprefix("tk1_") + "=")
        self._root_id = str(uuid.UUID(bytes=hashlib.sha256(b"turnkeep root key" + root).digest()[:16]))
        self._root, self._wrapped = root, wrapped

    def material(self, key_id):
        return self._root if key_id == self._root_id else self.open(self._wrapped[key_id], f"key/{key_id}")

    def open(self, sealed, context, key_id=None):
        named = str(uuid.UUID(bytes=sealed[1:17]))
        assert (sealed[0], named) == (1, key_id or named)
        return AESGCM(self.material(named)).decrypt(sealed[17:29], sealed[29:], sealed[:17] + context.encode())

    def seal(self, plain, context, key_id):
        header, nonce = b"\x01" + uuid.UUID(key_id).bytes, os.urandom(12)
        return header + nonce + AESGCM(self.material(key_id)).encrypt(nonce, plain, header + context.encode())

    def digest(self, value, key_id):
        return hmac.digest(hmac.digest(self.material(key_id), b"turnkeep digest", "sha256"), value, "sha256")


def open_payload(keys, stored, workflow_id, encoding, data):
    named = re.fullmatch("turnkeep-(?:chat|list)-(.*)", workflow_id)
    key_id, binding = (named[1], workflow_id) if named else (str(uuid.UUID(int=0)), "turnkeep-system")
    if encoding == "binary/turnkeep":
        return keys.open(data, binding, key_id)
    row_id = keys.open(data, f"{binding}/reference", key_id).decode()
    plain = keys.open(bytes.fromhex(stored[row_id]), f"payload/{row_id}", key_id)
    assert keys.digest(plain, key_id).hex() == row_id
    return plain


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "turnkeep.db"
    migrate(restore(f"sqlite:///{path}"))
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        yield lambda query: [dict(row) for row in connection.execute(query)]


def test_the_vectors_open_and_the_spoilt_ones_do_not():
    given = load("vectors.json")
    keys = Keys(given["root_key"], {key_id: bytes.fromhex(wrapped) for key_id, wrapped in given["keys"].items()})
    for vector in given["vectors"]:
        plain, data = None, bytes.fromhex(vector["data"])
        with suppress(InvalidTag):
            plain = open_payload(keys, given["payloads"], vector["workflow_id"], vector["encoding"], data).decode()
        assert plain == vector["plain"]
    opened = [vector for vector in given["vectors"] if vector["plain"]]
    assert {vector["encoding"] for vector in opened} == {"binary/turnkeep", "binary/turnkeep-reference"}
    assert {vector["workflow_id"].split("-")[1] for vector in opened} == {"chat", "list", "erasure"}


def test_each_column_opens_as_the_page_says(rows):
    keys = Keys(load("vectors.json")["root_key"], {row["id"]: row["wrapped"] for row in rows("SELECT * FROM keys")})
    found = {}
    for table, column, key, context, holds in COLUMNS:
        for row in rows(f"SELECT * FROM {table} WHERE {column} IS NOT NULL"):
            plain = keys.open(row[column], context.format(**row), row.get(key))
            read = {"text": bytes.decode, "JSON": json.loads, "MessagePack": bytes}[holds]
            found.setdefault(f"{table}.{column}", []).append(read(plain))
    not_in_format_1 = {
        "turns.carried",
        "turns.error",
        "turns.files",
        "turns.carried_parts",
        "turns.memory",
        "turns.stream",
        "turns.stream_tools",
        "turns.message_context",
        "chunks.tool",
        "files.details",
        "uploads.details",
        "pieces.sealed",
        "ratings.comment",
        "search_filters.terms",
    }  # the first takes 32 KiB
    assert {f"{table}.{column}" for table, column, *_ in COLUMNS} - found.keys() <= not_in_format_1
    assert "Grüße, 世界 👋\nand a NUL: \0." in found["turns.message"]
    assert (found["audit.reason"], found["holds.subject"]) == (["Ticket 12"], ["customer-7"])
    [subject] = rows("SELECT tag, t.records_key_id FROM subjects JOIN tenants t ON t.id = tenant_id")
    assert subject["tag"] == keys.digest(b"customer-7", subject["records_key_id"])


def test_the_page_names_every_binary_column(rows):
    binary = rows(
        "SELECT t.name AS t, c.name AS c FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.type = 'BLOB'"
    )
    assert [column for column in binary if "`{t}.{c}`".format(**column) not in PAGE] == [{"t": "keys", "c": "wrapped"}]


async def test_a_command_that_it_seals_is_applied(sqlite_system):
    tenant = await sqlite_system.tenant()
    chat = await said(tenant.as_person("kim"))
    with closing(sqlite3.connect(sqlite_system.settings.database_url.removeprefix("sqlite:///"))) as connection:
        keys = Keys(sqlite_system.settings.root_key, dict(connection.execute("SELECT id, wrapped FROM keys")))
    actor = {"tenant": tenant.name, "kind": "person", "name": "kim"}
    command = {"kind": "rename", "id": "1", "chat": chat.id, "actor": actor, "title": "Sealed elsewhere"}
    workflow_id = f"turnkeep-chat-{chat.id}"
    sealed = keys.seal(json.dumps(command).encode(), workflow_id, chat.id)
    plain_client = Client(sqlite_system.temporal.service_client)
    payload = Payload(metadata={"encoding": b"binary/turnkeep"}, data=sealed)
    await plain_client.get_workflow_handle(workflow_id).signal("rename", RawValue(payload))
    assert (await chat.outcome("1")).status == "applied"
    assert (await chat.read()).title == "Sealed elsewhere"
