"""Passes each input and command to the module that handles it."""

from typing import assert_never

from msgspec.structs import replace

from turnkeep.core import access
from turnkeep.core.commands import (
    Decide,
    Edit,
    Mark,
    Rate,
    Regenerate,
    RemovePin,
    Rename,
    Retry,
    SendEvent,
    SendTurn,
    Share,
    Stop,
    Switch,
    Unshare,
)
from turnkeep.core.journal import Reply
from turnkeep.core.refusals import no_such_chat, refuse
from turnkeep.core.state_machine import (
    deletions,
    endings,
    imports,
    labels,
    metering,
    pinning,
    queueing,
    sending,
    sharing,
    versioning,
    waits,
)
from turnkeep.core.state_machine.draft import Draft, loaded
from turnkeep.core.transitions import (
    BeginAttempt,
    BeginQueued,
    BeginVersion,
    Cancel,
    Delay,
    End,
    Fail,
    FinishImport,
    HandOver,
    ImportTurn,
    Input,
    LeaveEmptyPath,
    Pause,
    Received,
    SetMark,
    Summarized,
    Suspend,
    TitleGenerated,
    TurnsDeleted,
    WaitRanOut,
    WorkflowClosed,
)


def handle(draft: Draft, given: Input) -> str | None:
    match given:
        case Received():
            turn_id = _command(draft, given)
            refuse(given.found.over_limit)  # last, since any other refusal takes precedence
            return turn_id
        case HandOver():
            return sending.hand_over(draft, given)
        case BeginQueued():
            queueing.begin_queued(draft, given.message)
        case BeginVersion():
            versioning.begin_version(draft, given.change)
        case LeaveEmptyPath():
            versioning.switch_to(draft, given.change)
        case BeginAttempt():
            draft.chat.epoch, draft.chat.attempts = draft.chat.epoch + 1, draft.chat.attempts + 1
            if loaded(draft.current).delayed_by:
                draft.update(loaded(draft.current), delayed_by=None)
        case Delay():
            draft.update(loaded(draft.current), delayed_by=given.cause)
            draft.chat.epoch += 1  # the stream is told of the delay, so no earlier attempt may add to it
        case Summarized():
            draft.update(loaded(draft.current), summary_covers=given.covers)
        case Pause():
            metering.meter(draft, given.usage)
            # 1 and not 0: the next attempt must not pass for the turn's first.
            draft.chat.epoch, draft.chat.attempts = draft.chat.epoch + 1, 1
        case Suspend():
            waits.suspend(draft, given)
        case WaitRanOut():
            waits.end_wait(draft, given.context)
        case WorkflowClosed():
            for request in waits.open_requests(draft):
                if (request.kind, request.name) == ("workflow", given.workflow_id):
                    waits.settle(draft, request, Reply())
        case End():
            endings.end_current(draft, given.ending)
        case Fail():
            endings.end_current(draft, replace(loaded(draft.before.output), state="failed", failure=given.failure))
        case Cancel():
            endings.cancel(draft, given)
        case TurnsDeleted():
            deletions.carry_on_without(draft, given)
        case TitleGenerated():
            labels.take_generated_title(draft, given)
        case ImportTurn():
            imports.import_turn(draft, given)
        case FinishImport():
            imports.finish_import(draft, given)
        case _:
            assert_never(given)
    return None


def _command(draft: Draft, received: Received) -> str | None:
    command, context, found = received.command, received.context, received.found
    is_first_turn = isinstance(command, SendTurn) and command.opens and draft.chat.status == "reserved"
    if not (context.is_live or is_first_turn):
        raise no_such_chat()
    match command:
        case SendTurn():
            return sending.send(draft, command, context, found, received.catalog)
        case Retry():
            return sending.retry_turn(draft, command, context, found, received.catalog)
        case Regenerate() | Edit():
            return versioning.add_version(draft, command, context, found, received.catalog)
        case Switch():
            return versioning.switch_version(draft, command, context, found)
        case Stop():
            return endings.stop_turn(draft, command, context, found)
        case Decide():
            return waits.decide_request(draft, command, context, found)
        case SendEvent():
            return waits.send_event(draft, command, context, found)
        case Share() | Unshare():
            sharing.change_share(draft, command, context, found)
        case Rename():
            refuse(draft.refusal_for_a_job(), context.refusal(access.RENAME))
            draft.set_title(command.title, "person", draft.now)
        case Mark():
            refuse(draft.refusal_for_a_job(), context.refusal(access.MARK))
            draft.writes.append(SetMark(context.caller.id, command.mark))
        case Rate():
            return labels.rate_turn(draft, command, context, found)
        case RemovePin():
            pinning.remove_pin(draft, command, context)
        case _:
            assert_never(command)
    return None
