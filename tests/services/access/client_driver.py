"""Each operation of the table, through the Python client."""

from tests.services.access.table import EVENT, FIRST_MESSAGE, FIRST_TURN, SECOND_MESSAGE, SECOND_TURN
from turnkeep import File
from turnkeep.core.stream import text_of


async def _streamed(turn):
    return text_of([event async for event in turn.stream()])


async def _bytes(fetching):
    return (await fetching).data


async def _applied(sending):
    (await (await sending).outcome()).raise_if_refused()


async def _settled(sending):
    return await (await sending).settled()


async def _answered(sending):
    return await (await sending).result()


# Each takes the caller's session, their handle on the chat, and the target.
CALLS = {
    "facts": lambda me, chat, at: chat.facts(),
    "turn_facts": lambda me, chat, at: chat.turn(at.turn).facts(),
    "read": lambda me, chat, at: chat.read(),
    "read_with_reason": lambda me, chat, at: chat.read(reason="A complaint"),
    "stream": lambda me, chat, at: _streamed(chat.turn(at.turn)),
    "result": lambda me, chat, at: chat.turn(at.turn).result(),
    "log": lambda me, chat, at: chat.log(),
    "state": lambda me, chat, at: chat.state(),
    "export": lambda me, chat, at: chat.export(),
    "file": lambda me, chat, at: _bytes(chat.file(at.file)),
    "import": lambda me, chat, at: me.import_chat("support", [{"role": "user", "content": "Hello"}]),
    "upload": lambda me, chat, at: me.upload(File(b"Hello")),
    "pins": lambda me, chat, at: chat.pins(),
    "notices": lambda me, chat, at: chat.reads(),
    "shares": lambda me, chat, at: chat.shares(),
    "list": lambda me, chat, at: me.list(),
    "request_details": lambda me, chat, at: me.requests(),
    "rating_totals": lambda me, chat, at: me.rating_totals(),
    "commented_turns": lambda me, chat, at: me.commented_turns(),
    "delete_turn": lambda me, chat, at: chat.turn(at.turn).delete(),
    "delete_chat": lambda me, chat, at: chat.delete(),
    "search": lambda me, chat, at: me.search("marz"),
    "audit": lambda me, chat, at: me.admin.audit(event="conversation.view.private"),
    "configure": lambda me, chat, at: me.admin.configure(reason_readers="operators"),
    "webhooks": lambda me, chat, at: me.admin.webhooks(),
    "people": lambda me, chat, at: me.admin.people(),
    "put_person": lambda me, chat, at: me.admin.put_person(at.person),
    "remove_person": lambda me, chat, at: me.admin.remove_person(at.person),
}
COMMANDS = {
    "start": lambda me, chat, at: _settled(me.start("support", "Hello")),
    "repeat_start": lambda me, chat, at: _settled(me.start("support", FIRST_MESSAGE, turn_id=FIRST_TURN)),
    "repeat_send": lambda me, chat, at: _answered(chat.send(SECOND_MESSAGE, turn_id=SECOND_TURN)),
    "send": lambda me, chat, at: _settled(chat.send("Hello")),
    "fork": lambda me, chat, at: _settled(chat.fork("Hello", after=SECOND_TURN)),
    "retry": lambda me, chat, at: _settled(chat.retry(at.turn)),
    "regenerate": lambda me, chat, at: _settled(chat.regenerate(at.turn)),
    "edit": lambda me, chat, at: _settled(chat.edit(at.turn, "Hello again")),
    "switch": lambda me, chat, at: _applied(chat.switch(at.turn)),
    "stop": lambda me, chat, at: _applied(chat.stop()),
    "remove_pin": lambda me, chat, at: _applied(chat.remove_pin(at.pin)),
    "share": lambda me, chat, at: _applied(chat.share(person=at.person)),
    "create_link": lambda me, chat, at: chat.create_link(),
    "unshare": lambda me, chat, at: _applied(chat.unshare(person=at.person)),
    "rename": lambda me, chat, at: _applied(chat.rename(f"All about {FIRST_MESSAGE}")),
    "mark": lambda me, chat, at: _applied(chat.pin()),
    "rate": lambda me, chat, at: _applied(chat.turn(at.turn).rate("up")),
    "decide": lambda me, chat, at: _applied(me.approve(at.request)),
    "grant": lambda me, chat, at: _applied(me.grant(at.request)),
    "event": lambda me, chat, at: _applied(chat.send_event(EVENT)),
}


def client_driver(chats, *, signals=False):
    async def drive(operation, caller, target):
        tenant = chats.tenant(caller.tenant)
        me = tenant.as_person(caller.name) if caller.kind == "person" else tenant.as_service(caller.name)
        me = me.by_signal if signals else me
        return await (CALLS | COMMANDS)[operation](me, me.chat(target.chat, link=target.link), target)

    return drive
