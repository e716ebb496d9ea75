import asyncio
import json
import uuid
from pathlib import Path

import jsonschema
from google.protobuf import json_format
from temporalio.api.common.v1 import Payloads
from temporalio.api.workflowservice.v1 import SignalWithStartWorkflowExecutionRequest

from tests.ops.codec_client import token_of
from tests.system import eventually, said
from turnkeep.core import wire
from turnkeep.core.commands import KINDS, AddsTurn
from turnkeep.http.app import create_app
from turnkeep.http.codec_commands import schemas
from turnkeep.http.server import serving
from turnkeep.local.programs import find_program

DOCS = Path(__file__).parents[2] / "docs"


class TemporalCli:
    """All that a service without turnkeep's code has: the `temporal` program and a token."""

    def __init__(self, settings, codec_url, token):
        self.chat = str(uuid.uuid4())
        self._start = ["--type", "Conversation", "--task-queue", settings.task_queue]
        self._common = ["--workflow-id", f"turnkeep-chat-{self.chat}", "--output", "json"]
        self._common += ["--address", settings.temporal["TEMPORAL_ADDRESS"], "--disable-config-file"]
        self._common += ["--codec-endpoint", codec_url, "--codec-auth", f"Bearer {token}"]

    async def run(self, *arguments):
        program = await find_program("temporal", package="temporalio-cli")
        process = await asyncio.create_subprocess_exec(
            program, "workflow", *arguments, *self._common, stdout=-1, stderr=-2
        )
        return (await process.communicate())[0].decode()

    async def signal(self, kind, **fields):
        command = json.dumps({"kind": kind, "chat": self.chat, **fields})
        return await self.run("signal-with-start", *self._start, "--signal-name", kind, "--signal-input", command)

    async def update(self, kind, **fields):
        command = json.dumps({"kind": kind, "chat": self.chat, **fields})
        options = ["--id-conflict-policy", "UseExisting", "--update-name", kind, "--update-input", command]
        return json.loads(await self.run("execute-update-with-start", *self._start, *options))["updateResult"]

    async def outcome(self, command_id):
        async def ask():
            printed = await self.run("query", "--name", "outcome", "--input", json.dumps(command_id))
            return json.loads(printed)["queryResult"][0]

        return await eventually(ask)


async def test_the_temporal_cli_and_a_token_are_enough_to_hold_a_chat(sqlite_system):
    acme = await sqlite_system.tenant()
    async with serving(create_app(sqlite_system.chats)) as url:
        cli = TemporalCli(sqlite_system.settings, url, await token_of(acme, "kim"))
        await cli.signal("turn", id="t1", opens=True, agent="support", text="first words \ud83d")
        await cli.signal("turn", id="t2", text="second words")
        await cli.signal("share", id="s1", person="lee")
        assert await cli.update("rename", id="r1", title="A CLI's chat") == {"id": "r1", "status": "applied"}
        await cli.signal("share", id="s2", person="nobody")
        assert await cli.outcome("t2") == {"id": "t2", "status": "applied", "turn": "t2"}
        refusal = await cli.outcome("s2")
        assert (refusal["code"], "nobody" in refusal["message"]) == ("not_found", True)
        assert "unknown field `txt`" in await cli.signal("turn", id="t3", txt="A slip")

    chat = acme.as_person("lee").chat(cli.chat)
    await chat.turn("t2").result()
    page = await chat.read()
    assert (page.owner, page.title) == ("kim", "A CLI's chat")
    assert [turn.message for turn in page.turns] == ["first words \ufffd", "second words"]
    assert not any(
        b" words" in event.SerializeToString()
        for event in (await sqlite_system.workflow(cli.chat).fetch_history()).events
    )


async def test_a_chat_binding_learns_from_the_answer_where_its_thread_leads(codec, system, acme):
    await acme.put_service("bot", content=True, provider="slack")
    await acme.map_identity("slack", "U1", person="kim")
    token, outsider = (await acme.create_token(service="bot")).secret, {"outside_user": "U1", "outside_thread": "T1"}
    turn = {"kind": " Turn", "opens": True, "agent": "support", "text": "x" * 70_000, "actor": outsider}
    workflows = set()
    for turn_id in ("one", "two"):
        sealed = json_format.Parse((await codec.encode(token, turn | {"id": turn_id})).text, Payloads())
        workflows.add(workflow := sealed.payloads[0].metadata["workflowId"].decode())
        request = SignalWithStartWorkflowExecutionRequest(
            namespace="default",
            workflow_id=workflow,
            workflow_type={"name": wire.CONVERSATION},
            task_queue={"name": system.settings.task_queue},
            signal_name="turn",
            signal_input=sealed,
        )
        await system.temporal.workflow_service.signal_with_start_workflow_execution(request, retry=True)
    assert len(workflows) == 1
    await system.chats.backend.dispatcher.wake(chat_id := workflow.removeprefix(wire.CHAT_PREFIX))
    facts = await acme.as_person("kim").chat(chat_id).facts()
    assert (facts.owner, facts.turn_count) == ("kim", 2)

    elsewhere = (await codec.encode(token, turn | {"id": "three", "chat": str(uuid.uuid4())})).json()
    assert (elsewhere["code"], chat_id in elsewhere["detail"]) == ("already_exists", True)


async def test_what_cannot_be_sealed_as_it_was_meant_is_refused_with_its_cause(sqlite_codec, sqlite_system):
    acme, other = await sqlite_system.tenant(), await sqlite_system.tenant()
    chat, theirs = await said(acme.as_person("kim")), await said(other.as_person("kim"))
    token, turn = await token_of(acme, "lee"), {"kind": "turn", "id": "t", "chat": chat.id, "text": "Hi"}
    for value, code, cause in [
        (turn | {"actor": {"tenant": acme.name, "kind": "person", "name": "kim"}}, "forbidden", "Leave out `actor`"),
        (turn | {"actor": {"outside_user": "U1"}}, "forbidden", "Only a chat binding"),
        (turn | {"chat": chat.id.upper()}, "invalid", chat.id),
        (turn | {"chat": "chat-1", "opens": True, "agent": "support"}, "invalid", "UUID"),
        (turn | {"chat": theirs.id}, "not_found", "no such chat"),
        (turn | {"fork": {"chat": chat.id, "from": "t"}}, "invalid", "unknown field `from`"),
        (turn | {"kind": "say"}, "invalid", "turn, retry"),
        (turn | {"id": "two words"}, "invalid", "no spaces"),
        (turn | {"text": " "}, "invalid", "empty"),
        (turn | {"text": "x" * (2**20 + 1)}, "too_large", "1 MiB"),
        ({"kind": "turn", "id": "t", "text": "Hi"}, "invalid", "`chat`"),
        ("Words that would reach Temporal unsealed", "invalid", "JSON object"),
        (b"{'kind': 'turn'}", "invalid", "not JSON"),
        (b"[" * 100_000, "invalid", "not JSON"),
    ]:
        problem = (await sqlite_codec.encode(token, value)).json()
        assert (problem["code"], cause in problem["detail"]) == (code, True), problem
    assert (await sqlite_codec.encode("", turn)).status_code == 401


def loaded(schema):
    """The order within `anyOf` means nothing, and differs between versions of msgspec."""

    def in_order(part):
        return part | {"anyOf": sorted(part["anyOf"], key=str)} if "anyOf" in part else part

    return json.loads(schema, object_hook=in_order)


def test_the_documented_schemas_are_those_of_the_types():
    remedy = "Run: python -m turnkeep.http.codec_commands > docs/signals.schema.json"
    assert loaded((DOCS / "signals.schema.json").read_text()) == loaded(json.dumps(schemas())), remedy
    validator = jsonschema.Draft202012Validator(schemas())
    assert validator.is_valid({"kind": "turn", "id": "t", "opens": True, "agent": "support", "text": "Hi"})
    assert not validator.is_valid({"kind": "turn", "id": "t", "text": "Hi"})
    rows = {line.split("`")[1]: line for line in (DOCS / "signals.md").read_text().splitlines() if line[:3] == "| `"}
    shared = set(AddsTurn.__struct_fields__)
    for kind, command in KINDS.items():
        assert all(f"`{field}`" in rows[kind] for field in set(command.__struct_fields__) - shared), kind
    assert shared - rows.keys() == {"id", "chat", "actor"}
