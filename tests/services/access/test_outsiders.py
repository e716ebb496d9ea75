import asyncio

import pytest

from tests.services.access.helpers import listed, on_both_databases, refusal
from tests.system import answer, said
from turnkeep import Forbidden


@pytest.fixture
async def slack(acme):
    await acme.put_service("slack-app", role="admin", content=True, provider="Slack")
    await acme.map_identity(" slack ", "U-KIM", person="kim")
    return acme.as_service("slack-app")


async def test_a_mapped_identity_acts_as_its_person_until_it_is_unmapped(acme, slack, kim):
    elsewhere = await said(kim)
    outside = slack.for_outsider("U-KIM", thread="T1")
    chat = await said(outside)
    page = await kim.chat(chat.id).read()
    assert (page.owner, page.turns[0].sender) == ("kim", "kim")
    assert await listed(outside) == [chat.id, elsewhere.id]
    assert await refusal(outside.admin.people()) == "forbidden"

    await acme.unmap_identity("SLACK", "U-KIM")
    assert await refusal(chat.read()) == "forbidden"
    assert await refusal(outside.start("support", "Still me")) == "forbidden"


@on_both_databases
async def test_a_thread_leads_to_one_chat_even_when_its_first_messages_race(slack):
    visitors = [slack.for_outsider(f"U{n}", thread="T1") for n in range(3)]
    assert await visitors[0].thread_chat() is None
    turns = await asyncio.gather(*(visitor.start("support", "Hi", if_busy="queue") for visitor in visitors))
    assert [(await turn.result()).answer for turn in turns] == ["Echo: Hi"] * 3
    chat = await visitors[0].thread_chat()
    assert {turn.chat_id for turn in turns} == {chat.id}
    page = await chat.read()
    assert (page.owner, [turn.sender for turn in page.turns]) == (None, ["slack-app"] * 3)


async def test_an_unmapped_identity_has_its_own_thread_and_none_of_the_bindings_powers(slack):
    visitor = slack.for_outsider("U-GUEST", thread="T1")
    own, other = await said(visitor), await said(slack.for_outsider("U-GUEST", thread="T2"))
    assert await answer(own.send("say Again")) == "Again"
    elsewhere = visitor.chat(other.id)
    for attempt in (
        elsewhere.facts(),
        elsewhere.read(reason="Curious"),
        elsewhere.send("Hi"),
        elsewhere.stop(),
        own.fork("Hi"),
        visitor.requests(),
        visitor.admin.audit(),
        slack.for_outsider("U-GUEST").start("support", "No thread"),
    ):
        assert await refusal(attempt) == "forbidden"


async def test_a_persons_thread_is_private_to_others_who_speak_in_it(acme, slack):
    await acme.map_identity("slack", "U-LEE", person="lee")
    chat = await said(slack.for_outsider("U-KIM", thread="T1"))
    lee, guest = (slack.for_outsider(user, thread="T1") for user in ("U-LEE", "U-GUEST"))
    for speaker in (lee, guest):
        assert await refusal(speaker.start("support", "Me too")) == "forbidden"
    with pytest.raises(Forbidden, match="private chat"):
        await guest.chat(chat.id).read(reason="Curious")
    await chat.share(person="lee")
    assert (await lee.start("support", "Me too")).chat_id == chat.id


async def test_a_binding_speaks_for_its_own_provider_alone(acme, slack, kim):
    await acme.put_service("discord-app", content=True, provider="discord")
    await acme.put_service("billing", content=True)
    chat = await said(slack.for_outsider("U-KIM", thread="T1"))
    assert (await slack.me()).provider == "slack"
    namesake = acme.as_service("discord-app").for_outsider("U-KIM", thread="T1")
    assert await refusal(namesake.chat(chat.id).read()) == "forbidden"
    assert (await said(namesake)).id != chat.id
    for no_binding in (acme.as_service("billing"), acme.as_person("lee")):
        assert await refusal(no_binding.for_outsider("U-KIM").chat(chat.id).read()) == "forbidden"


@on_both_databases
@pytest.mark.parametrize("refused, subject", [("c-1", None), ("c-1", "c-2"), (None, "c-2")])
async def test_a_refused_start_does_not_fix_the_data_subject_of_its_thread(slack, refused, subject):
    visitor = slack.for_outsider("U-GUEST", thread="T1")
    assert await refusal(visitor.start("no-such-agent", "Hi", data_subject=refused)) == "not_found"
    chat = await said(visitor, data_subject=subject)
    assert (await chat.read()).data_subject == subject
    assert (await visitor.thread_chat()).id == chat.id
