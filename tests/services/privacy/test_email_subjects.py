"""An e-mail address is one data subject in any letter case."""

import pytest
from sqlalchemy import select

from tests.services.privacy.looking import not_found, rows
from tests.system import answer, running, said
from turnkeep import NotFound, OnHold, OtherSubject
from turnkeep.core import privacy
from turnkeep.store import tables


async def exported_chats(acme, name):
    return {record.chat_id async for record in acme.export_subject(name, reason="Asked")}


async def assert_one_subject(acme, chats):
    """The caller has placed a hold."""
    await answer(chats[0].send("Hi", data_subject="ANA@example.com"))
    await answer(chats[1].send("Hi", data_subject="ANA@example.com"))
    assert await exported_chats(acme, "anA@example.com") == {chat.id for chat in chats}
    for chat in chats:
        with pytest.raises(OnHold):
            await acme.erase(chat=chat.id)
    await acme.release(subject="ana@EXAMPLE.com")
    await acme.erase(subject="ANA@EXAMPLE.COM")
    await not_found(*(chat.read() for chat in chats))


async def test_every_spelling_of_an_address_is_held_exported_rotated_and_erased_together(acme, kim):
    chats = [await said(kim, data_subject=name) for name in ("ana@example.com", "Ana@Example.com")]
    assert (await chats[1].read()).data_subject == "Ana@Example.com"
    await answer(chats[0].fork("Hi", turn_id="fork"))
    chats.append(kim.chat((await kim.turn("fork")).chat_id))
    assert not (await acme.hold(subject="ana@example.COM")).ahead
    await acme.rotate_key(subject="aNa@example.com")
    await assert_one_subject(acme, chats)


async def test_other_names_keep_their_case(acme, kim):
    one, other = [await said(kim, data_subject=name) for name in ("U1a@slack", "U1A@slack")]
    with pytest.raises(OtherSubject):
        await one.send("Hi", data_subject="U1A@slack")
    await acme.erase(subject="U1a@slack")
    assert (await other.read()).data_subject == "U1A@slack"


@pytest.mark.slow
@pytest.mark.parametrize("is_swept", [False, True])
async def test_spellings_that_format_1_kept_apart_become_one(new_settings, monkeypatch, is_swept):
    settings, names = new_settings(), ("Ana@Example.com", "ana@example.com", "ANA@example.com")
    async with running(settings) as system:
        with monkeypatch.context() as format_1:
            format_1.setattr(privacy, "_ADDRESS", privacy.re.compile("(?!)"))
            acme = await system.tenant()
            ids = [(await said(acme.as_person("kim"), data_subject=name)).id for name in names]
            await acme.hold(subject=names[0], reason="Court order")
            await acme.hold(subject="Gone@example.com")  # then nothing is left that has this name
            await acme.release(subject="Gone@example.com")
        assert len(await rows(system, "subjects")) == 4
        as_migrated = tables.subjects_to_fold.insert().from_select(["subject_id"], select(tables.subjects.c.id))
        await system.chats.backend.store.write(lambda tx: tx.run(as_migrated))
    async with running(settings) as system:
        acme = system.chats.tenant(acme.name)
        if is_swept:
            await system.chats.sweep()
        await assert_one_subject(acme, [acme.as_person("kim").chat(chat_id) for chat_id in ids])
        await acme.erase(subject="Gone@example.com")
        with pytest.raises(NotFound):
            await acme.erase(subject="gone@example.com")
        alive = sorted(key.kind for key in await rows(system, "keys") if key.wrapped and key.kind != "list")
        assert alive == ["records", "system", "tenant"]
