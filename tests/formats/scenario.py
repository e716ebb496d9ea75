"""What is done before a format is recorded. It leaves something in every table and in every sealed column."""

from datetime import timedelta
from unittest import mock

from starlette.applications import Starlette
from starlette.responses import Response
from starlette.routing import Route
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.fake_provider import Reply
from tests.formats.recorded import SDKS, TEXT
from tests.formats.seen import seen_in
from tests.outward import users
from tests.system import answer, eventually, said
from turnkeep import File
from turnkeep.codecs import payloads
from turnkeep.core import stored_parts, wire
from turnkeep.http.server import serving
from turnkeep.store import tables
from turnkeep.workflows.chat_list import RUN_SIGNALS


async def approved(acme, turn):
    await turn.settled()
    [request] = (await acme.as_person("olga").requests(chat=turn.chat_id)).rows
    await acme.as_person("olga").approve(request.id)
    await turn.result()


async def everyday_chat(system, acme):
    kim = acme.as_person("kim")
    chat = await said(kim, TEXT, SDKS[0], data_subject="customer-7", turn_id="first")
    await answer(kim.by_signal.chat(chat.id).send("pin: I like tea"))
    await answer(chat.send("fail"))
    await answer(chat.retry())
    await (await acme.as_person("lee").by_signal.chat(chat.id).rename("Refused")).outcome()
    await system.workflow(chat.id).signal("turn")  # with no command at all
    with mock.patch.object(payloads, "INLINE_BYTES", 600):  # a reference, with no need for 64 KiB
        await answer(chat.send("long " * 140))
    with mock.patch.object(stored_parts, "PART_BYTES", 1):  # and a turn that is also stored as it is carried
        await approved(acme, await chat.send("refund"))
    await chat.turn("first").rate("up", comment="Spot on")
    await chat.rename("Tea")
    await chat.share(person="lee")
    await chat.share(team="desk")
    await chat.create_link()
    await acme.as_person("ada").chat(chat.id).read(reason="Ticket 12")
    await acme.hold(subject="customer-7")
    return chat


async def chat_with_versions(kim):
    """Also with files, state, a stopped turn and a deleted one."""
    chat = await said(kim, "Keep this", "notes", files=[File(b"Oolong", "text/plain", "tea.txt")])
    for message in ("note", "draw"):
        await answer(chat.send(message))
    await (original := await chat.send("Original")).result()
    await answer(chat.regenerate(original.id))
    await answer(chat.edit(original.id, "Reworded"))
    await chat.switch(original.id)
    await anext((stopped := await chat.send("hang")).stream())
    await stopped.stop()
    await (deleted := await chat.send("Unsay this")).result()
    await deleted.delete()
    return chat


async def rewound_chat(kim, provider):
    """Its provider drops the first reply halfway."""
    replies, provider.replies = provider.replies, [Reply("A false start", ending="drop"), "The answer"]
    provider.requests.clear()
    chat = await said(kim, "Hello", SDKS[0])
    provider.replies = replies
    return chat


async def continued_chat(system):
    """A short retention period makes its run continue as new."""
    tenant = await system.tenant(retention=timedelta(seconds=5))
    await tenant.hold(tenant=True)
    chat = await said(tenant.as_person("kim"), "Hello", SDKS[0])

    async def has_continued():
        return len(await system.runs(wire.chat_workflow(chat.id))) > 1

    await eventually(has_continued)
    await answer(chat.send("Again"))
    return chat


async def only_run_of(system, workflow_type):
    async def closed():
        query = f"WorkflowType = '{workflow_type}' AND ExecutionStatus = 'Completed'"
        return [run.id async for run in system.temporal.list_workflows(query)]

    return (await eventually(closed))[0]


async def outward(system, users_client):
    """In a tenant of its own, which no test continues: its webhook's port may be anyone's by then."""
    tenant, runner = await system.tenant(), UnsandboxedWorkflowRunner()
    receiver = Starlette(routes=[Route("/hook", Response(status_code=204), methods=["POST"])])
    async with (
        serving(receiver) as url,
        Worker(users_client, task_queue="shipping", workflows=[users.Ship], workflow_runner=runner),
    ):
        webhook = await tenant.add_webhook(f"{url}/hook")
        turn = await tenant.as_person("kim").start("shipping", "held")
        await turn.settled()
        [request] = (await tenant.as_person("kim").requests(chat=turn.chat_id)).rows
        await users_client.get_workflow_handle(request.name).signal("go")
        await turn.result()
        workflows = {"conversation-shipping": wire.chat_workflow(turn.chat_id)}
        workflows["workflow-watch"] = await only_run_of(system, wire.WORKFLOW_WATCH)
        workflows["dispatch"] = await only_run_of(system, wire.DISPATCH)
        await eventually(lambda: system.chats.backend.store.read(lambda tx: not tx.all(tables.dispatches.select())))
    return {"tenant": tenant.name, "url": webhook.url}, workflows


async def people(system):
    acme = await system.tenant(turns_per_minute=1000, daily_spending=1000, deleters="everyone")
    await acme.put_person("lee", content=True, teams=["desk"])
    await acme.map_identity("slack", "U1", person="lee")
    await acme.put_person("max")
    await acme.remove_person("max")
    await acme.create_token(person="kim")
    return acme


async def with_a_worker(system, provider, users_client):
    """Returns what tests need to know of the database, and the workflows by the names of their files."""
    acme = await people(system)
    kim, temporal, ann = acme.as_person("kim"), system.temporal, await acme.sign_in("ann")
    chat, continued = await everyday_chat(system, acme), await continued_chat(system)
    chats = {"everyday": chat, "versions": await chat_with_versions(kim), "rewound": await rewound_chat(kim, provider)}
    chats |= {kind: await said(kim, "refund", kind, context={"locale": "de"}) for kind in SDKS}
    await chats[SDKS[0]].send("Queued", if_busy="queue", turn_id="queued")
    chats["summarized"] = await said(kim, "one " * 150, "brief")
    for message in ("two " * 150, "three"):
        await answer(chats["summarized"].send(message))
    chats["fork"] = kim.chat((await (await chats["versions"].fork("Forked")).result()).chat_id)
    from_elsewhere = [{"role": "user", "content": "Elsewhere"}, {"role": "assistant", "content": "Imported"}]
    chats["imported"] = await kim.import_chat(SDKS[0], from_elsewhere)
    facts = {"tenant": acme.name, "chats": {name: each.id for name, each in chats.items()}}
    facts["guest"] = (await said(ann, "refund", "shop")).id
    facts["notifying"] = (await said(kim, "refund", SDKS[0], notify="order-7")).id
    facts["upload"] = (await kim.upload(File(b"Not sent", "text/plain"))).id
    for number in range(RUN_SIGNALS + 1):
        await chat.mark("unpin" if number % 2 else "pin")
        await kim.list()
    facts["erased"] = (await said(kim, "Forget me", SDKS[0], data_subject="customer-8")).id
    receipt = await acme.erasure((await acme.erase(subject="customer-8")).id, wait=True)
    facts["webhook"], workflows = await outward(system, users_client)
    erasure, sweep = wire.ERASURE_PREFIX + receipt.id, wire.SWEEP_PREFIX + "recorded"
    await temporal.get_workflow_handle(erasure).result()
    await temporal.execute_workflow(wire.SWEEP, id=sweep, task_queue=system.settings.task_queue)
    owner = tables.chats.select().with_only_columns(tables.chats.c.owner_id).where(tables.chats.c.id == chat.id)
    workflows |= {
        "conversation": wire.chat_workflow(chat.id),
        "conversation-continued": wire.chat_workflow(continued.id),
        "conversation-versions": wire.chat_workflow(chats["versions"].id),
        "conversation-waiting": wire.chat_workflow(chats[SDKS[0]].id),
        "chat-list": wire.list_workflow(await system.chats.backend.store.read(lambda tx: tx.scalar(owner))),
        "erasure": erasure,
        "sweep": sweep,
        "ledger": await system.chats.backend.ledger.workflow_id(0),
    }
    facts["listed"] = [row.id for row in (await kim.list()).rows if row.id != facts["notifying"]]
    facts["seen"] = {name: await seen_in(each) for name, each in chats.items()}
    return facts, workflows


async def with_no_worker(chats, facts):
    """These leave a signal in the inbox, and a notice in the outbox."""
    acme = chats.tenant(facts["tenant"])
    await acme.as_person("kim").by_signal.chat(facts["chats"]["everyday"]).rename("Sent before the end")
    await acme.erase(chat=facts["notifying"])
