import asyncio

import pytest

from tests.services.access.helpers import listed, refusal
from tests.system import answer, said, unique
from turnkeep import Refused
from turnkeep.core import limits

# How Lee's access can end, and the refusal that follows.
ENDINGS = {
    "share": (lambda acme, chat: chat.unshare(team="desk"), "forbidden"),
    "team": (lambda acme, chat: acme.put_person("lee", content=True), "forbidden"),
    "permission": (lambda acme, chat: acme.put_person("lee", teams=["desk"]), "no_content_permission"),
    "membership": (lambda acme, chat: acme.remove_person("lee"), "not_found"),
}


@pytest.mark.parametrize("lost", ENDINGS)
async def test_access_ends_in_an_open_stream_and_for_a_queued_message(system, acme, kim, lee, lost):
    end, code = ENDINGS[lost]
    gate, late = unique("gate"), unique("pin: late")
    await acme.put_person("lee", content=True, teams=["desk"])
    turn = await kim.start("support", f"hold {gate}")
    chat, theirs = kim.chat(turn.chat_id), lee.chat(turn.chat_id)
    await chat.share(team="desk")
    stream = theirs.turn(turn.id).stream()
    assert (await anext(stream)).text == "Thinking"
    result = asyncio.create_task(refusal(theirs.turn(turn.id).result()))
    queued = await theirs.send(late, if_busy="queue")

    await end(acme, chat)
    system.script.open(gate)

    with pytest.raises(Refused) as ended:
        await anext(stream)
    assert (ended.value.code, await result) == (code, code)
    assert (await chat.turn(queued.id).result()).state == "failed"
    assert system.script.requests_with(late) == []
    assert await chat.pins() == []


async def test_a_silent_stream_ends_too_when_access_does(system, acme, kim):
    turn = await kim.start("support", f"hold {unique('gate')}")
    stream = turn.stream()
    await anext(stream)
    await acme.put_person("kim", content=False)
    assert await refusal(anext(stream)) == "no_content_permission"
    await turn.stop()


async def test_a_share_and_an_unshare_in_mid_turn_hold_when_the_turn_ends(system, acme, kim, lee):
    gate, olga = unique("gate"), acme.as_person("olga")
    chat = await said(kim)
    await chat.share(person="olga")
    turn = await chat.send(f"hold {gate}")
    await system.script.reached(gate)
    await chat.share(person="lee")
    await chat.unshare(person="olga")
    system.script.open(gate)
    await turn.settled()
    assert (await listed(lee), await listed(olga)) == ([chat.id], [])
    assert (await lee.chat(chat.id).read()).turns[-1].answer == "Thinking and done"
    assert await refusal(olga.chat(chat.id).read()) == "reason_required"


async def test_a_share_needs_someone_who_exists_and_holds_the_permission(acme, kim):
    await acme.put_person("nia", content=False)
    await acme.put_service("billing", content=True)
    chat = await said(kim)
    assert await refusal(chat.share(person="nia")) == "no_content_permission"
    for unknown in ({"person": "nobody"}, {"person": "billing"}, {"team": "lee"}):
        assert await refusal(chat.share(**unknown)) == "not_found"
    assert await refusal(chat.share()) == await refusal(chat.share(person="lee", team="desk")) == "invalid"
    assert await chat.shares() == []


async def test_access_lasts_while_any_share_gives_it(acme, kim, lee):
    await acme.put_person("lee", content=True, teams=["desk"])
    chat = await said(kim)
    for _ in range(2):
        await chat.share(person="lee")
    await chat.share(team="desk")
    assert [(share.kind, share.name) for share in await chat.shares()] == [("person", "lee"), ("team", "desk")]
    await chat.unshare(person="lee")
    assert await answer(lee.chat(chat.id).send("say Here")) == "Here"
    assert [turn.sender for turn in (await chat.read()).turns] == ["kim", "lee"]
    assert await listed(lee) == [chat.id]
    await chat.unshare(team="desk")
    assert await listed(lee) == []


async def test_a_link_opens_one_chat_until_it_is_revoked(system, kim, lee):
    chat, other = await said(kim), await said(kim)
    link, second = await chat.create_link(), await chat.create_link()
    assert (await lee.chat(chat.id, link=f" {link.secret}\n").read()).can == ("read",)
    assert await refusal(lee.chat(other.id, link=link.secret).read()) == "forbidden"
    assert await refusal(lee.chat(chat.id, link=link.id).read()) == "forbidden"
    assert link.secret.encode() not in await system.raw_database()

    assert await refusal(chat.unshare(link=link.secret[:-1])) == "not_found"
    await chat.unshare(link=link.id)
    assert await refusal(lee.chat(chat.id, link=link.secret).read()) == "forbidden"
    assert await refusal(lee.chat(chat.id, link=second.secret).read()) is None
    await chat.unshare(link=second.secret)
    assert await chat.shares() == []


async def test_a_refusal_does_not_tell_an_outsider_what_is_pinned(kim, lee, monkeypatch):
    monkeypatch.setattr(limits, "PINS", 1)
    chat = await said(kim, "pin: I am leaving")
    assert await refusal(chat.send("pin: I am staying")) == "too_large"
    for guess in ("pin: I am leaving", "pin: I am staying"):
        assert await refusal(lee.chat(chat.id).send(guess)) == "forbidden"


async def test_a_reason_must_say_something_and_opens_reading_alone(acme, kim):
    turn = await kim.start("support", "Hello")
    chat = acme.as_person("olga").chat(turn.chat_id)
    assert await refusal(chat.read(reason=" \n\u00a0")) == "reason_required"
    assert await refusal(chat.read(reason="r" * 2001)) == "too_large"
    assert (await chat.turn(turn.id, reason="Ticket 7").result()).answer == "Echo: Hello"
    assert (await chat.facts()).can == ("read_with_reason",)
    assert await refusal(chat.read()) == "reason_required"
    assert await refusal(chat.send("Hi")) == await refusal(chat.fork("Hi")) == "forbidden"
    assert await listed(acme.as_person("olga")) == []


async def test_a_tenant_can_let_everyone_with_the_permission_give_a_reason(acme, kim, lee):
    await acme.put_person("nia", content=False)
    await acme.configure(reason_readers="everyone")
    chat = await said(kim)
    assert await refusal(lee.chat(chat.id).read()) == "reason_required"
    assert (await lee.chat(chat.id).read(reason="Covering for Kim")).title == "Hello"
    assert await refusal(lee.chat(chat.id).send("Hi")) == "forbidden"
    assert await refusal(acme.as_person("nia").chat(chat.id).read(reason="Me too")) == "no_content_permission"


async def test_the_owner_alone_sees_each_read_with_a_reason_unless_notices_are_off(acme, kim, lee):
    chat = await said(kim, "tool 7")
    await chat.share(person="lee")
    olgas = acme.as_person("olga").chat(chat.id)
    await olgas.read(reason="One")
    await olgas.log(reason="Two")
    await acme.as_person("ada").chat(chat.id).export(reason="Three")
    assert (await lee.chat(chat.id).read(reason="Not needed")).reads == []

    page = await chat.read()
    assert [(read.reader, read.reason) for read in page.reads] == [("ada", "Three"), ("olga", "Two"), ("olga", "One")]
    assert page.last_activity < page.reads[-1].at < page.reads[0].at
    assert (await chat.reads()).rows == page.reads
    assert "Three" not in await olgas.export("json", reason="Four")

    await acme.configure(read_notices=False)
    await olgas.read(reason="Five")
    assert (await chat.read()).reads == (await chat.reads()).rows == []
    [record] = (await acme.audit(event="conversation.view.private", limit=1)).rows
    assert (record.actor, record.reason, record.details["owner"]) == ("olga", "Five", "kim")
