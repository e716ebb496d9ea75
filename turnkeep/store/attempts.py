"""What an attempt at a turn reads and writes. It claims an epoch, and every write of it checks that epoch."""

import uuid
from collections.abc import Callable, Sequence

from msgspec import Struct
from sqlalchemy import bindparam, select, update

from turnkeep.core.carrying import Pair
from turnkeep.core.catalog import Catalog
from turnkeep.core.commands import Turn, checked
from turnkeep.core.endings import Ending, Failure
from turnkeep.core.journal import Call, Decision, Step, Wait
from turnkeep.core.refusals import Corrupt, OtherAgent, TurnkeepError
from turnkeep.core.stream import Event
from turnkeep.core.usage import Usage
from turnkeep.core.window import History, Summary
from turnkeep.core.wire import Snapshot, Work
from turnkeep.store import history, lifecycle, log, members, pins, requests, retries, sending, stream, subjects, turns
from turnkeep.store.records import ChatRow, TenantRow, TurnRow, as_json, usage_of
from turnkeep.store.standing import load_chat, oldest_kept, stand
from turnkeep.store.tables import chats
from turnkeep.store.tables import turns as turns_table
from turnkeep.store.transaction import Tx, UpdateFrom, brief
from turnkeep.store.wakeups import text_topic

MAX_ATTEMPTS = 12

_THIS_CHAT = chats.c.id == bindparam("chat")
_CLAIM = UpdateFrom(chats, ("epoch", "attempts"), _THIS_CHAT)
_EPOCH = select(chats.c.epoch).where(_THIS_CHAT, chats.c.epoch == bindparam("epoch"))
_HOLD_EPOCH = _EPOCH.with_for_update(read=True)
_FREE_EPOCHS = (
    select(chats.c.id, chats.c.epoch)
    .where(chats.c.id.in_(bindparam("chats", expanding=True)))
    .with_for_update(read=True, skip_locked=True)
)
_SET_COVERS = UpdateFrom(turns_table, ("summary_covers",), *turns.NUMBERED)


class Superseded(TurnkeepError):
    """The turn was stopped, erased or taken over by another attempt."""


class Claim(Struct, kw_only=True):
    tenant: TenantRow
    chat: ChatRow
    turn: TurnRow
    message: str
    subject: str | None
    pairs: list[Pair]
    pins: list[str]
    summary: Summary | None
    events: list[Event] = []
    steps: dict[str, Step] = {}
    decisions: list[Decision] = []
    """Oldest first. Several may share a key."""

    @property
    def origin(self) -> tuple[str, str]:
        """The chat ID and turn ID from which idempotency keys are made. A retry has those of the turn it repeats."""
        return self.turn.retry_chat_id or self.chat.id, self.turn.retry_of or self.turn.id

    @property
    def is_first_attempt(self) -> bool:
        return self.chat.round == 0 and self.chat.attempts == 1

    @property
    def earlier(self) -> int:
        """How many turns before this one could be carried, were there no limit."""
        return self.turn.number - 1 - self.chat.failed


class Progress(Struct):
    """What an attempt has done since its last write."""

    events: list[Event] = []
    steps: dict[str, Step] = {}
    calls: dict[str, Call] = {}

    def __bool__(self) -> bool:
        return bool(self.events or self.steps or self.calls)


@brief
def made(tx: Tx, chat_id: str, work: Work) -> int:
    """How many attempts this work has had, if it is still open."""
    found = load_chat(tx, chat_id)
    return found[1].attempts if found and found[1].snapshot(found[0]).work == work else 0


@brief
def claim(tx: Tx, chat_id: str, work: Work, history_of: Callable[[str], History | None]) -> Claim | Snapshot:
    """The turn and all that it is given, or the chat's state if this work is no longer open."""
    if (found := load_chat(tx, chat_id, lock=True)) is None:
        return Snapshot()
    tenant, chat = found
    if chat.snapshot(tenant).work != work:
        return chat.snapshot(tenant)
    turn, oldest = turns.numbered(tx, chat.id, work.turn, whole=True), oldest_kept(tx, tenant.retention, chat.id)
    if (wanted := history_of(turn.agent)) is None:
        problem = Failure("agent_missing", f"The worker has no agent named {turn.agent!r}.")
    elif chat.attempts >= MAX_ATTEMPTS:
        problem = Failure(
            "crashed", f"The turn was started {MAX_ATTEMPTS} times and never finished. It may be crashing its worker."
        )
    elif turn.created_at < oldest:
        problem = lifecycle.EXPIRED
    elif chat.round and members.is_removed(tx, turn.sender_id):  # its tools would act for whoever has the name now
        problem = Failure("access_lost", "Its sender was removed while the turn waited.")
    else:
        try:
            return _claimed(tx, tenant, chat, turn, wanted, oldest)
        except Corrupt as corrupt:
            problem = Failure("corrupt", str(corrupt))
    lifecycle.cut_short(tx, tenant, chat, problem)
    lifecycle.save(tx, chat)
    return chat.snapshot(tenant)


def _claimed(tx: Tx, tenant: TenantRow, chat: ChatRow, turn: TurnRow, wanted: History, oldest: int) -> Claim:
    chat.epoch, chat.attempts = chat.epoch + 1, chat.attempts + 1
    _CLAIM.run(tx, chat, chat=chat.id)
    summary = history.summary_before(tx, chat.id, turn.number, oldest) if wanted.compact == "summarize" else None
    after = summary.through if summary else 0
    claimed = Claim(
        tenant=tenant,
        chat=chat,
        turn=turn,
        message=turns.message_of(tx.key(chat.id), turn),
        subject=subjects.name_of(tx, chat),
        pairs=history.pairs(tx, chat.id, wanted, after=after, before=turn.number, oldest=oldest),
        pins=[pin.text for pin in pins.of_chat(tx, chat.id, oldest) if pin.id < turn.number],
        summary=summary,
    )
    if summary:
        turn.summary_covers = summary.covers
        _SET_COVERS.run(tx, turn, chat=chat.id, turn=turn.number)
    if turn.retry_of and claimed.is_first_attempt:
        retries.inherit(tx, turn)
    if turn.retry_of or not claimed.is_first_attempt:
        claimed.events, claimed.steps = stream.events(tx, chat.id, turn.number), stream.steps(tx, chat.id, turn.number)
        claimed.decisions = requests.decisions(tx, chat.id, turn.number)
    return claimed


@brief
def check(tx: Tx, claimed: Claim, *, hold: bool = False) -> None:
    if not tx.one(_HOLD_EPOCH if hold else _EPOCH, chat=claimed.chat.id, epoch=claimed.chat.epoch):
        raise Superseded


def _write(tx: Tx, *written: tuple[Claim, Progress]) -> None:
    stream.append(tx, [(claimed.turn, event) for claimed, progress in written for event in progress.events])
    for claimed, progress in written:
        if progress.events:
            tx.topics.add(text_topic(claimed.chat.id))
        if progress.steps:
            stream.write_steps(tx, claimed.chat.id, claimed.turn.number, progress.steps)
        if progress.calls:
            log.write(tx, claimed.turn, progress.calls.values())


@brief
def save_together(tx: Tx, written: Sequence[tuple[Claim, Progress]]) -> set[str]:
    """Returns the chats that were written. One that is locked or superseded is left out, and holds up no other."""
    epochs = {row[0]: row[1] for row in tx.all(_FREE_EPOCHS, chats=[claimed.chat.id for claimed, _ in written])}
    _write(tx, *(each for each in written if epochs.get(each[0].chat.id) == each[0].chat.epoch))
    # A superseded attempt may share its chat with its successor: then both write for themselves too.
    stale = {claimed.chat.id for claimed, _ in written if epochs.get(claimed.chat.id) != claimed.chat.epoch}
    return epochs.keys() - stale


@brief
def save_progress(tx: Tx, claimed: Claim, progress: Progress) -> None:
    check(tx, claimed, hold=True)
    _write(tx, (claimed, progress))


def save_summary(tx: Tx, claimed: Claim, summary: Summary) -> None:
    check(tx, claimed, hold=True)
    history.put_summary(tx, claimed.chat.id, summary)
    claimed.turn.summary_covers = summary.covers
    _SET_COVERS.run(tx, claimed.turn, chat=claimed.chat.id, turn=claimed.turn.number)


def _locked(tx: Tx, claimed: Claim) -> tuple[TenantRow, ChatRow]:
    found = load_chat(tx, claimed.chat.id, lock=True)
    if found is None or found[1].epoch != claimed.chat.epoch:
        raise Superseded
    return found


@brief
def finish(tx: Tx, claimed: Claim, progress: Progress, ending: Ending) -> Snapshot:
    tenant, chat = _locked(tx, claimed)
    is_kept = ending.state == "failed" or claimed.turn.retry_of  # a retry goes on from the journal
    _write(tx, (claimed, progress if is_kept else Progress(progress.events, {}, progress.calls)))
    lifecycle.end_current(tx, tenant, chat, ending)
    lifecycle.save(tx, chat)
    return chat.snapshot(tenant)


@brief
def suspend(tx: Tx, claimed: Claim, progress: Progress, waits: Sequence[Wait], usage: Usage) -> Snapshot:
    tenant, chat = _locked(tx, claimed)
    _write(tx, (claimed, progress))
    lifecycle.meter(tx, chat, usage)
    requests.wait(tx, chat, claimed.turn, waits)
    return chat.snapshot(tenant)


@brief
def pause(tx: Tx, claimed: Claim, progress: Progress, usage: Usage) -> None:
    """End an attempt for a provider's back-off. The turn stays running, and the pause uses up no attempt."""
    _, chat = _locked(tx, claimed)
    _write(tx, (claimed, progress))
    lifecycle.meter(tx, chat, usage)
    chat.epoch, chat.attempts = chat.epoch + 1, 1
    lifecycle.save(tx, chat, publish=False)


def hand_over(tx: Tx, claimed: Claim, agent: str, message: str, catalog: Catalog) -> str:
    """Queue a turn for another agent, as sent by the sender of the router's turn. Only the first call counts."""
    tenant, chat = _locked(tx, claimed)
    turn = turns.numbered(tx, chat.id, claimed.turn.number)
    if turn.handed_over_to:
        return turn.handed_over_to
    router = catalog.find(turn.agent)
    if not (router and router.router) or catalog.find(agent.strip()) is router:
        raise OtherAgent("Only the agent that is registered as the router can hand over, and only to another agent.")
    sender, turn_id = turn.sender_in(tenant), str(uuid.uuid4())
    following = checked(Turn(id=turn_id, chat=chat.id, actor=sender, text=message, agent=agent, if_busy="queue"))
    sending.send(tx, stand(tx, sender, chat.id), following, catalog, by_router=turn)
    tx.run(update(turns_table).where(*turns.NUMBERED).values(handed_over_to=turn_id), chat=chat.id, turn=turn.number)
    return turn_id


def save_title(tx: Tx, turn: TurnRow, title: str | None, usage: Usage, call: Call) -> None:
    """Meter and log the request on its turn, which may have ended by now. A rename stands."""
    found = load_chat(tx, turn.chat_id, lock=True)
    if found is None or (chat := found[1]).status != "live":
        return
    spent = as_json(usage_of(turns.numbered(tx, chat.id, turn.number).usage) + usage)
    tx.run(update(turns_table).where(*turns.NUMBERED).values(usage=spent), chat=chat.id, turn=turn.number)
    log.write(tx, turn, [call])
    chat.usage = as_json(usage_of(chat.usage) + usage)
    if title and chat.title_source == "opening":
        lifecycle.set_title(tx, chat, title, "model", turn.created_at)
    lifecycle.save(tx, chat, publish=False)
