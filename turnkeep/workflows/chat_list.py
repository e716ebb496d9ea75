"""One workflow for each person's list, and each team's. It holds facts only, and serves pages by query."""

from temporalio import workflow
from temporalio.common import RawValue

from turnkeep.core import wire
from turnkeep.core.listing import Batch, Found, Listing, ListState, Query

# A cold query replays the run's signals, and a new run rewrites every row: this weighs one against the other.
RUN_SIGNALS, ROWS_A_SIGNAL = 20, 1000


@workflow.defn(name=wire.CHAT_LIST, sandboxed=False)
class ChatList:
    @workflow.init
    def __init__(self, *args: RawValue) -> None:
        state = args and workflow.payload_converter().from_payload(args[0].payload, ListState)
        self._listing = Listing(state or ListState())
        self._signals = 0

    @workflow.run
    async def run(self, *args: RawValue) -> None:
        await workflow.wait_condition(self._is_due)
        workflow.continue_as_new(self._listing.state())

    def _is_due(self) -> bool:
        enough = self._signals >= RUN_SIGNALS + len(self._listing) // ROWS_A_SIGNAL
        return enough or workflow.info().is_continue_as_new_suggested()

    @workflow.signal(name=wire.ROWS_SIGNAL)
    def rows(self, *args: RawValue) -> None:
        self._signals += 1
        if batch := args and workflow.payload_converter().from_payload(args[0].payload, Batch):
            self._listing.apply(batch)

    @workflow.query(name=wire.PAGE_QUERY)
    def page(self, query: Query) -> Found:
        return self._listing.page(query)
