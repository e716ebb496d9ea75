import asyncio
import json
import sys
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta

import pytest
from temporalio.api.workflowservice.v1 import SetWorkerDeploymentCurrentVersionRequest
from temporalio.common import WorkerDeploymentVersion
from temporalio.service import RPCError
from temporalio.worker import WorkerDeploymentConfig

from tests.cluster.test_load import delayed
from tests.system import Clock, answer, environment, eventually, running, said, unique
from turnkeep import Invalid, NotFound
from turnkeep.core.commands import SendTurn
from turnkeep.local.temporal import temporal_server
from turnkeep.ops.doctor import examine
from turnkeep.services.chats import catalogs
from turnkeep.store.tables import chats
from turnkeep.worker import App


def app_of(label, *names, **options):
    async def agent(text):
        return label

    app = App(**options)
    for name in names:
        app.add(agent, name=name)
    return app


async def offered(session):
    return {entry.name for entry in await session.agents()}


@pytest.mark.slow
async def test_a_turn_runs_on_a_worker_that_has_its_agent(on_cluster, database):
    settings = on_cluster(database)
    async with running(settings, app_of("old", "support")) as system:
        kim = (await system.tenant()).as_person("kim")
        async with running(settings, app_of("new", "support", "sales")):
            async with running(settings, app_of("old", "support")):  # an old worker that restarts hides nothing
                assert await offered(kim) == {"support", "sales"}
            sends = [sender.start("sales", "Hi") for sender in (kim, kim.by_signal) for _ in range(4)]
            assert await asyncio.gather(*map(answer, sends)) == ["new"] * 8
            chat = await said(kim, agent="sales")

        assert await offered(kim) == {"support"}
        turn = await chat.send("Still there?")
        await delayed([turn], "agent")
        async with running(settings, app_of("newer", "sales")):
            assert (await turn.result()).answer == "newer"


async def test_an_agent_that_stays_away_is_given_up(on_cluster, monkeypatch):
    monkeypatch.setattr(catalogs, "ANNOUNCE_SECONDS", 0.1)
    clock = Clock()
    settings = on_cluster(clock=clock)
    async with running(settings, app_of("old", "sales")) as system:
        acme = await system.tenant()
    clock.advance(timedelta(hours=5))  # with no worker at all, which does not count
    async with running(settings, app_of("new", "support")) as system:
        kim = system.chats.tenant(acme.name).as_person("kim")
        turn = await kim.start("sales", "Hi")
        await delayed([turn], "agent")
        clock.advance(timedelta(minutes=61))
        assert (await turn.result()).error_code == "agent_missing"
        with pytest.raises(NotFound, match="Choose one of: support"):
            await kim.start("sales", "Hi")


@pytest.mark.parametrize("from_format_1", [False, True])
async def test_a_terminated_chat_stays_with_its_own_app(on_cluster, from_format_1):
    settings = on_cluster()
    async with (
        running(settings, app_of("A", "support")) as a,
        running(replace(settings, task_queue=unique("b")), app_of("B", "support")) as b,
    ):
        acme = await b.tenant()
        chat = await said(acme.as_person("kim"))
        if from_format_1:
            await a.chats.backend.store.write(lambda tx: tx.update(chats, {"task_queue": None}, id=chat.id))
        await b.workflow(chat.id).terminate()
        await a.chats.backend.dispatcher.revive(chat.id)  # as A's sweep does
        assert (await a.workflow(chat.id).describe()).task_queue == b.settings.task_queue
        await b.workflow(chat.id).terminate()
        assert await answer(a.chats.tenant(acme.name).as_person("kim").chat(chat.id).send("Again")) == "B"

        await a.chats.move_chat(chat.id)
        assert await answer(chat.send("And now?")) == "A"


async def test_doctor_notices_a_changed_task_queue_and_a_command_moves_its_chats(on_cluster, monkeypatch):
    old = on_cluster()
    new = replace(old, task_queue=unique("new"))
    for name, value in environment(new).items():
        monkeypatch.setenv(name, value)

    async def finding():
        return next(each for each in await examine() if each.part == "task queues")

    async with running(old, app_of("old", "support")) as system:
        acme = await system.tenant()
        idle, signalled = await said(acme.as_person("kim")), await said(acme.as_person("kim"))
        await acme.as_person("kim").list()
        await acme.erase(chat=(await said(acme.as_person("kim"))).id)
        with pytest.raises(NotFound):  # it leaves a reservation, which is no chat either
            await acme.as_person("kim").start("nobody", "Hello")
    async with running(new, app_of("new", "support")) as system:
        kim = system.chats.tenant(acme.name).as_person("kim")
        # As another service would send it: Temporal alone has this message.
        sent = SendTurn(id="late", chat=signalled.id, actor=kim.actor, text="Anyone?")
        await system.workflow(signalled.id).signal("turn", sent)
        found = await finding()
        assert found.status == "failed" and f"turnkeep queue move {old.task_queue}" in found.detail
        for mistake, refusal in ((new.task_queue, Invalid), ("misspelt", NotFound)):
            with pytest.raises(refusal):
                await system.chats.move_queue(mistake)

        arguments = "-m", "turnkeep", "queue", "move", old.task_queue, "--json"
        command = await asyncio.create_subprocess_exec(sys.executable, *arguments, stdout=asyncio.subprocess.PIPE)
        assert json.loads((await command.communicate())[0]) == {"chats": 2, "task_queue": new.task_queue}

        await system.chats.backend.dispatcher.wake(signalled.id)
        assert (await kim.chat(signalled.id).turn("late").result()).answer == "new"
        assert await answer(kim.chat(idle.id).send("Again")) == "new"
        assert len((await kim.list()).rows) == 2
        assert (await finding()).status == "ok"


async def test_with_worker_versioning_a_chat_moves_to_the_current_version(on_cluster):
    settings, deployment = on_cluster(), unique("turnkeep")

    def version(build):
        config = WorkerDeploymentConfig(WorkerDeploymentVersion(deployment, build), use_worker_versioning=True)
        return running(settings, app_of(build, "support", worker_options={"deployment_config": config}))

    async def make_current(build):
        request = SetWorkerDeploymentCurrentVersionRequest(
            namespace="default", deployment_name=deployment, build_id=build
        )
        with suppress(RPCError):  # until the server has seen its workers
            return await system.temporal.workflow_service.set_worker_deployment_current_version(request, retry=True)

    async with version("1") as system:
        await eventually(lambda: make_current("1"))
        chat = await said((await system.tenant()).as_person("kim"))
        async with version("2"):
            assert await answer(chat.send("Which?")) == "1"
            await eventually(lambda: make_current("2"))

            async def has_moved():
                return await answer(chat.send("Which?")) == "2"

            await eventually(has_moved)


async def test_search_attributes_come_on_where_the_server_shows_them_late(settings_on):
    as_in_production = ["--dynamic-config-value", "system.forceSearchAttributesCacheRefreshOnRead=false"]
    async with (
        temporal_server(tuned=False, extra_args=as_in_production) as server,
        running(settings_on("sqlite", temporal={"TEMPORAL_ADDRESS": server.address})) as system,
    ):
        chat = await said((await system.tenant()).as_person("kim"))

        async def is_labelled():
            await asyncio.sleep(0.5)
            await system.chats.backend.dispatcher.wake(chat.id)
            labels = (await system.workflow(chat.id).describe()).typed_search_attributes
            return any(pair.key.name == "TurnkeepAgent" for pair in labels)

        await eventually(is_labelled, 90)
