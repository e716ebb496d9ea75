from tests.system import eventually, running, said
from turnkeep.core import wire
from turnkeep.local.temporal import temporal_server


async def finds(system, query, *chats):
    async def is_exact():
        runs = system.temporal.list_workflows(f"{query} AND ExecutionStatus = 'Running'")
        return {run.id async for run in runs} == {wire.chat_workflow(chat.id) for chat in chats}

    return await eventually(is_exact)


async def test_an_operator_with_no_key_finds_chats_by_tenant_agent_and_state(sqlite_system):
    system, acme = sqlite_system, await sqlite_system.tenant()
    kim, ours = acme.as_person("kim"), f"TurnkeepTenant = '{acme.name}'"
    fine, waiting, failed = await said(kim, agent="sales"), await said(kim, "refund"), await said(kim, "fail now")
    await said((await system.tenant()).as_person("kim"), "fail too")

    assert await finds(system, ours, fine, waiting, failed)
    assert await finds(system, f"{ours} AND TurnkeepAgent = 'sales'", fine)
    assert await finds(system, f"{ours} AND TurnkeepState = 'waiting'", waiting)
    assert await finds(system, f"{ours} AND TurnkeepState = 'failed'", failed)
    async for run in system.temporal.list_workflows(ours):
        assert "kim" not in [pair.value for pair in run.typed_search_attributes]

    olga = acme.as_person("olga")
    await olga.approve((await olga.requests()).rows[0].id)
    await failed.send("Try again")
    assert await finds(system, f"{ours} AND TurnkeepState = 'ok'", fine, waiting, failed)


async def test_a_worker_runs_where_it_cannot_register_search_attributes(settings_on, caplog):
    all_slots_taken = [f"--search-attribute=Other{number}=Keyword" for number in range(10)]
    async with (
        temporal_server(extra_args=all_slots_taken) as server,
        running(settings_on("sqlite", temporal={"TEMPORAL_ADDRESS": server.address})) as system,
    ):
        chat = await said((await system.tenant()).as_person("kim"))
        assert (await (await chat.send("Again")).result()).answer == "Echo: Again"
    assert "Chats cannot be searched" in caplog.text
