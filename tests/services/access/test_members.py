from tests.services.access.helpers import every_row, listed, on_both_databases, refusal
from tests.system import answer, running, said
from turnkeep import Chats


async def test_a_stranger_to_the_tenant_finds_nothing(system, acme, kim):
    chat = await said(kim)
    for stranger in (acme.as_person("nobody"), acme.as_service("kim"), system.chats.tenant("nowhere").as_person("kim")):
        for attempt in (stranger.chat(chat.id).facts(), stranger.start("support", "Hi"), stranger.requests()):
            assert await refusal(attempt) == "not_found"


async def test_a_team_of_the_same_name_in_another_tenant_is_another_team(system, acme, kim):
    abroad = await system.tenant()
    for tenant in (acme, abroad):
        await tenant.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    await chat.share(team="desk")
    assert await listed(acme.as_person("lee")) == [chat.id]
    assert await listed(abroad.as_person("lee")) == []


@on_both_databases
async def test_a_removed_person_leaves_nothing_to_a_namesake(acme, kim, lee):
    await acme.put_person("kim", content=True, teams=["desk"])
    await acme.put_service("slack", content=True, provider="slack")
    await acme.map_identity("slack", "U1", person="kim")
    own, shared, of_team = await said(kim, turn_id="first"), await said(lee), await said(lee)
    await own.share(person="lee")
    await shared.share(person="kim")
    await of_team.share(team="desk")
    assert len(await listed(kim)) == 3

    await acme.remove_person("kim")
    assert await refusal(kim.list()) == "not_found"
    await acme.put_person("kim", content=True)

    assert await listed(kim) == []
    assert [await refusal(kim.chat(chat.id).read()) for chat in (own, shared, of_team)] == ["forbidden"] * 3
    assert await refusal(own.shares()) == "forbidden"
    assert await refusal(kim.start("support", "Hello", turn_id="first")) == "already_exists"
    assert (await acme.as_service("slack").for_outsider("U1").me()).name == "slack"
    assert await shared.shares() == []
    assert (await lee.chat(own.id).read()).title == "Hello"


@on_both_databases
async def test_a_removed_persons_links_end_since_nobody_could_revoke_them(acme, kim, lee):
    gone, kept = await said(kim), await said(lee)
    links = {chat.id: (await chat.create_link()).secret for chat in (gone, kept)}
    await acme.remove_person("kim")
    await acme.put_person("max", content=True)
    reads = [acme.as_person("max").chat(chat_id, link=link).read() for chat_id, link in links.items()]
    assert [await refusal(read) for read in reads] == ["forbidden", None]


async def test_a_signal_that_outlasts_its_sender_does_not_become_a_namesakes_chat(new_settings):
    settings = new_settings()
    async with Chats.connect(settings) as chats:
        acme = chats.tenant("acme")
        await acme.configure()
        await acme.put_person("kim", content=True)
        turn = await acme.as_person("kim").by_signal.start("support", "For the first Kim's eyes")
        await acme.remove_person("kim")
        await acme.put_person("kim", content=True)
        async with running(settings):
            assert await refusal(turn.result()) == "not_found"
            assert await listed(acme.as_person("kim")) == []


@on_both_databases
async def test_a_removed_team_leaves_nothing_to_a_namesake(acme, kim, lee):
    await acme.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    await chat.share(team="desk")
    await lee.chat(chat.id).pin()

    await acme.remove_team("desk")
    assert (await lee.me()).teams == []
    await acme.put_person("lee", content=True, teams=["desk"])

    assert await listed(lee) == []
    assert await refusal(lee.chat(chat.id).read()) == "forbidden"
    assert await chat.shares() == []


@on_both_databases
async def test_people_and_teams_come_in_pages(acme):
    await acme.put_person(" Zoë ", role="Operator", teams=["b", "a", " a"])
    people = await every_row(acme.people, limit=2)
    assert [person.name for person in people] == ["Zoë", "ada", "kim", "lee", "olga"]
    assert (people[0].role, people[0].content, people[0].teams) == ("operator", False, ["a", "b"])
    assert await every_row(acme.teams, limit=1) == ["a", "b"]


async def test_a_bad_member_is_refused_and_changes_nothing(acme):
    before = await acme.people()
    for bad in (
        {"role": "boss"},
        {"content": "false"},
        {"teams": "desk"},
        {"teams": ["desk", " "]},
        {"teams": ["a", 1]},
    ):
        assert await refusal(acme.put_person("kim", **bad)) == "invalid"
    assert await refusal(acme.put_person("k" * 201)) == "too_large"
    assert await acme.people() == before
    assert (await acme.teams()).rows == []


async def test_a_services_chat_and_fork_are_open_to_all_who_hold_the_permission(acme, kim):
    for name in ("billing", "shipping"):
        await acme.put_service(name, content=True)
    await acme.put_person("nia", content=False)
    await acme.put_person("rae", role="reader", content=True)
    chat = await said(acme.as_service("billing"))
    fork = await acme.as_service("shipping").chat(chat.id).fork("Hi")
    await fork.settled()

    for chat_id in (chat.id, fork.chat_id):
        assert (await acme.as_person("rae").chat(chat_id).read()).owner is None
        assert await answer(kim.chat(chat_id).send("say Mine")) == "Mine"
        assert await refusal(acme.as_person("rae").chat(chat_id).send("Hi")) == "forbidden"
        assert await refusal(acme.as_person("nia").chat(chat_id).read()) == "no_content_permission"
        assert await refusal(kim.chat(chat_id).share(person="lee")) == "forbidden"
        assert await refusal(kim.chat(chat_id).pin()) == "forbidden"
    assert await listed(kim) == []


async def test_a_fork_belongs_to_whoever_forked_and_has_no_shares(kim, lee):
    chat = await said(kim)
    await chat.share(person="lee")
    fork = await lee.chat(chat.id).fork("Mine")
    assert (await lee.chat(fork.chat_id).facts()).owner == "lee"
    assert await lee.chat(fork.chat_id).shares() == []
    assert await refusal(kim.chat(fork.chat_id).read()) == "forbidden"
