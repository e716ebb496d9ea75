"""What a guest is shown, and what is theirs alone. The access table has what they may do."""

import uuid
from datetime import timedelta

import pytest
from pydantic_ai import BinaryContent, Tool

from tests.scripted import Script
from tests.services.access.helpers import listed, on_both_databases, refusal
from tests.system import Clock, answer, running, said
from turnkeep import File, hand_over
from turnkeep.core import limits
from turnkeep.core.parts import files_in
from turnkeep.core.refusals import Forbidden, Misconfigured, NotFound, RateLimited, Refused
from turnkeep.worker import App


async def lookup(note: str) -> list:
    return [f"found {note}", BinaryContent(b"a label", media_type="text/plain")]


async def echo(message):
    return message


async def router(message):
    return await hand_over(message)


def shop_app(script):
    app = App([script.agent("support")])
    app.add(script.agent("shop"), allow=["guest", "team:desk"], continue_from=["support"])
    for name, shown in (("closed", []), ("open", ["lookup"])):
        agent = script.agent(name)
        app.add(type(agent)(agent.model, name=name, tools=[Tool(lookup)]), allow=["guest"], show_tools=shown)
    app.add(echo, allow=["guest", "member"])
    app.add(router, router=True, allow=["guest"])
    return app


@pytest.fixture(scope="module")
async def sqlite_system(settings_on):
    script = Script()
    async with running(settings_on("sqlite", clock=Clock()), shop_app(script), script) as system:
        yield system


@pytest.fixture(scope="module")
async def postgres_system(settings_on):
    script = Script()
    async with running(settings_on("postgres", clock=Clock()), shop_app(script), script) as system:
        yield system


@pytest.fixture
async def ann(acme):
    return await acme.sign_in("ann")


@pytest.fixture
async def bob(acme):
    return await acme.sign_in("bob")


async def sentence(attempt):
    with pytest.raises(NotFound) as refused:
        await attempt
    return str(refused.value)


async def test_a_guest_knows_only_of_the_agents_that_allow_them(ann):
    entries = await ann.agents()
    assert {entry.name for entry in entries} == {"shop", "closed", "open", "echo", "router"}
    assert "desk" not in repr(entries) and "support" not in repr(entries)
    hidden, missing = await sentence(ann.start("support", "Hello")), await sentence(ann.start("nothing", "Hello"))
    assert hidden.replace("support", "nothing", 1) == missing
    assert await refusal((await said(ann, agent="shop")).send("Hello", agent="support")) == "not_found"


async def test_a_router_hands_a_guest_only_to_agents_that_allow_them(ann):
    assert (await (await ann.start("router", "support")).result()).state == "failed"
    assert (await (await ann.start("router", "echo")).result()).handed_over_to


async def test_allow_names_staff_by_their_exact_role_or_a_team(acme, kim):
    assert await refusal(kim.start("shop", "Hello")) == "forbidden"
    assert await refusal(acme.as_person("ada").start("echo", "Hello")) == "forbidden"
    assert {entry.name for entry in await kim.agents()} == {"support", "echo"}
    await acme.put_person("kim", content=True, teams=["desk"])
    assert await answer(kim.start("shop", "Hello")) == "Echo: Hello"
    assert "shop" in {entry.name for entry in await kim.agents()}


@pytest.mark.parametrize("options", [{"allow": ["customers"]}, {"allow": ["team:"]}, {"show_tools": [echo]}])
def test_an_unknown_role_or_a_tool_that_is_no_name_is_refused_at_once(options):
    with pytest.raises(Misconfigured, match=f"{next(iter(options))}="):
        App().add(echo, **options)


async def test_anothers_chat_turn_or_name_is_refused_in_the_words_for_one_that_never_was(kim, ann):
    theirs, own = await said(kim, turn_id="kims"), await said(ann, agent="echo")
    for attempt, real, unreal in (
        (lambda chat: ann.chat(chat).facts(), theirs.id, str(uuid.uuid4())),
        (lambda chat: ann.chat(chat).fork("Hello", after="none"), theirs.id, str(uuid.uuid4())),
        (lambda turn: ann.turn(turn), "kims", "nobodys"),
        (lambda name: own.share(person=name), "kim", "nobody"),
        (lambda name: ann.admin.remove_person(name), "kim", "nobody"),
        (lambda name: ann.admin.create_token(person=name), "kim", "nobody"),
        (lambda name: ann.admin.map_identity("slack", "U1", person=name), "kim", "nobody"),
    ):
        assert await sentence(attempt(real)) == await sentence(attempt(unreal))
    assert await refusal(ann.admin.teams()) == await refusal(ann.admin.settings()) == "not_found"


async def test_a_chat_with_no_owner_is_not_open_to_guests(acme, ann):
    chat = await said(acme.as_operator(), agent="echo")
    await acme.configure(reason_readers="everyone")
    assert await refusal(ann.chat(chat.id).read(reason="Curious")) == "not_found"


@on_both_databases
async def test_each_guest_has_turn_ids_of_their_own(kim, ann, bob):
    turns = [await who.start("echo", who.actor.name, turn_id="1") for who in (ann, kim, bob)]
    assert [(await turn.result()).answer for turn in turns] == ["ann", "kim", "bob"]
    for who, turn in zip((ann, kim, bob), turns, strict=True):
        assert (await who.start("echo", who.actor.name, turn_id="1")).chat_id == turn.chat_id
        assert (await who.turn("1")).chat_id == turn.chat_id
        await answer(who.chat(turn.chat_id).send("Again", turn_id="2"))
        assert await refusal(who.chat(turn.chat_id).send("Another", turn_id="1")) == "already_exists"
    only = await ann.start("echo", "Hello", turn_id="anns")
    assert (await kim.turn("anns")).chat_id == only.chat_id


async def test_no_two_turns_of_a_shared_chat_have_one_id(kim, ann):
    chat = await said(kim, agent="echo", turn_id="1")
    await chat.share(person="ann")
    assert await refusal(ann.chat(chat.id).send("Hello", turn_id="1")) == "already_exists"
    await answer(ann.chat(chat.id).send("Hello", turn_id="2"))
    assert await refusal(chat.send("Hello", turn_id="2")) == "already_exists"


async def test_one_outside_thread_leads_each_guest_to_their_own_chat(acme, ann, bob):
    await acme.put_service("bot", content=True, provider="slack")
    chats = []
    for name in ("ann", "bob", "kim", "ann"):
        await acme.map_identity("slack", name.upper(), person=name)
        chats.append((await said(acme.as_service("bot").for_outsider(name.upper(), thread="T"), agent="echo")).id)
    assert len(set(chats)) == 3 and chats[0] == chats[3]


@pytest.mark.parametrize("option", [{"data_subject": "bob"}, {"notify": "payroll"}, {"trigger": "webhook"}])
async def test_a_guest_chooses_no_subject_workflow_or_job(ann, option):
    assert await refusal(ann.by_signal.start("echo", "Hello", **option)) == "forbidden"
    if "trigger" not in option:
        assert await refusal((await said(ann.by_signal, agent="echo")).send("Hello", **option)) == "forbidden"


async def test_one_call_exports_or_erases_a_guest(acme, ann, bob):
    chat, kept = await said(ann, "marzipan", "echo"), await said(bob, agent="echo")
    fork, unsent = await chat.fork("More"), await ann.upload(File(b"A receipt"))
    await fork.settled()
    exported = [record async for record in acme.export_subject("ann", reason="She asked")]
    assert {record.chat_id for record in exported} == {chat.id, fork.chat_id}
    await acme.erase(subject="ann")
    assert (await listed(ann), await listed(bob)) == ([], [kept.id])
    assert await refusal(ann.start("shop", "Hello", files=[unsent])) == "not_found"


async def everything_read(chat, turn_id):
    turn = chat.turn(turn_id)
    events = [event async for event in turn.stream()]
    return [events, (await turn.result()).parts, await chat.log(), await chat.export("json"), await chat.read()]


@on_both_databases
@pytest.mark.parametrize(("agent", "is_shown"), [("open", True), ("closed", False)])
async def test_a_guest_sees_arguments_results_and_files_only_of_shown_tools(acme, ann, agent, is_shown):
    turn = await ann.start(agent, "tool A-17")
    chat, staff = ann.chat(turn.chat_id), acme.as_operator().chat(turn.chat_id)
    [file] = files_in((await staff.turn(turn.id, reason="A check").result()).parts)
    for read in await everything_read(chat, turn.id):
        assert "lookup" in repr(read)
        assert ("note" in repr(read)) == is_shown
    shown = await turn.result()
    results = [each.result async for each in turn.stream() if each.type == "tool_result"]
    results += [each.result for each in shown.parts if each.type == "tool_result"] + [(await chat.log()).rows[0].result]
    assert ["found A-17" in result for result in results] == [is_shown] * 3
    assert (file.id in await chat.export()) == bool(files_in(shown.parts)) == is_shown
    assert await refusal(chat.file(file.id)) == (None if is_shown else "not_found")
    assert await refusal(chat.send("This", files=[file.id])) == (None if is_shown else "not_found")


async def test_a_guest_sees_no_usage_and_no_other_persons_name(acme, kim, ann):
    await acme.put_person("kim", content=True, teams=["desk"])
    shared, own = await said(kim, agent="shop", turn_id="1", data_subject="Mrs Other"), await said(ann, agent="shop")
    await shared.share(person="ann")
    await acme.as_person("olga").chat(own.id).read(reason="A complaint")
    assert (await shared.facts()).usage.tokens and (await kim.chat(own.id).facts()).usage.tokens
    for chat in (ann.chat(shared.id), own):
        page = await chat.read()
        facts = [page, *page.turns, await chat.facts(), await chat.turn(page.latest_turn).facts()]
        assert {(each.usage.tokens, each.usage.cost) for each in facts} == {(0, None)}
        seen = repr([facts, await everything_read(chat, page.latest_turn), await chat.export()])
        assert not any(name in seen for name in ("kim", "olga", "Mrs Other", "complaint"))


async def test_a_guest_has_a_rate_limit_unless_the_tenant_lifts_it(system, acme, kim, ann, bob):
    assert (await acme.settings()).guest_turns_per_minute == 20
    await acme.configure(guest_turns_per_minute=1)
    chat = await said(ann, agent="echo", turn_id="1")
    assert await refusal(chat.send("Hello")) == await refusal(ann.start("echo", "Hello")) == "rate_limited"
    assert (await ann.start("echo", "Hello", turn_id="1")).chat_id == chat.id
    await answer((await said(kim, agent="echo")).send("Hello"))
    await said(bob, agent="echo")
    system.settings.clock.advance(timedelta(minutes=1))
    await answer(chat.send("Hello"))
    await acme.configure(guest_turns_per_minute=None)
    await answer(chat.send("Hello"))


@on_both_databases
async def test_a_guests_refused_starts_are_limited_too(system, acme, ann):
    await acme.configure(guest_turns_per_minute=2)
    refusals = [await refusal(ann.start("nothing", "Hello", turn_id=turn_id)) for turn_id in "12134"]
    assert refusals == ["not_found"] * 3 + ["rate_limited"] * 2
    system.settings.clock.advance(timedelta(minutes=1))
    await said(ann, agent="echo")


@on_both_databases
async def test_a_guests_other_commands_are_limited_whether_or_not_they_are_refused(system, acme, kim, ann, monkeypatch):
    monkeypatch.setattr(limits, "GUEST_COMMANDS", 2)
    await acme.configure(guest_turns_per_minute=1)
    chat, staffs = await said(ann, agent="echo", turn_id="1"), await said(kim, agent="echo")
    await chat.rename("Mine")
    assert await refusal(chat.turn("nothing").stop()) == "not_found"
    assert await refusal(chat.rename("Again")) == "rate_limited"
    assert await refusal(ann.start("echo", "Hello", turn_id="1")) == "rate_limited"
    for number in range(5):
        await staffs.rename(f"Title {number}")
    system.settings.clock.advance(timedelta(minutes=1))
    await chat.rename("Again")


@on_both_databases
async def test_a_guest_may_upload_only_so_many_bytes_a_day(system, kim, ann, monkeypatch):
    monkeypatch.setattr(limits, "GUEST_UPLOAD_BYTES", 10, raising=False)
    await said(ann, "Read this", "shop", files=[File(b"123456", "text/plain")])
    assert await refusal(ann.upload(File(b"12345"))) == "rate_limited"
    await ann.upload(File(b"1234"))
    assert await refusal(ann.upload(File(b"1"))) == "rate_limited"
    await kim.upload(File(b"More than ten bytes"))
    system.settings.clock.advance(timedelta(days=1))
    await ann.upload(File(b"1"))


async def test_a_guest_is_not_told_of_a_legal_hold(acme, ann):
    chat, sentences = await said(ann, agent="echo", turn_id="1"), set()
    await acme.hold(subject="ann")
    for deleters in ("guests", "admins"):
        await acme.configure(deleters=deleters)
        for deleted in (chat, chat.turn("1")):
            with pytest.raises(Forbidden) as refused:
                await deleted.delete()
            sentences.add(str(refused.value))
    assert len(sentences) == 1 and len((await chat.read()).turns) == 1


async def test_a_shared_chat_does_not_name_an_agent_that_is_closed_to_the_guest(acme, kim, ann):
    await acme.put_person("kim", content=True, teams=["desk"])
    own = await said(kim, "marzipan", "support", turn_id="1")
    await own.share(person="ann")
    chat = ann.chat(own.id)
    seen = [await everything_read(chat, "1"), await chat.export(), await chat.turn("1").facts()]
    seen += [(await ann.list()).rows[0], (await ann.list(shared=True)).rows[0], (await ann.search("marzipan")).rows[0]]
    for attempt in (chat.send("Hello"), chat.send("Hello", agent="echo"), chat.regenerate("1")):
        with pytest.raises(Refused) as refused:
            await attempt
        seen.append(str(refused.value))
    assert "support" not in repr(seen)
    assert (await ann.list(agent="support")).rows == []
    await answer(own.send("Hello", agent="shop"))
    page = await chat.read()
    assert [each.agent for each in (page, *page.turns)] == ["shop", "another agent", "shop"]


@on_both_databases
async def test_a_guest_may_keep_only_one_messages_worth_of_unsent_uploads(ann):
    files = [await ann.upload(File(b"A page", "text/plain")) for _ in range(limits.FILES)]
    with pytest.raises(RateLimited, match="20 uploads"):
        await ann.upload(File(b"One more"))
    await said(ann, "Read this", "shop", files=files[:1])
    await ann.upload(File(b"One more"))


@on_both_databases
async def test_signing_in_changes_nobody_and_revives_nobody(acme, ann):
    me = await ann.me()
    assert (me.role, me.content) == ("guest", True)
    assert (await (await acme.sign_in("ann", role="member")).me()).role == "guest"
    assert (await (await acme.sign_in("ada")).me()).role == "admin"
    assert await refusal(acme.sign_in("eve", role="admin")) == "invalid"
    await acme.remove_person("ann")
    assert await refusal(acme.sign_in("ann")) == await refusal(ann.me()) == "not_found"
    await acme.put_person("ann", role="guest")
    assert not (await (await acme.sign_in("ann")).me()).content


async def test_a_service_cannot_be_a_guest(acme):
    assert await refusal(acme.put_service("bot", role="guest")) == "invalid"
