"""Who may do what: every kind of caller against every operation, written out from the rules.

A driver is `async def drive(operation, caller, target)`. It performs the named operation through one interface and
returns whatever came back, or raises something that has a refusal's `code`. With a system that runs `table_app()`:

    worlds = await build_worlds(system)
    assert await observed(worlds, operation, drive) == EXPECTED[operation]

`client_driver.py` defines each operation.
"""

import asyncio
from dataclasses import dataclass, replace

from sqlalchemy import select

from tests.scripted import Script
from tests.system import unique
from turnkeep import Budget, File, wait_for_event
from turnkeep.core.access import ROLES
from turnkeep.store.tables import shares
from turnkeep.worker import App

# SEES   allowed, and content came back          content  no_content_permission
# ok     allowed, and no content came back       forbid   forbidden
# absent a listing that leaves the chat out      reason   reason_required
# 404    not_found                               person   not_a_person
# exists already_exists
WITH_PERMISSION = """
                 owner   shared  team    former  link    other   reader  oper    admin   service foreign
facts            ok      ok      ok      ok      ok      ok      ok      ok      ok      ok      404
turn_facts       ok      ok      ok      ok      ok      ok      ok      ok      ok      ok      404
read             SEES    SEES    SEES    forbid  SEES    forbid  SEES    reason  reason  forbid  404
read_with_reason SEES    SEES    SEES    forbid  SEES    forbid  SEES    SEES    SEES    forbid  404
stream           SEES    SEES    SEES    forbid  SEES    forbid  SEES    reason  reason  forbid  404
result           SEES    SEES    SEES    forbid  SEES    forbid  SEES    reason  reason  forbid  404
log              SEES    SEES    SEES    forbid  SEES    forbid  SEES    reason  reason  forbid  404
state            ok      ok      ok      forbid  ok      forbid  ok      reason  reason  forbid  404
export           SEES    SEES    SEES    forbid  SEES    forbid  SEES    reason  reason  forbid  404
file             SEES    SEES    SEES    forbid  SEES    forbid  SEES    reason  reason  forbid  404
import           ok      ok      ok      ok      ok      ok      forbid  ok      ok      ok      ok
upload           ok      ok      ok      ok      ok      ok      forbid  ok      ok      ok      ok
pins             SEES    SEES    SEES    forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
notices          SEES    forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
shares           ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
list             SEES    SEES    SEES    absent  absent  absent  SEES    absent  absent  person  absent
search           SEES    SEES    SEES    absent  absent  absent  SEES    absent  absent  person  absent
request_details  ok      ok      ok      ok      ok      ok      ok      SEES    SEES    ok      absent
start            ok      ok      ok      ok      ok      ok      forbid  ok      ok      ok      ok
repeat_start     ok      exists  exists  exists  exists  exists  forbid  exists  exists  exists  ok
repeat_send      SEES    exists  exists  forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
send             ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
fork             ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
retry            ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
regenerate       ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
edit             ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
switch           ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
stop             ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
remove_pin       ok      ok      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  404
share            ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
create_link      ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
unshare          ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
rename           ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
mark             ok      ok      ok      forbid  forbid  forbid  ok      forbid  forbid  person  404
rate             ok      ok      ok      forbid  forbid  forbid  ok      forbid  forbid  forbid  404
rating_totals    forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  ok
commented_turns  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  ok
delete_turn      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      person  404
delete_chat      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      person  404
decide           forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  404
grant            forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  404
event            forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  404
audit            forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  SEES    forbid  absent
configure        forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
webhooks         forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
people           forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
put_person       forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
remove_person    forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  404
"""

WITHOUT_PERMISSION = """
                 owner   shared  team    former  link    other   reader  oper    admin   service foreign
facts            ok      ok      ok      ok      ok      ok      ok      ok      ok      ok      404
turn_facts       ok      ok      ok      ok      ok      ok      ok      ok      ok      ok      404
read             content content content content content content content content content content 404
read_with_reason content content content content content content content content content content 404
stream           content content content content content content content content content content 404
result           content content content content content content content content content content 404
log              content content content content content content content content content content 404
state            content content content content content content content content content content 404
export           content content content content content content content content content content 404
file             content content content content content content content content content content 404
import           content content content content content content content content content content content
upload           ok      ok      ok      ok      ok      ok      forbid  ok      ok      ok      ok
pins             content content content content content content content content content content 404
notices          content content content content content content content content content person  404
shares           ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
list             ok      absent  absent  absent  absent  absent  absent  absent  absent  person  absent
search           content content content content content content content content content person  content
request_details  ok      ok      ok      ok      ok      ok      ok      ok      ok      ok      absent
start            ok      ok      ok      ok      ok      ok      forbid  ok      ok      ok      ok
repeat_start     ok      exists  exists  exists  exists  exists  forbid  exists  exists  exists  ok
repeat_send      content content content content content content content content content content 404
send             content content content content content content content content content content 404
fork             content content content content content content content content content content 404
retry            content content content content content content content content content content 404
regenerate       content content content content content content content content content content 404
edit             content content content content content content content content content content 404
switch           content content content content content content content content content content 404
stop             ok      content content content content content content content content content 404
remove_pin       content content content content content content content content content content 404
share            content content content content content content content content content person  404
create_link      content content content content content content content content content person  404
unshare          ok      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  person  404
rename           content content content content content content content content content person  404
mark             ok      content content content content content content content content person  404
rate             content content content content content content content content content content 404
rating_totals    forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  ok
commented_turns  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  ok
delete_turn      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      person  404
delete_chat      forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      person  404
decide           content content content content content content content content content content 404
grant            forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  404
event            forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      ok      forbid  404
audit            forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  absent
configure        forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
webhooks         forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
people           forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
put_person       forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  ok
remove_person    forbid  forbid  forbid  forbid  forbid  forbid  forbid  forbid  ok      forbid  404
"""

# The owner was a member when they shared the chat. No tool is shown to guests, and no request is put to the sender.
GUESTS = """
                 owner   shared  team    former  link    other
facts            ok      ok      ok      404     404     404
turn_facts       ok      ok      ok      404     404     404
read             SEES    SEES    SEES    404     404     404
read_with_reason SEES    SEES    SEES    404     404     404
stream           SEES    SEES    SEES    404     404     404
result           SEES    SEES    SEES    404     404     404
log              ok      ok      ok      404     404     404
state            ok      ok      ok      404     404     404
export           SEES    SEES    SEES    404     404     404
file             SEES    SEES    SEES    404     404     404
import           404     404     404     404     404     404
upload           ok      ok      ok      ok      ok      ok
pins             SEES    SEES    SEES    404     404     404
notices          404     404     404     404     404     404
shares           404     404     404     404     404     404
list             SEES    SEES    SEES    absent  absent  absent
search           SEES    SEES    SEES    absent  absent  absent
request_details  absent  absent  absent  absent  absent  absent
start            ok      ok      ok      ok      ok      ok
repeat_start     ok      ok      ok      ok      ok      ok
repeat_send      SEES    exists  exists  404     404     404
send             ok      ok      ok      404     404     404
fork             ok      forbid  forbid  404     404     404
retry            ok      ok      ok      404     404     404
regenerate       ok      ok      ok      404     404     404
edit             ok      forbid  forbid  404     404     404
switch           ok      ok      ok      404     404     404
stop             ok      ok      ok      404     404     404
remove_pin       ok      ok      ok      404     404     404
share            404     404     404     404     404     404
create_link      404     404     404     404     404     404
unshare          404     404     404     404     404     404
rename           ok      forbid  forbid  404     404     404
mark             ok      ok      ok      404     404     404
rate             ok      ok      ok      404     404     404
rating_totals    404     404     404     404     404     404
commented_turns  404     404     404     404     404     404
delete_turn      ok      forbid  forbid  404     404     404
delete_chat      ok      404     forbid  404     404     404
decide           404     404     404     404     404     404
grant            404     404     404     404     404     404
event            404     404     404     404     404     404
audit            404     404     404     404     404     404
configure        404     404     404     404     404     404
people           404     404     404     404     404     404
put_person       404     404     404     404     404     404
remove_person    404     404     404     404     404     404
webhooks         404     404     404     404     404     404
"""

LISTINGS = ("list", "search", "request_details", "audit")
SECRET = "marzipan"
FIRST_TURN, FIRST_MESSAGE = "first", f"pin: {SECRET}"
SECOND_TURN, SECOND_MESSAGE = "second", f"tool {SECRET}"
EVENT = "paid"

_WORDS = {
    "not_found": "404",
    "not_a_person": "person",
    "no_content_permission": "content",
    "forbidden": "forbid",
    "reason_required": "reason",
    "already_exists": "exists",
}
_ALLOWED = ("SEES", "ok")


def _cells(grid, suffix):
    columns, *rows = (line.split() for line in grid.strip().splitlines())
    return {name: {f"{c}{suffix}": word for c, word in zip(columns, words, strict=True)} for name, *words in rows}


_WITH, _WITHOUT = _cells(WITH_PERMISSION, ""), _cells(WITHOUT_PERMISSION, " without permission")
_GUESTS = _cells(GUESTS, " as a guest")
EXPECTED = {operation: _WITH[operation] | _WITHOUT[operation] | _GUESTS[operation] for operation in _WITH}

# Each is named for their column. The link holder presents the link; the chat is shared with the reader.
_PEOPLE = {
    "owner": {},
    "shared": {},
    "team": {"teams": ["desk"]},
    "former": {},
    "link": {},
    "other": {},
    "reader": {"role": "reader"},
    "oper": {"role": "operator"},
    "admin": {"role": "admin"},
}


@dataclass(frozen=True)
class Caller:
    column: str
    tenant: str
    kind: str
    """`person` or `service`."""
    name: str


@dataclass(frozen=True)
class Target:
    """What an operation is aimed at. The fields after `link` are set for the operations that need them."""

    chat: str
    link: str | None
    """The secret to present: None for all but the link holder."""
    turn: str = SECOND_TURN
    request: str | None = None
    pin: int | None = None
    file: str | None = None
    person: str | None = None


async def waiter(message):
    return await wait_for_event(EVENT)


def table_app(script=None):
    script = script or Script()
    app = App()
    app.add(script.agent("support"), allow=ROLES)  # first, so that the console offers it by default
    app.add(waiter)
    app.add(script.agent("thrifty"), budget=Budget(tokens=1))
    return app


class World:
    """A tenant in which the owner has one chat with each agent. `helper` keeps the permission, and sets scenes."""

    def __init__(self, system, permitted, guests=False):
        self.permitted, self._guests = permitted, guests
        self.tenant, self._abroad = (system.chats.tenant(unique(name)) for name in ("acme", "globex"))
        self._owner, self._helper = self.tenant.as_person("owner"), self.tenant.as_person("helper")
        self._links, self._store = {}, system.chats.backend.store
        self.callers = [Caller(name, self.tenant.name, "person", name) for name in _PEOPLE]
        self.callers.append(Caller("service", self.tenant.name, "service", "service"))
        # An admin of another tenant, who has the owner's name.
        self.callers.append(Caller("foreign", self._abroad.name, "person", "owner"))
        if guests:
            self.callers = [caller for caller in self.callers if f"{caller.column} as a guest" in _GUESTS["facts"]]

    async def build(self):
        for tenant in (self.tenant, self._abroad):
            await tenant.configure(guest_turns_per_minute=None)
        await self._put_callers(content=True)
        for name in ("helper", "former"):
            await self.tenant.put_person(name, content=True, teams=["desk"])
        self._chat, self._thrifty, self._waiter = await asyncio.gather(
            self._shared_chat("support", FIRST_TURN), self._shared_chat("thrifty"), self._shared_chat("waiter")
        )
        await (await self._chat.send(SECOND_MESSAGE, turn_id=SECOND_TURN)).settled()
        await self.tenant.as_operator().chat(self._chat.id).read(reason=f"Looking into {SECRET}")
        await self._put_callers(content=self.permitted)
        for caller in self.callers if self._guests else ():
            await self.tenant.put_person(caller.name, role="guest", content=True, **_PEOPLE[caller.name])
        return self

    async def _put_owner(self, *, lifted=False):
        """While lifted, they are a member with the permission."""
        role = "guest" if self._guests and not lifted else "member"
        await self.tenant.put_person("owner", role=role, content=lifted or self.permitted)

    async def _put_callers(self, content):
        for name, details in _PEOPLE.items():
            await self.tenant.put_person(name, content=content, **details)
        await self.tenant.put_service("service", content=content)
        await self._abroad.put_person("owner", role="admin", content=content)

    async def _shared_chat(self, agent, turn_id=None):
        turn = await self._owner.start(agent, FIRST_MESSAGE, turn_id=turn_id)
        await turn.settled()
        chat = self._owner.chat(turn.chat_id)
        for audience in ({"person": "shared"}, {"person": "reader"}, {"team": "desk"}):
            await chat.share(**audience)
        self._links[chat.id] = (await chat.create_link()).secret
        return chat

    async def _after(self, chat, message):
        """The chat with one more turn, which has ended or waits."""
        turn = await self._helper.chat(chat.id).send(message, if_busy="interrupt")
        await turn.settled()
        requests = (await self._helper.requests(chat=chat.id)).rows
        return Target(chat.id, self._links[chat.id], turn.id, requests[0].id if requests else None)

    async def target(self, operation):
        """Set the scene in which an operation can succeed once."""
        target = Target(self._chat.id, self._links[self._chat.id])
        match operation:
            case "request_details" | "decide" | "stop":
                return await self._after(self._chat, f"refund {SECRET}")
            case "grant":
                return await self._after(self._thrifty, "tool order")
            case "event":
                return await self._after(self._waiter, "Wait")
            case "retry":
                return await self._after(self._chat, "fail badly")
            case "delete_chat":
                await self._put_owner(lifted=True)
                fork = await (await self._chat.fork("Hello", after=SECOND_TURN)).settled()
                await self._owner.chat(fork.chat_id).share(team="desk")
                await self._put_owner()
                return Target(fork.chat_id, None)
            case "regenerate" | "delete_turn":
                return await self._after(self._chat, "Hello")
            case "edit":
                await self._after(self._chat, "Hello")
                await self._put_owner(lifted=True)
                turn = await (await self._chat.send("Hello")).settled()
                await self._put_owner()
                return replace(target, turn=turn.id)
            case "switch":
                target = await self._after(self._chat, "Hello")
                await (await self._helper.chat(target.chat).regenerate(target.turn)).settled()
            case "file":
                helper = self._helper.chat(self._chat.id)
                turn = await helper.send("Hello", files=[File(SECRET.encode(), "text/plain")], if_busy="interrupt")
                return replace(target, file=(await turn.result()).message_parts[1].id)
            case "remove_pin":
                target = await self._after(self._chat, "pin: for a while")
                return replace(target, pin=(await self._helper.chat(target.chat).pins())[-1].id)
            case "send" | "fork" | "repeat_send":
                await self._after(self._chat, "Hello")
            case "share" | "unshare" | "put_person" | "remove_person":
                target = replace(target, person=unique("guest"))
                if operation != "put_person":
                    await self.tenant.put_person(target.person, content=True)
                if operation == "unshare":
                    await self._put_owner(lifted=True)
                    await self._chat.share(person=target.person)
                    await self._put_owner()
        return target

    async def _snapshot(self, target):
        page = await self._helper.chat(target.chat).read()
        people = (await self.tenant.people()).rows
        granted = await self._store.read(lambda tx: tx.all(select(shares).filter_by(chat_id=target.chat)))
        return page, sorted(granted), people, await self.tenant.settings()

    async def row(self, operation, drive):
        suffix = " as a guest" if self._guests else "" if self.permitted else " without permission"
        allowed = [caller for caller in self.callers if EXPECTED[operation][caller.column + suffix] in _ALLOWED]
        rest = [caller for caller in self.callers if caller not in allowed]

        # Those who are to be refused go together, since they must leave the scene as it was.
        target = await self.target(operation)
        before = await self._snapshot(target)
        words = await asyncio.gather(*(_cell(operation, drive, caller, target) for caller in rest))
        assert await self._snapshot(target) == before, f"{operation} changed something: {words}"

        for caller in allowed:
            words.append(await _cell(operation, drive, caller, target))
            if caller != allowed[-1] and operation in _USE_UP_THEIR_TARGET:
                target = await self.target(operation)
        return {caller.column + suffix: word for caller, word in zip(rest + allowed, words, strict=True)}


_USE_UP_THEIR_TARGET = ("send", "retry", "switch", "stop", "remove_pin", "decide", "grant", "event")


async def _cell(operation, drive, caller, target):
    try:
        response = repr(
            await drive(operation, caller, target if caller.column == "link" else replace(target, link=None))
        )
    except Exception as refusal:
        if not hasattr(refusal, "code"):
            raise
        assert SECRET not in str(refusal)
        return _WORDS.get(refusal.code, refusal.code)
    if SECRET in response:
        return "SEES"
    return "absent" if operation in LISTINGS and target.chat not in response else "ok"


async def build_worlds(system):
    worlds = World(system, permitted=True), World(system, permitted=False), World(system, permitted=True, guests=True)
    return await asyncio.gather(*(world.build() for world in worlds))


async def observed(worlds, operation, drive):
    permitted, unpermitted, guests = await asyncio.gather(*(world.row(operation, drive) for world in worlds))
    return permitted | unpermitted | guests
