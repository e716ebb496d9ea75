"""`App`: a worker's agents, and all the wiring that runs them, alone or as a plugin of another Temporal worker."""

import asyncio
import logging
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

import uvloop
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import Worker, WorkerConfig

from turnkeep.activities.admit import Admission
from turnkeep.activities.attempt import OnError, Shared
from turnkeep.activities.capacity import MAX_TURNS, Capacity
from turnkeep.activities.dispatch import Dispatches
from turnkeep.activities.heartbeats import Heartbeats
from turnkeep.activities.offers import Offers
from turnkeep.activities.turn import Turns
from turnkeep.activities.upkeep import Upkeep
from turnkeep.activities.user_workflows import UserWorkflows
from turnkeep.activities.worker_options import temporal_options
from turnkeep.agents.inputs import Deps
from turnkeep.agents.roster import Registered, register
from turnkeep.agents.run import TurnContext
from turnkeep.agents.threads import ToolThreads
from turnkeep.client.chats import Chats
from turnkeep.codecs.activations import ignore_foreign_metadata
from turnkeep.core.journal import Decider
from turnkeep.core.refusals import Misconfigured, TurnkeepError
from turnkeep.core.usage import Budget
from turnkeep.core.window import History
from turnkeep.ops import health
from turnkeep.ops.collector import ease_collector
from turnkeep.ops.logs import start_logging
from turnkeep.ops.monitor import monitoring
from turnkeep.settings import Settings
from turnkeep.transport.backend import Backend, open_backend
from turnkeep.transport.dispatches import keep_dispatching
from turnkeep.transport.recovery import watch_for_restores
from turnkeep.transport.schedule import schedule_sweeps
from turnkeep.transport.search_attributes import SearchAttributes
from turnkeep.workflows.chat_list import ChatList
from turnkeep.workflows.conversation import Conversation
from turnkeep.workflows.outward import Dispatching, WorkflowWatch
from turnkeep.workflows.upkeep import Erasure, Sweep

logger = logging.getLogger("turnkeep")

WORKFLOWS: list[type] = [Conversation, ChatList, Sweep, Erasure, Dispatching, WorkflowWatch]


class App(SimplePlugin):
    def __init__(
        self,
        agents: Iterable[Any] = (),
        *,
        settings: Settings | None = None,
        max_turns: int = MAX_TURNS,
        worker_options: WorkerConfig | None = None,
        workflow_converter: DataConverter = DataConverter.default,
    ) -> None:
        """Each agent is added under its own name. `worker_options` go to Temporal's `Worker`.

        A worker takes as many turns as its event loop can carry, and never more than `max_turns`.
        `run_workflow` uses your Temporal client if the app is given one, and otherwise `workflow_converter`.
        """
        super().__init__("turnkeep")
        self._settings, self._max_turns = settings, max_turns
        self._worker_options = temporal_options(max_turns, worker_options or {})
        self._agents: dict[str, Registered] = {}
        self._is_hosted = False
        self._workflow_converter = workflow_converter
        self.on_error: OnError | None = None
        """Is given the exception that fails a turn. Its text may hold content and secrets."""
        for agent in agents:
            self.add(agent)

    def add(
        self,
        agent: Any,
        *,
        name: str | None = None,
        description: str = "",
        history: History | None = None,
        continue_from: Sequence[str] = (),
        router: bool = False,
        input_schema: Mapping[str, Any] | None = None,
        flow: bool = False,
        deps: Deps | None = None,
        state: type | None = None,
        budget: Budget | None = None,
        time_limit: timedelta = timedelta(minutes=30),
        stream: bool | None = None,
        max_requests: int = 50,
        retry_for: timedelta = timedelta(minutes=10),
        wait_limit: timedelta | None = None,
        decided_by: Decider | Mapping[str, Decider] = "operators",
        allow: Sequence[str] | None = None,
        show_tools: Sequence[str] = (),
        show_state: bool = False,
    ) -> None:
        """Offer an agent.

        `continue_from` names the agents whose chats it may take over; any agent may follow the `router`.
        A `flow` runs only as a one-off job. `deps` builds its dependencies from each turn's `TurnContext`.
        `state` is the type of a value that lasts from turn to turn: `turn.state`, and the dependencies by default.
        A turn waits for an operator on reaching its `budget`, and fails after `time_limit` without a wait.
        By default its text streams unless a guardrail or a validator may yet reject it: `stream` overrules that.
        It makes at most `max_requests` model requests, and tries each again for `retry_for` if the provider fails.
        After `wait_limit` with no decision, an approval is denied, and any other request fails the turn.
        `decided_by` puts approvals and questions to "operators" or the turn's "sender": all of them, or by tool.
        `allow` names the roles, and teams as "team:NAME", that may use it: by default all but guests.
        A guest sees the arguments, results and files only of the tools in `show_tools`, and the `state` only
        with `show_state`.
        """
        added = register(
            agent,
            self._agents.values(),
            name=name,
            description=description,
            history=history or History(),
            continue_from=continue_from,
            router=router,
            input_schema=input_schema,
            flow=flow,
            deps=deps,
            state=state,
            budget=budget,
            time_limit=time_limit,
            stream=stream,
            max_requests=max_requests,
            retry_for=retry_for,
            wait_limit=wait_limit,
            decided_by=decided_by,
            allow=allow,
            show_tools=show_tools,
            show_state=show_state,
        )
        self._agents[added.entry.name] = added

    @asynccontextmanager
    async def running(
        self, settings: Settings | None = None, *, temporal: Client | None = None
    ) -> AsyncIterator[Chats]:
        """Run the worker for the length of the block, which gets a client. Running turns get time to finish."""
        settings = settings or self._settings or Settings.from_env()
        async with open_backend(settings, temporal, lazy=False) as backend, self._working(backend, temporal):
            yield Chats(backend)

    @asynccontextmanager
    async def _working(self, backend: Backend, users_client: Client | None) -> AsyncIterator[None]:
        store, settings = backend.store, backend.settings
        if any(agent.adapter.kind == "openai_agents" for agent in self._agents.values()):
            asyncio.get_running_loop().set_default_executor(ToolThreads())  # where that SDK runs sync tools
        offers = Offers(store, settings.task_queue, [agent.entry for agent in self._agents.values()])
        attributes = SearchAttributes(backend.temporal)
        capacity, heartbeats = Capacity(self._max_turns), Heartbeats(backend.temporal)
        admission = Admission(store, offers, attributes, backend.tracing)
        users_client = users_client or Client(
            backend.temporal.service_client,
            namespace=backend.temporal.namespace,
            data_converter=self._workflow_converter,
        )
        workflows = UserWorkflows(backend, users_client)
        shared = Shared(store, self._report, backend.tracing, workflows=workflows)
        turns = Turns(self._agents, offers, capacity, heartbeats, shared)
        upkeep = Upkeep(backend)
        worker = Worker(
            backend.temporal,
            task_queue=settings.task_queue,
            workflows=WORKFLOWS,
            activities=[
                admission.admit,
                turns.run_turn,
                upkeep.sweep,
                upkeep.finish_erasure,
                Dispatches(backend).deliver,
                workflows.check,
            ],
            **self._worker_options,  # type: ignore[misc]
        )
        ignore_foreign_metadata(worker)
        await offers.announce()
        await attributes.register()
        jobs = [
            asyncio.create_task(schedule_sweeps(backend.temporal, settings)),
            asyncio.create_task(keep_dispatching(backend)),
            asyncio.create_task(watch_for_restores(backend)),
            asyncio.create_task(offers.keep_announcing()),
            asyncio.create_task(attributes.keep_checking()),
            asyncio.create_task(capacity.keep_measuring()),
        ]
        try:
            async with heartbeats.standing_by(), worker:
                yield
        finally:
            for task in (background := [*jobs, *shared.title_requests]):
                task.cancel()
            await asyncio.wait(background)
            await offers.leave()
            with suppress(TurnkeepError):
                await store.renew_stamp()

    def _report(self, turn: TurnContext, error: BaseException) -> None:
        if self.on_error:
            self.on_error(turn, error)

    async def serve(self, settings: Settings | None = None) -> None:
        """Run until SIGTERM or SIGINT."""
        stopping = asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        backend: Backend | None = None

        async def readiness() -> dict[str, bool]:
            return await health.readiness(backend) if backend and not stopping.is_set() else {"serving": False}

        async with monitoring(readiness), self.running(settings) as chats:
            backend = chats.backend
            ease_collector()
            logger.info("Serving %s", ", ".join(self._agents) or "no agents")
            await stopping.wait()
            logger.info("Stopping once the running turns have finished")

    def run(self, settings: Settings | None = None) -> None:
        """The whole of a worker process's `main`."""
        start_logging()
        uvloop.run(self.serve(settings))

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        own_queue = (self._settings or Settings.from_env()).task_queue
        if config.get("task_queue") == own_queue:
            raise Misconfigured(
                f"turnkeep runs beside this worker, on a task queue of its own, but both use {own_queue!r}. "
                "Set TURNKEEP_TASK_QUEUE to another name."
            )
        return config

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """As a plugin it shares the host's connection and lifetime, and leaves its converter and settings alone."""
        async with AsyncExitStack() as stack:
            if not self._is_hosted:  # as a client's plugin, it is offered each of that client's workers
                self._is_hosted = True
                stack.callback(setattr, self, "_is_hosted", False)
                await stack.enter_async_context(self.running(temporal=worker.client))
            await next(worker)
