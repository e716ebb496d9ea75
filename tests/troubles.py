"""Agents whose turns go wrong, for the tests of how each shell shows that.

`troubled` talks to a provider: `cut FINISH` gets an answer that ends so, and `outage NAME` gets 429 until
`troubles.mend(NAME)`. `fail TEXT` has a tool raise. `payer` asks before it pays out `troubles.balance`.
"""

from contextlib import asynccontextmanager

from pydantic_ai import Agent

from tests.fake_provider import FakeProvider, Reply
from turnkeep import ask

HALF = "Take two tablets, but never"
SECRET = "postgresql://app:secret@db"


class Troubles:
    def __init__(self):
        self.balance, self._mended = 10, set()

    def mend(self, name):
        self._mended.add(name)

    def reply(self, request):
        last = request.body["messages"][-1]
        verb, _, rest = last["content"].partition(" ")
        if verb == "cut":
            return Reply(HALF, finish=rest)
        if verb == "outage" and rest not in self._mended:
            return Reply("Slow down", status=429, headers={"retry-after": "2"})
        return Reply(calls=[("connect", {"name": rest})]) if verb == "fail" else "All is well."

    async def connect(self, name: str) -> str:
        if name not in self._mended:
            raise RuntimeError(f"{SECRET} {name}")
        return "connected"

    async def payer(self, message):
        return await ask(f"Pay out {self.balance}?", ["Yes", "No"])

    async def asked_again(self, sender, operator):
        """A turn that waits for a second yes, since the first was for another amount."""
        turn = await sender.start("payer", "Pay")
        await turn.settled()
        [first] = (await operator.requests(chat=turn.chat_id)).rows
        self.balance += 9000
        await operator.answer(first.id, "Yes")
        await turn.settled()
        [second] = (await operator.requests(chat=turn.chat_id)).rows
        assert second.asked_again_because and not first.asked_again_because
        return second


@asynccontextmanager
async def troubles_in(app):
    troubles = Troubles()
    async with FakeProvider(troubles.reply) as provider:
        model = provider.pydantic_model()
        model.client.max_retries = 0
        app.add(Agent(model, name="troubled", tools=[troubles.connect]))
        app.add(troubles.payer, name="payer")
        yield troubles
