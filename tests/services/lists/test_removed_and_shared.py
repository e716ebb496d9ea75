import pytest

from tests.services.access.helpers import listed, on_both_databases, refusal
from tests.services.lists.seed import seed_chats
from tests.system import said
from turnkeep.core.views import Marks


@on_both_databases
@pytest.mark.parametrize("audience", [{"person": "lee"}, {"team": "desk"}], ids=["person", "team"])
async def test_removed_chats_are_listed_and_one_is_restored_as_it_was(system, acme, kim, lee, audience):
    await acme.put_person("lee", content=True, teams=["desk"])
    ids = [chat.id for chat in await seed_chats(system.chats, acme, "kim", 4)]
    for chat_id in ids:
        await kim.chat(chat_id).share(**audience)
    chat = lee.chat(ids[0])
    await chat.archive()
    for chat_id in ids:
        await lee.chat(chat_id).remove()
    await kim.chat(ids[1]).unshare(**audience)
    assert await listed(lee, archived=True) == await listed(lee, shared=True) == await listed(kim, removed=True) == []
    assert await listed(lee, removed=True, limit=1) == [ids[0], ids[2], ids[3]]
    assert await listed(lee, removed=True, agent="sales") == []
    assert (await chat.facts()).marks == Marks(unread=True, pinned=False, archived=True, removed=True)

    await (await lee.by_signal.chat(chat.id).restore()).outcome()
    assert (await chat.facts()).marks == Marks(unread=True, pinned=False, archived=True, removed=False)
    assert (await listed(lee, archived=True), await listed(lee, removed=True)) == (ids[:1], ids[2:])
    assert (await acme.as_person("olga").chat(chat.id).facts()).marks is None
    assert await refusal(lee.list(archived=True, removed=True)) == "invalid"


@on_both_databases
async def test_shared_chats_come_once_each_by_their_newest_share(system, acme, kim, lee):
    await acme.put_person("lee", content=True, teams=["desk"])
    newest, middle, oldest = [kim.chat(chat.id) for chat in await seed_chats(system.chats, acme, "kim", 3)]
    await (await said(lee)).share(team="desk")
    await oldest.share(team="desk")
    await middle.share(team="desk")
    await newest.share(person="lee")
    await oldest.share(person="lee")
    for limit in (1, 5):
        assert await listed(lee, shared=True, limit=limit) == [oldest.id, newest.id, middle.id]
    [row] = (await lee.list(shared=True, limit=1)).rows
    assert row.shared_at == (await oldest.shares())[-1].created_at > row.last_activity

    await lee.chat(newest.id).remove()
    await newest.share(person="lee")
    assert await listed(lee, shared=True) == [newest.id, oldest.id, middle.id]
    await acme.put_person("lee", content=False, teams=["desk"])
    assert await listed(lee, shared=True) == []
