"""One workflow for each person's list. It holds facts only, and serves pages by query."""

from temporalio import workflow
from temporalio.common import RawValue

from turnkeep.core import wire
from turnkeep.core.listing import Found, Listing, ListState, Query, RowBatch
from turnkeep.workflows.arguments import first_as
from turnkeep.workflows.resets import on_reset, was_reset_to_its_start

# A cold query replays the run's signals, and a new run rewrites every row: this weighs one against the other.
RUN_SIGNALS, ROWS_A_SIGNAL = 20, 1000


@workflow.defn(name=wire.CHAT_LIST, sandboxed=False)
class ChatList:
    @workflow.init
    def __init__(self, *args: RawValue) -> None:
        is_carried = workflow.info().continued_run_id  # anyone could start a list with a copy of an old state
        state = first_as(ListState, args) if is_carried else None
        self._listing = Listing(state or ListState())
        self._signals, self._was_reset = 0, False
        on_reset(self._note_reset)

    def _note_reset(self) -> None:
        """The list may have lost rows, so it ends, and the next call rebuilds it."""
        self._was_reset = True

    @workflow.run
    async def run(self, *args: RawValue) -> None:
        if was_reset_to_its_start():
            self._note_reset()
        await workflow.wait_condition(lambda: self._was_reset or self._is_due())
        if not self._was_reset:
            workflow.continue_as_new(self._listing.state())

    def _is_due(self) -> bool:
        enough = self._signals >= RUN_SIGNALS + len(self._listing) // ROWS_A_SIGNAL
        return enough or workflow.info().is_continue_as_new_suggested()

    @workflow.signal(name=wire.ROWS_SIGNAL)
    def rows(self, *args: RawValue) -> None:
        self._signals += 1
        if batch := first_as(RowBatch, args):
            self._listing.apply(batch)

    @workflow.query(name=wire.PAGE_QUERY)
    def page(self, query: Query) -> Found:
        return Found([], whole=False) if self._was_reset else self._listing.page(query)
