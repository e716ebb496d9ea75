from datetime import timedelta

import pytest

from tests.services.privacy.looking import messages, not_found, stored, summarized
from tests.system import running, said, unique
from turnkeep import Chats, Forbidden, Invalid, NoContentPermission, OnHold, ReasonRequired
from turnkeep.services.chats import inbox
from turnkeep.services.privacy import subject_export


@pytest.mark.parametrize(
    ("database", "scope"), [("sqlite", "tenant"), ("postgres", "subject"), ("sqlite", "chat"), ("postgres", "fork")]
)
async def test_a_hold_refuses_every_erasure_that_touches_it(acme, kim, lee, scope):
    chat = await said(kim, data_subject="customer-7")
    await chat.share(person="lee")
    fork = await (await lee.chat(chat.id).fork("Fork")).result()
    held = {"tenant": {"tenant": True}, "subject": {"subject": "customer-7"}, "chat": {"chat": chat.id}}
    await acme.hold(**(target := held.get(scope, {"chat": fork.chat_id})))
    for erased in ({"subject": "customer-7"}, {"chat": chat.id}, {"owner": "kim"}):
        with pytest.raises(OnHold):
            await acme.erase(**erased)
    assert await messages(lee.chat(fork.chat_id)) == ["Hello", "Fork"]
    assert (await acme.erasures()).rows == []

    await acme.release(**target)
    await acme.erase(chat=chat.id)
    assert await messages(lee.chat(fork.chat_id)) == ["Fork"]


async def test_a_held_fork_refuses_erasure_also_after_its_source_has_expired(system, clock, acme, kim, lee):
    await acme.configure(retention=timedelta(days=30))
    chat = await said(kim)
    await chat.share(person="lee")
    fork = await (await lee.chat(chat.id).fork("Fork")).result()
    await acme.hold(chat=fork.chat_id)
    clock.advance(timedelta(days=31))
    await system.chats.sweep()
    await not_found(chat.read())
    for erased in ({"owner": "kim"}, {"chat": chat.id}):
        with pytest.raises(OnHold):
            await acme.erase(**erased)

    await acme.release(chat=fork.chat_id)
    await system.chats.sweep()
    assert await stored(system, chat.id) == await stored(system, fork.chat_id) == set()


async def test_holds_are_listed_and_audited_and_a_subjects_name_stays_content(system, acme, kim):
    chat, admin = await said(kim), acme.as_person("ada").admin
    await admin.hold(subject="Quill", reason="Case Wren")  # ahead of their first chat
    await admin.hold(subject="Quill")
    await admin.hold(chat=chat.id)
    await admin.hold(tenant=True)
    first = await admin.holds(limit=2)
    listed = [(hold.scope, hold.target) for hold in first.rows + (await admin.holds(cursor=first.cursor)).rows]
    assert listed == [("subject", "Quill"), ("chat", chat.id), ("tenant", acme.name)]
    await admin.release(tenant=True)
    with pytest.raises(OnHold):
        await admin.erase(subject="Quill")

    placed = (await admin.audit(event="hold.placed")).rows
    assert [(each.actor, each.reason) for each in placed] == [("ada", None), ("ada", None), ("ada", "Case Wren")]
    assert len((await admin.audit(event="hold.released")).rows) == 1
    raw = await system.raw_database()
    assert b"Quill" not in raw and b"Case Wren" not in raw
    await acme.put_person("ada", role="admin", content=False)
    assert (await admin.holds()).rows[0].target is None

    await not_found(admin.release(tenant=True), admin.hold(chat="nothing"), admin.release(subject="nobody"))
    with pytest.raises(Invalid):
        await admin.hold()
    with pytest.raises(Forbidden):
        await acme.as_person("olga").admin.release(chat=chat.id)


async def test_an_export_has_all_that_is_held_about_a_subject_and_nothing_else(system, acme, kim, lee, monkeypatch):
    monkeypatch.setattr(subject_export, "_PAGE_ROWS", 2)
    about, gate = {"data_subject": "customer-7"}, unique("gate")
    chat = await summarized(kim, "Quill", **about)
    await said(lee, "refund 42", **about)
    await said(kim, "Wren", data_subject="customer-8")
    await anext((await lee.start("support", f"hold {gate}", **about)).stream())

    records = [record async for record in acme.as_person("ada").admin.export_subject("customer-7", reason="Request 12")]
    system.script.open(gate)

    def of(kind):
        return [record.data for record in records if record.kind == kind]

    assert sorted(each["owner"] for each in of("chat")) == ["kim", "lee", "lee"]
    assert [turn.message for turn in of("turn") if turn.chat_id == chat.id] == await messages(chat)
    assert [turn.answer for turn in of("turn") if turn.state == "running"] == ["Thinking"]
    assert [pin.text for pin in of("pin")] == ["Quill likes tea"]
    assert {summary["text"] for summary in of("summary")} == {system.script.summary}
    assert "42" in of("request")[0]["details"]["arguments"]
    assert "lookup" in [entry.name for entry in of("log")]
    assert "Wren" not in repr(records)
    assert [(read.reader, read.reason) for read in (await chat.reads()).rows] == [("ada", "Request 12")]
    [audited] = (await acme.audit(event="subject.exported")).rows
    assert (audited.actor, audited.reason) == ("ada", "Request 12")


async def test_an_export_has_the_signals_that_wait_for_a_worker(new_settings):
    async with running(settings := new_settings()) as system:
        acme = await system.tenant()
        chat_id = (await said(acme.as_person("kim"), "Answered", data_subject="customer-7")).id
    async with Chats.connect(settings) as chats:
        acme, waiting = chats.tenant(acme.name), [f"Waiting {n}" for n in range(inbox.BATCH_ROWS + 1)]
        kim = acme.as_person("kim").by_signal
        for text in waiting:
            await kim.chat(chat_id).send(text)
        opening = await kim.start("support", "Opening", data_subject="customer-7")
        await kim.start("support", "Wren", data_subject="customer-8")
        records = [record async for record in acme.export_subject("customer-7", reason="Asked")]

    def signalled(chat_id):
        return [record.data["text"] for record in records if (record.kind, record.chat_id) == ("signal", chat_id)]

    assert (signalled(chat_id), signalled(opening.chat_id)) == (waiting, ["Opening"])
    assert [record.data["expired"] for record in records if record.kind == "chat"] == [False, False]
    assert "Wren" not in repr(records)


async def test_an_export_leaves_out_what_is_too_old_and_has_a_log_that_outlived_it(system, clock, acme, kim):
    await acme.configure(retention=timedelta(days=30), log_retention=timedelta(days=90))
    await said(kim, "tool 42", data_subject="customer-7")

    async def exported():
        return [
            record.kind async for record in acme.export_subject("customer-7", reason="Asked") if record.kind != "audit"
        ]

    clock.advance(timedelta(days=31))
    assert await exported() == ["chat", "log"]
    await system.chats.sweep()
    assert await exported() == ["chat", "log"]
    clock.advance(timedelta(days=60))
    assert await exported() == []


@pytest.mark.parametrize("database", ["sqlite"])
async def test_an_export_takes_the_role_the_permission_and_a_reason_throughout(acme, kim):
    await said(kim, data_subject="customer-7")
    ada = acme.as_person("ada").admin
    with pytest.raises(Forbidden):
        await anext(acme.as_person("olga").admin.export_subject("customer-7", reason="Asked"))
    with pytest.raises(ReasonRequired):
        await anext(ada.export_subject("customer-7", reason="  "))
    assert (await acme.audit(event="subject.exported")).rows == []

    under_way = ada.export_subject("customer-7", reason="Asked")
    await anext(under_way)
    await acme.put_person("ada", role="admin", content=False)
    with pytest.raises(NoContentPermission):
        await anext(under_way)
