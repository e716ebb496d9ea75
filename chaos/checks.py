"""The checker. Each check yields a sentence for every breach that it finds."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from math import inf

from chaos.evidence import Evidence, Story
from chaos.load import message, title
from chaos.plan import IN_TEAM, TEAM
from turnkeep.core.stream import text_of


def commands_applied_once(evidence: Evidence) -> Iterator[str]:
    for chat_id, command_id in evidence.ledger.accepted:
        outcome = evidence.outcomes.get((chat_id, command_id))
        if not outcome or outcome.code not in (None, "already_decided"):  # a repeated approval is a new command
            yield f"command {command_id} of chat {chat_id} was accepted, but its outcome is {outcome}"
    for story in evidence.stories:
        script, page = story.script, story.page
        sent = Counter((step.value, message(step.value, step.verb)) for step in script.of_kind("turn"))
        if sent != Counter((turn.id, turn.message) for turn in page.turns):
            yield f"{script.name} does not hold each of its messages once"
        if (renames := script.of_kind("rename")) and page.title != title(renames[-1].value):
            yield f"{script.name} does not have its last title"
        audited = [(record.event, *record.details.values()) for record in story.sharing]
        if audited != [(f"conversation.{step.kind}d", step.value) for step in script.of_kind("share", "unshare")]:
            yield f"{script.name} was not shared and unshared as asked: {audited}"
        verbs, stopped = {s.value: s.verb for s in script.of_kind("turn")}, {s.value for s in script.of_kind("stop")}
        for turn in page.turns:
            due = "failed" if verbs.get(turn.id) == "fail" else "done"
            if turn.state != due and not (turn.id in stopped and turn.state == "cancelled"):
                yield f"turn {turn.id} is {turn.state}: {turn.error}"


def turns_in_order(evidence: Evidence) -> Iterator[str]:
    for story in evidence.stories:
        turns = story.page.turns
        if [turn.id for turn in turns] != [step.value for step in story.script.of_kind("turn")]:
            yield f"{story.script.name} has its turns in another order than they were sent"
        may_precede = {"nothing"}
        for turn in turns:
            if turn.state == "done":
                if (turn.answer or "").partition(" ")[0].removeprefix("after:") not in may_precede:
                    yield f"turn {turn.id} was not given the turn before it"
                may_precede = {turn.id}
            elif turn.state == "cancelled":
                may_precede.add(turn.id)


def no_journaled_tool_call_repeated(evidence: Evidence) -> Iterator[str]:
    """A result is journaled before the model sees it. A call that was in flight at a fault may run again."""
    runs, seen = defaultdict(list), defaultdict(list)
    for deed in evidence.deeds:
        if deed.kind in ("tool", "seen"):
            (runs if deed.kind == "tool" else seen)[deed.turn].append(deed)
    for turn_id, deeds in seen.items():
        if len({deed.receipt for deed in deeds}) > 1:
            yield f"the model of turn {turn_id} was given the results of two runs of one call"
        if any(run.attempt_began > deeds[0].at for run in runs[turn_id]):
            yield f"turn {turn_id} ran its tool again after the result was journaled"
    for turn_id, deeds in runs.items():
        if len({(run.pid, run.attempt_began) for run in deeds}) < len(deeds):
            yield f"one attempt at turn {turn_id} ran its tool twice"
    for story in evidence.stories:
        with_tools = {step.value for step in story.script.of_kind("turn") if step.verb in ("tool", "approval")}
        with_tools -= evidence.ledger.denied
        for turn in story.page.turns:
            receipts = set(re.findall(r"receipt-\w+", turn.answer or ""))
            if turn.state == "done" and turn.id in with_tools and not receipts & {r.receipt for r in runs[turn.id]}:
                yield f"the answer of turn {turn.id} rests on no run of its tool"


def only_what_was_approved_ran(evidence: Evidence) -> Iterator[str]:
    for deed in evidence.deeds:
        if deed.kind == "refund":
            shown, at = evidence.ledger.approved.get(deed.turn, (None, inf))
            if deed.at < at:
                yield f"turn {deed.turn} ran its tool with no approval"
            elif deed.receipt != shown:
                yield f"turn {deed.turn} ran its tool with other arguments than were approved"


def the_crowd_answered(evidence: Evidence) -> Iterator[str]:
    yield from (
        f"the crowd's turn {turn} is {state}" for turn, state in evidence.ledger.crowd.items() if state != "done"
    )


def streams_equal_answers(evidence: Evidence) -> Iterator[str]:
    for story in evidence.stories:
        for turn in story.page.turns:
            live = evidence.ledger.streams.get(turn.id, [])
            if not live or live != story.streams[turn.id] or live[-1].state != turn.state:
                yield f"the live reader of turn {turn.id} got other events than a later one"
            if [event.offset for event in live[:-1]] != list(range(1, len(live))):
                yield f"the stream of turn {turn.id} has a gap or a repeat"
            if turn.state != "failed" and text_of(live) != turn.answer:
                yield f"the stream of turn {turn.id} differs from its stored answer"


def _row_due(story: Story, person: str, archived: bool) -> tuple[object, ...] | None:
    script, page = story.script, story.page
    last = {step.value: step.kind for step in script.of_kind("share", "unshare")}
    owns = person == script.owner
    if not (owns or last.get(person) == "share" or (last.get(TEAM) == "share" and person in IN_TEAM)):
        return None
    marks = {step.value.removeprefix("un"): not step.value.startswith("un") for step in script.of_kind("mark") if owns}
    if marks.get("archive", False) != archived:
        return None
    return marks.get("pin", False), page.last_activity, page.id, page.title, page.state, not owns


def lists_equal_the_store(evidence: Evidence) -> Iterator[str]:
    for (person, archived), rows in evidence.lists.items():
        due = sorted(filter(None, (_row_due(story, person, archived) for story in evidence.stories)), reverse=True)
        if [(r.pinned, r.last_activity, r.id, r.title, r.state, r.shared_with_you) for r in rows] != due:
            yield f"the list of {person} ({archived=}) is wrong: it has {len(rows)} rows, and {len(due)} are due"


def no_plain_text(evidence: Evidence) -> Iterator[str]:
    for place, (has_marker, has_fact) in evidence.places.items():
        if has_marker:
            yield f"content is in plain text in {place}"
        if not has_fact:
            yield f"the search of {place} is blind: it missed a fact that is there"


def nothing_left_running(evidence: Evidence) -> Iterator[str]:
    yield from evidence.unfinished


CHECKS = (
    commands_applied_once,
    turns_in_order,
    no_journaled_tool_call_repeated,
    only_what_was_approved_ran,
    the_crowd_answered,
    streams_equal_answers,
    lists_equal_the_store,
    no_plain_text,
    nothing_left_running,
)


def breaches(evidence: Evidence) -> dict[str, list[str]]:
    return {check.__name__: list(check(evidence)) for check in CHECKS}
