"""A random turn, and a way to run it with disturbances at chosen steps.

The model follows a plan of tool calls, and at the end answers with all that the tools told it. Each call has a name of
its own, which is its one argument, except for `tip`, whose calls are all alike.
"""

import asyncio
import itertools
import json
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from tests.fake_provider import Reply
from turnkeep import ask, idempotency_key, wait_for_event

_PRICES = {f"add-{number}": 10**number for number in range(10)}


@dataclass
class Plan:
    replies: list[list[tuple[str, str]]]
    """The calls of each of the model's replies: a tool and a name."""
    refused: set[str]
    """The calls that are denied, or whose question gets a no."""
    repeats_call_ids: bool

    @classmethod
    def drawn(cls, chance, *, repeats_call_ids):
        tools = ["add", "add", "refund", "refund", "pay_out", "consult", "tip", "tip"]
        chance.shuffle(tools)
        calls = [(tool, "coin" if tool == "tip" else f"{tool}-{number}") for number, tool in enumerate(tools)]
        cuts = [0, *sorted(chance.sample(range(1, len(calls)), 2)), len(calls)]
        replies = [calls[start:end] for start, end in itertools.pairwise(cuts)] + [[("checkout", "checkout")]]
        refused = {chance.choice([name for tool, name in calls if tool == "refund"])}
        refused |= {name for tool, name in calls if tool == "pay_out" and chance.random() < 0.3}
        return cls(replies, refused, repeats_call_ids)

    def names(self, *tools):
        return [name for reply in self.replies for tool, name in reply if tool in tools]

    @property
    def own_requests(self):
        return [f"model {number}" for number in range(len(self.replies) + 1)]

    @property
    def model_steps(self):
        return [*self.own_requests, "expert 0", "expert 1"]

    @property
    def tool_steps(self):
        return [*self.names("add", "refund", "pay_out", "checkout"), "note"]

    @property
    def decisions(self):
        return self.names("refund", "pay_out", "checkout")

    @property
    def effects(self):
        total = sum(_PRICES[name] for name in self.names("add"))
        done = [name for name in self.names("refund", "pay_out", "tip") if name not in self.refused]
        return Counter([*done, "note", f"charged {total}"])


@dataclass
class Basket:
    prices: list[int] = field(default_factory=list)


class Errand:
    """`disturbances` maps a step, or `deciding NAME`, to what happens when it is first reached.

    At a model's step: `crash`, `outage`, `broken stream`, or `refusal`, after which the turn is retried.
    At a tool's: `crash` or `wait`. At a decision: `deploy`. Each new worker has renamed agents, and the
    opposite approval policy for the calls that have been shown or have finished.
    """

    def __init__(self, plan, kind, desk, disturbances):
        self._plan, self._kind, self._desk = plan, kind, desk
        self.disturbances = dict(disturbances)
        """Those that have not happened yet."""
        self._waiting_tools = {step for step, what in disturbances.items() if what == "wait"}
        self._crash_is_due = asyncio.Event()
        self._workers, self._replies = itertools.count(), itertools.count()
        self._seen = set()
        self.shown, self.approved = Counter(), set()
        self.ran_unapproved = []
        self.effects = defaultdict(list)
        """By idempotency key, as a service that acts once would hold them."""
        self.unfinished_at_a_crash = set()
        """The calls that the log did not show as finished when a worker was killed. Only they may run again."""
        self.replies_given = Counter()
        kind.provider.replies = [self._reply]

    async def _reach(self, step):
        disturbance = self.disturbances.pop(step, None)
        if disturbance == "crash":
            self._crash_is_due.set()
            await asyncio.Future()
        return disturbance

    async def _reply(self, request):
        made = len(request.said("call"))
        self._seen.update(text.partition(":")[0] for text in request.said("tool"))
        if any("expert" in text for text in request.said("system")):
            step, calls = f"expert {made}", [] if made else [("note", "note")]
        else:
            number = list(itertools.accumulate(map(len, self._plan.replies), initial=0)).index(made)
            step, calls = f"model {number}", [*self._plan.replies, []][number]
        match await self._reach(step):
            case "outage":
                return Reply("Busy", status=503)
            case "broken stream":
                return Reply("Half a", ending="drop")
            case "refusal":
                return Reply("No credit", status=402)
        self.replies_given[step] += 1
        tag = "" if self._plan.repeats_call_ids else f"{next(self._replies)}x"
        text = f"At {step}." if calls else json.dumps(sorted(request.said("tool")))
        return Reply(text, [(tool, {"input": name}) for tool, name in calls], tag=tag)

    async def _begin(self, name):
        await self._reach(name)
        if name in self._waiting_tools:
            await wait_for_event(name)

    def _act(self, name, effect=None):
        if name in self._plan.decisions and name not in self.approved:
            self.ran_unapproved.append(name)
        self.effects[idempotency_key()].append(effect or name)
        return f"{effect or name}: done"

    def _agent(self):
        kind, version, seen = self._kind, next(self._workers), frozenset(self._seen)

        async def add(state, input: str) -> str:
            await self._begin(input)
            state.prices.append(_PRICES[input])
            return f"{input}: added"

        async def tip(input: str) -> str:
            return self._act(input)

        async def refund(input: str) -> str:
            await self._begin(input)
            return self._act(input)

        async def pay_out(input: str) -> str:
            await self._begin(input)
            return self._act(input) if await ask(input, ["yes", "no"]) == "yes" else f"{input}: kept"

        async def checkout(state, input: str) -> str:
            await self._begin(input)
            return self._act(input, f"charged {sum(state.prices)}")

        async def note(input: str) -> str:
            await self._begin(input)
            return self._act(input)

        expert = kind.agent(note, name=f"expert {version}", instructions="You are the expert.")

        async def consult(input: str) -> str:
            return await kind.run(expert, input)

        approval = {
            refund: lambda arguments: arguments["input"] not in seen,
            add: lambda arguments: arguments["input"] in seen,
            checkout: "checkout" not in seen,
        }
        consulting = expert.as_tool("consult", "Ask.") if kind.api == "responses" and not kind.is_pydantic else consult
        tools = add, tip, refund, pay_out, checkout, consulting
        return kind.agent(*tools, approval=approval, name=f"clerk {version}", instructions="You are the clerk.")

    async def _new_worker(self):
        await self._desk.serve(self._agent(), deps=lambda turn: Basket())

    async def _crash_when_due(self):
        while await self._crash_is_due.wait():
            self._crash_is_due.clear()
            log = (await self._desk.chat.log()).rows
            finished = Counter(json.loads(entry.arguments)["input"] for entry in log if entry.result is not None)
            planned = Counter(["note", *(name for reply in self._plan.replies for _, name in reply)])
            self.unfinished_at_a_crash.update(planned - finished)
            await self._new_worker()

    async def _decide(self, request):
        olga = self._desk.olga
        if request.kind == "event":
            await olga.chat(request.chat_id).send_event(request.name)
            return
        name = request.question or json.loads(request.arguments)["input"]
        self.shown[name] += 1
        self._seen.add(name)
        if self.disturbances.pop(f"deciding {name}", None):
            await self._new_worker()
        if agreed := name not in self._plan.refused:
            self.approved.add(name)
        if request.kind == "question":
            await olga.answer(request.id, "yes" if agreed else "no")
        else:
            await (olga.approve(request.id) if agreed else olga.deny(request.id))

    async def run(self):
        """Returns the answer."""
        await self._new_worker()
        turn, retries = await self._desk.start("Run my errands"), list(self.disturbances.values()).count("refusal")
        crashing = asyncio.create_task(self._crash_when_due())
        try:
            while True:
                if requests := await self._desk.open_requests(turn):
                    await self._decide(requests[0])
                elif retries and (await turn.result()).error_code == "provider_refused":
                    turn, retries = await self._desk.chat.retry(), retries - 1
                else:
                    return await self._desk.answer(turn)
        finally:
            crashing.cancel()


def disturbances_for(plan, chance: random.Random):
    """Between them they put each disturbance at each step where it can happen."""
    tool_steps = [step for step in plan.tool_steps if step not in plan.refused or step.startswith("pay_out")]
    deploys = {f"deciding {name}": "deploy" for name in plan.decisions}
    everywhere = [
        dict.fromkeys(plan.model_steps, "outage"),
        dict.fromkeys(plan.model_steps, "broken stream"),
        dict.fromkeys(plan.own_requests, "refusal"),
        dict.fromkeys(tool_steps, "wait"),
        deploys,
    ]
    yield from everywhere
    steps = plan.model_steps + tool_steps
    chance.shuffle(steps)
    for first in range(0, len(steps), 2):  # a turn that has crashed three times is held back for some seconds
        others = [each for kind in everywhere for each in kind.items() if chance.random() < 0.1]
        yield dict(others) | dict.fromkeys(steps[first : first + 2], "crash")
