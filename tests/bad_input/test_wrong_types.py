"""A wrong value in any one argument of the client is refused in so many words."""

import inspect
from contextlib import aclosing
from datetime import timedelta

import pytest

from tests.system import said
from turnkeep import Invalid, Refused

NOT_TEXT = [5, b"x", ["x"], object()]
WRONG = {
    str: NOT_TEXT,
    int: ["5", 1.5, [5], object()],
    bool: ["false", [], object()],
    list: [5, "x", [5], [None], object()],
    timedelta: [5, "1 day", object()],
}
ODD = [None, True, {"x": object()}, "\0", "\ud83d", "x" * (2**20 + 1), -1, 2**70]
"""Some arguments take some of these. None may end in anything but a refusal."""


async def called(method, arguments):
    result = method(**arguments)
    if inspect.isasyncgen(result):
        async with aclosing(result):
            return await anext(result, None)
    return await result if inspect.isawaitable(result) else result


async def test_an_option_that_a_call_lacks_sets_no_field_of_its_command(sqlite_system):
    chat = await said((await sqlite_system.tenant()).as_person("kim"))
    with pytest.raises(TypeError, match="opens"):
        await chat.send("Hello", opens=True)


async def test_wrong_arguments_are_invalid(postgres_system):
    system = postgres_system  # the stricter database
    acme = await system.tenant()
    ada = acme.as_person("ada")
    chat, page = await said(ada), {"limit": 5, "cursor": ""}
    turn, day = chat.turn((await chat.facts()).latest_turn), timedelta(days=1)
    await said(ada, "refund 5")
    [request] = (await ada.requests()).rows
    signals = ada.by_signal.chat(chat.id)
    calls = [
        (system.chats.tenant, {"name": "x"}),
        (acme.as_person, {"name": "x"}),
        (acme.configure, {"retention": day, "titles": "opening", "read_notices": True}),
        (acme.put_person, {"name": "x", "role": "member", "content": True, "teams": ["t"]}),
        (acme.put_service, {"name": "x", "provider": "slack"}),
        (acme.remove_team, {"name": "nobody"}),
        (acme.map_identity, {"provider": "slack", "user_id": "u", "person": "kim"}),
        (acme.create_token, {"person": "kim", "label": "x", "expires": day}),
        (acme.revoke_token, {"token_id": "x"}),
        (acme.people, page),
        (acme.audit, {"chat": chat.id, "event": "x", **page}),
        (acme.erase, {"subject": "nobody"}),
        (acme.hold, {"subject": "nobody", "reason": "x"}),
        (acme.export_subject, {"subject": "nobody", "reason": "x"}),
        (ada.for_outsider, {"user_id": "u", "thread": "t"}),
        (ada.start, {"agent": "nobody", "message": "x", "turn_id": "t", "data_subject": "s", "if_busy": "queue"}),
        (ada.chat, {"chat_id": chat.id, "link": "x"}),
        (ada.turn, {"turn_id": "x"}),
        (ada.list, {"archived": False, "agent": "x", **page}),
        (ada.requests, {"chat": chat.id, "details": False, **page}),
        (ada.answer, {"request_id": request.id, "text": "x"}),
        (ada.by_signal.grant, {"request_id": request.id, "tokens": 5}),
        (chat.send, {"message": "x", "after": "nothing", "agent": "x"}),
        (chat.fork, {"message": "x", "after": "nothing"}),
        (chat.retry, {"turn": "x"}),
        (chat.read, {"reason": "x", **page}),
        (chat.log, {"turn": "x", **page}),
        (chat.export, {"format": "json", "through": turn.id}),
        (signals.rename, {"title": "x"}),
        (signals.share, {"person": "nobody"}),
        (signals.unshare, {"link": "x"}),
        (signals.mark, {"mark": "read"}),
        (signals.remove_pin, {"pin_id": 1}),
        (signals.send_event, {"name": "x", "payload": "x"}),
        (turn.stream, {"offset": 0}),
    ]
    faults = []
    for method, sound in calls:
        for name, right in sound.items():
            for value, must_be_invalid in [*((v, True) for v in WRONG[type(right)]), *((v, False) for v in ODD)]:
                try:
                    result = await called(method, sound | {name: value})
                    if getattr(method, "__self__", None) is signals:
                        await result.outcome()  # a signal that the worker cannot read has none
                    problem = "accepted" if must_be_invalid else None
                except Refused as refusal:
                    problem = refusal.code if must_be_invalid and not isinstance(refusal, Invalid) else None
                except Exception as error:
                    problem = type(error).__name__
                if problem:
                    faults.append(f"{method.__name__}({name}={value!r:.20}): {problem}")
    assert not faults, "\n".join(faults)
