import asyncio

import pytest

from tests.scripted import prompts_in
from tests.system import answer, running, said, unique
from turnkeep import AlreadyExists, Busy, Forbidden, Invalid, NotATurn, NotFound, NotLatest, OtherSubject, Refused
from turnkeep.core import wire
from turnkeep.core.commands import Outcome
from turnkeep.worker import App


async def test_one_turn_runs_at_a_time_and_busy_may_be_retried(system, kim):
    gate = unique("gate")
    first = await kim.start("support", f"hold {gate}")
    chat = kim.chat(first.chat_id)
    with pytest.raises(Busy):
        await chat.send("Next", turn_id="next")
    system.script.open(gate)
    await first.result()
    assert await answer(chat.send("Next", turn_id="next")) == "Echo: Next"


async def test_of_two_clients_that_answer_one_turn_together_one_starts(kim):
    chat = await said(kim, turn_id="one")
    sent = await asyncio.gather(*(chat.send(text, after="one") for text in "AB"), return_exceptions=True)
    assert sorted(isinstance(each, Busy | NotLatest) for each in sent) == [False, True]
    assert (await chat.facts()).turn_count == 2
    with pytest.raises(NotFound):
        await chat.send("C", after="no-such-turn")


async def test_queued_turns_run_in_order_and_each_is_given_the_last(system, kim):
    gate = unique("gate")
    chat = kim.chat((await kim.start("support", f"hold {gate}")).chat_id)
    queued = [await chat.send(f"{gate} {n}", if_busy="queue") for n in range(3)]
    assert (await queued[0].facts()).state == "queued"
    system.script.open(gate)
    await queued[-1].result()
    [last] = system.script.requests_with(f"{gate} 2")
    assert prompts_in(last) == [f"hold {gate}", f"{gate} 0", f"{gate} 1", f"{gate} 2"]


async def test_an_interrupt_stops_the_running_turn_and_takes_its_place(kim):
    first = await kim.start("support", f"hold {unique('gate')}")
    await anext(first.stream())
    assert await answer(kim.chat(first.chat_id).send("say Instead", if_busy="interrupt")) == "Instead"
    stopped = await first.result()
    assert (stopped.state, stopped.answer) == ("cancelled", "Thinking")


async def test_a_turn_sent_as_a_signal_queues(system, kim):
    gate = unique("gate")
    first = await kim.by_signal.start("support", f"hold {gate}")
    second = await kim.by_signal.chat(first.chat_id).send("say Second")
    assert (await second.facts()).state == "queued"
    system.script.open(gate)
    assert (await second.result()).answer == "Second"


async def test_a_signals_refusal_is_recorded_under_its_id(system, kim, lee):
    chat = await said(kim)
    sent = await lee.by_signal.chat(chat.id).rename("Mine")
    assert (await lee.chat(chat.id).outcome(sent.id)).code == "forbidden"
    workflow = system.workflow(chat.id)
    assert (await workflow.query(wire.OUTCOME_QUERY, sent.id, result_type=Outcome)).code == "forbidden"
    assert (await workflow.query(wire.FACTS_QUERY, result_type=wire.Snapshot)).turns == 1
    with pytest.raises(Forbidden):
        await (await lee.by_signal.chat(chat.id).send("Hi")).result()
    assert (await chat.read()).title == "Hello"


async def test_the_identical_request_returns_its_turn_and_runs_nothing(system, kim):
    text = unique("text")
    starts = await asyncio.gather(*(kim.start("support", text, turn_id="a", data_subject="c-7") for _ in range(5)))
    assert len({turn.chat_id for turn in starts}) == 1
    await starts[0].result()
    chat = kim.chat(starts[0].chat_id)
    for _ in range(2):
        assert await answer(chat.send(f"{text}!", turn_id="b")) == f"Echo: {text}!"
        assert await answer(kim.start("Support", text, turn_id=" a ", data_subject="c-7")) == f"Echo: {text}"
    assert len(system.script.requests_with(text)) == len(system.script.requests_with(f"{text}!")) == 1


async def test_a_different_request_under_a_used_turn_id_is_refused(kim, lee):
    chat, other = await said(kim, "Hi", turn_id="a"), await said(kim)
    for different in (
        kim.start("support", "Ho", turn_id="a"),
        kim.start("sales", "Hi", turn_id="a"),
        kim.start("support", "Hi", turn_id="a", data_subject="c-7"),
        kim.start("support", "Hi", turn_id="a", trigger="webhook"),
        lee.start("support", "Hi", turn_id="a"),
        chat.send("Hi", turn_id="a"),
        other.send("Hi", turn_id="a"),
        chat.fork("Hi", turn_id="a"),
    ):
        with pytest.raises(AlreadyExists):
            await different
    assert len((await kim.list()).rows) == 2


async def test_a_refused_start_does_not_use_up_its_turn_id(kim):
    with pytest.raises(NotFound, match="support, sales"):
        await kim.start("nobody", "Hi", turn_id="a", data_subject="c-7")
    chat = await said(kim, "Hi", turn_id="a", data_subject="c-8")
    assert (await chat.read()).data_subject == "c-8"


async def test_later_turns_keep_the_subject_and_may_name_no_other(kim):
    chat = await said(kim, data_subject="c-7")
    await answer(chat.send("Same", data_subject="c-7"))
    for target in (chat, await said(kim)):
        with pytest.raises(OtherSubject):
            await target.send("Other", data_subject="c-8")


async def test_a_failed_turn_says_why_is_not_carried_and_can_be_retried(system, acme, kim):
    text = unique("text")
    chat = await said(kim, "say Fine")
    failed = await (await chat.send("fail no luck")).result()
    assert (failed.state, failed.answer, failed.error_code) == ("failed", None, "agent_error")
    seen = await acme.as_person("olga").chat(chat.id).turn(failed.id, reason="Ticket 1").result()
    assert seen.error_detail == "ValueError: no luck"
    again = await (await chat.retry()).result()
    assert (again.number, again.message) == (3, "fail no luck")
    await answer(chat.send(text))
    assert prompts_in(system.script.requests_with(text)[0]) == ["say Fine", text]
    with pytest.raises(Invalid):
        await chat.retry()


async def test_a_retry_of_the_latest_turn_is_safe_to_repeat_under_a_turn_id(new_settings):
    calls = []

    async def flaky(message):
        calls.append(message)
        if len(calls) == 1:
            raise ValueError("not yet")
        return "Done"

    async with running(new_settings(), App([flaky])) as system:
        chat = await said((await system.tenant()).as_person("kim"), "Hi", agent="flaky")
        assert [await answer(chat.retry(turn_id="again")) for _ in range(2)] == ["Done"] * 2
        assert calls == ["Hi"] * 2


async def test_the_log_of_a_turn_that_the_chat_does_not_have_is_not_found(kim):
    chat = await said(kim, "say Fine", turn_id="one")
    assert (await chat.log(turn="one")).rows == []
    with pytest.raises(NotFound):
        await chat.log(turn="two")


async def test_a_one_off_job_has_a_result_and_is_no_chat(kim):
    job = await kim.start("support", "say Done", trigger="webhook")
    assert (await job.result()).answer == "Done"
    chat = kim.chat(job.chat_id)
    assert (await chat.facts()).trigger == "webhook"
    assert (await kim.list()).rows == []
    for attempt in (chat.send("More"), chat.fork("More")):
        with pytest.raises(NotATurn):
            await attempt


async def test_where_several_refusals_fit_the_first_in_the_table_is_given(acme, kim, lee):
    await acme.put_person("nia", role="reader", content=False)
    await said(kim, turn_id="used")
    running = await kim.start("sales", f"hold {unique('gate')}")
    mine, wrong = kim.chat(running.chat_id), {"agent": "support", "data_subject": "c-7", "turn_id": "used"}
    attempts = {
        "invalid": lee.chat("nowhere").send(" \n"),
        "not_found": lee.chat(mine.id).send("Hi", agent="nobody"),
        "no_content_permission": acme.as_person("nia").chat(mine.id).send("Hi", **wrong),
        "forbidden": lee.chat(mine.id).send("Hi", **wrong),
        "already_exists": mine.send("Hi", **wrong),
        "other_agent": mine.send("Hi", agent="support", data_subject="c-7"),
        "other_subject": mine.send("Hi", data_subject="c-7"),
        "busy": mine.send("Hi"),
    }
    for code, attempt in attempts.items():
        with pytest.raises(Refused) as refused:
            await attempt
        assert refused.value.code == code
    await running.stop()


@pytest.mark.parametrize(
    ("sent", "kept"), [("a\x00b", "a\x00b"), ("a\ud83d", "a\ufffd"), ("# 你\r\n\n ع ", "# 你\r\n\n ع ")]
)
async def test_any_text_saves_lists_opens_exports_and_continues(kim, sent, kept):
    chat = await said(kim, sent)
    await chat.rename(sent)
    assert await answer(chat.send(f"tool {sent}")) == f"Result: found {kept}"
    page = await chat.read()
    assert (page.turns[0].message, page.turns[0].answer) == (kept, f"Echo: {kept}")
    assert (await kim.list()).rows[0].title == page.title == " ".join(kept.split())
    assert kept.splitlines()[0] in await chat.export()
