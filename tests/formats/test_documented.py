"""A second implementation, written from docs/formats.md alone, opens what turnkeep sealed."""

import base64
import hashlib
import hmac
import json
import os
import re
import sqlite3
import struct
import uuid
import zlib
from contextlib import closing, suppress
from pathlib import Path

import msgspec
import pytest
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from temporalio.api.common.v1 import Payload
from temporalio.client import Client
from temporalio.common import RawValue

from tests.formats.recorded import FORMAT_2, FORMATS, ROOT_KEY, TEXT
from tests.system import said
from turnkeep.store.schema import migrate

PAGE = (Path(__file__).parents[2] / "docs/formats.md").read_text(encoding="utf-8")
COLUMNS = re.findall(r"^\| `(\w+)\.(\w+)` \| `?([\w ]+?)`? \| `(\S+)` \| (\w+)", PAGE, re.MULTILINE)

only_format_2 = pytest.mark.parametrize("stored", [FORMAT_2], ids=str, indirect=True)


class Keys:
    def __init__(self, root_key, wrapped):
        root = base64.urlsafe_b64decode(root_key.removeprefix("tk1_") + "=")
        self._root_id = str(uuid.UUID(bytes=hashlib.sha256(b"turnkeep root key" + root).digest()[:16]))
        self._root, self._wrapped, self.of_blobs = root, wrapped, {}

    def material(self, key_id):
        if key_id in self.of_blobs:
            return self.of_blobs[key_id]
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


def open_payload(keys, given, workflow_id, encoding, data):
    named = re.fullmatch("turnkeep-(?:chat|list)-(.*)", workflow_id)
    key_id, binding = (named[1], workflow_id) if named else (str(uuid.UUID(int=0)), "turnkeep-system")
    if encoding == "binary/turnkeep":
        return keys.open(data, binding, key_id)
    row_id = keys.open(data, f"{binding}/reference", key_id).decode()
    plain = keys.open(bytes.fromhex(given["payloads"][row_id]), f"payload/{row_id}", key_id)
    assert (keys.digest(plain, key_id).hex() == row_id) != (key_id in given.get("sent_with_context", ()))
    return plain


def unfolded(turn):
    events, tools = [], turn.get("stream_tools", {})
    whole, held = {"text": turn.get("answer"), "reasoning": turn.get("reasoning")}, {"text": 0, "reasoning": 0}
    for offset, entry in enumerate(turn["stream"], 1):
        if isinstance(entry, int):
            kind = "text" if entry > 0 else "reasoning"
            entry = {"type": kind, "text": whole[kind][held[kind] :][: abs(entry)]}
        event = {"type": "text", "text": entry} if isinstance(entry, str) else dict(entry)
        if str(offset) in tools:
            event["arguments" if event["type"] == "tool_call" else "result"] = tools[str(offset)]
        held["reasoning" if "reasoning" in event["type"] else "text"] += len(event.get("text", "")) - event.get(
            "drop", 0
        )
        events.append(event | {"offset": offset})
    return events


def may_have(terms, term):
    hashed, blocks = zlib.crc32(term.encode()), struct.unpack(f"<{len(terms) // 8}Q", terms)
    bits = hashlib.sha256((hashed >> 20).to_bytes(2, "big")).digest()[:5]
    return all(blocks[hashed % len(blocks)] >> bit % 64 & 1 for bit in bits)


@pytest.fixture(scope="module", params=FORMATS, ids=str)
def stored(request):
    return request.param


@pytest.fixture(scope="module")
def rows(stored, tmp_path_factory):
    path = tmp_path_factory.mktemp("format") / "turnkeep.db"
    migrate(stored.restore(f"sqlite:///{path}"))
    with closing(sqlite3.connect(path)) as connection:
        connection.row_factory = sqlite3.Row
        yield lambda query: [dict(row) for row in connection.execute(query)]


@pytest.fixture(scope="module")
def keys(rows):
    return Keys(ROOT_KEY, {row["id"]: row["wrapped"] for row in rows("SELECT * FROM keys")})


@pytest.fixture(scope="module")
def opened(rows, keys):
    """By table: its rows, with their sealed columns opened and without their NULLs. Erased chats' are left out."""
    read = {"text": bytes.decode, "JSON": json.loads, "MessagePack": msgspec.msgpack.decode, "bytes": bytes}
    found = {table: rows(f"SELECT * FROM {table}") for table, *_ in COLUMNS}
    destroyed = {row["id"] for row in rows("SELECT id FROM keys WHERE wrapped IS NULL")}
    for table, column, key, context, holds in COLUMNS:
        found[table] = [row for row in found[table] if row.get(key) not in destroyed]
        for row in found[table]:
            if (sealed := row.pop(column)) is not None:
                row[column] = read[holds](keys.open(sealed, context.format(**row), row.get(key)))
                if table in ("files", "uploads"):
                    keys.of_blobs[row["blob_id"]] = base64.b64decode(row[column]["blob"]["key"])
    return found


def values(opened, table, column):
    return [row[column] for row in opened[table] if column in row]


def test_the_vectors_open_and_the_spoilt_ones_do_not(stored):
    given = stored.load("vectors.json")
    keys = Keys(given["root_key"], {key_id: bytes.fromhex(wrapped) for key_id, wrapped in given["keys"].items()})
    for vector in given["vectors"]:
        plain, data = None, bytes.fromhex(vector["data"])
        with suppress(InvalidTag):
            plain = open_payload(keys, given, vector["workflow_id"], vector["encoding"], data).decode()
        assert plain == vector["plain"]
    opened = [vector for vector in given["vectors"] if vector["plain"]]
    assert {vector["encoding"] for vector in opened} == {"binary/turnkeep", "binary/turnkeep-reference"}
    since_format_2 = {"dispatch", "watch", "ledger"} if stored.number > 1 else set()
    assert {vector["workflow_id"].split("-")[1] for vector in opened} == {"chat", "list", "erasure", *since_format_2}


def test_each_column_opens_as_the_page_says(rows, keys, opened):
    assert TEXT in values(opened, "turns", "message")
    assert (values(opened, "audit", "reason"), values(opened, "holds", "subject")) == (["Ticket 12"], ["customer-7"])
    tags = rows("SELECT tag, t.records_key_id FROM subjects JOIN tenants t ON t.id = tenant_id")
    assert keys.digest(b"customer-7", tags[0]["records_key_id"]) in [row["tag"] for row in tags]


@only_format_2
def test_streams_files_and_search_filters_read_as_the_page_says(stored, opened):
    facts, compared = stored.load("facts.json"), set()
    turns = {(turn["chat_id"], turn["number"]): turn for turn in opened["turns"]}
    for name, chat in facts["seen"].items():
        for seen in chat["versions"]:
            if "stream" in (turn := turns[facts["chats"][name], seen["number"]]):
                assert unfolded(turn) == seen["events"][:-1]
                compared |= {event["type"] for event in seen["events"]}
    assert compared >= {"text", "reasoning", "rewind", "tool_call", "tool_result", "waiting"}
    assert {b"Oolong", b"Not sent"} <= set(values(opened, "pieces", "sealed"))
    [terms] = [row["terms"] for row in opened["search_filters"] if row["chat_id"] == facts["chats"]["everyday"]]
    assert all(may_have(terms, term) for term in ("gru", "grus", "grusse", "世", "世界"))
    assert not all(may_have(terms, term) for term in ("coffee", "cocoa"))


@only_format_2
def test_the_page_gives_every_sealed_column_and_names_every_other_binary_one(rows):
    binary = rows(
        "SELECT t.name || '.' || c.name AS name FROM sqlite_master t, pragma_table_info(t.name) c WHERE c.type = 'BLOB'"
    )
    others = {row["name"] for row in binary} - {f"{table}.{column}" for table, column, *_ in COLUMNS}
    assert others == {"keys.wrapped", "subjects.tag", "commands.fingerprint", "tokens.hash"}
    assert all(f"| `{name}` |" in PAGE for name in others - {"keys.wrapped"})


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
