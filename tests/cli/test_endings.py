import json
from math import ceil

import pytest

from tests.system import running, unique
from tests.troubles import HALF, SECRET, troubles_in
from turnkeep.worker import App


@pytest.fixture(scope="module")
async def troubled_system(settings_on):
    app = App()
    async with troubles_in(app) as troubles, running(settings_on("sqlite"), app) as system:
        yield system, troubles


@pytest.fixture
def system(troubled_system):
    return troubled_system[0]


@pytest.fixture
def troubles(troubled_system):
    return troubled_system[1]


@pytest.mark.parametrize(("finish", "words"), [("length", "length limit"), ("content_filter", "content filter")])
async def test_a_cut_answer_is_marked_wherever_it_is_shown(as_kim, finish, words):
    done = await as_kim.json("conversation", "start", "troubled", f"cut {finish}")
    chat = done["chat_id"]
    assert (done["state"], done["finish"], done["answer"]) == ("done", finish, HALF)
    for command in (["conversation", "watch", chat], ["conversation", "send", chat], ["chat", "troubled"]):
        result = await as_kim.run(*command, stdin=f"cut {finish}")
        assert (result.exit_code, result.stdout) == (0, f"{HALF}\n")
        assert words in result.stderr
    await as_kim.ok("conversation", "send", chat, "Thanks")
    for command in ("get", "export"):
        assert (await as_kim.ok("conversation", command, chat)).count(words) == 2
    turns = (await as_kim.json("conversation", "export", chat))["turns"]
    assert [turn["finish"] for turn in turns] == [finish, finish, "complete"]


async def test_a_failure_has_a_code_and_only_an_operator_gets_its_text(cli, as_kim, kim):
    failed = await as_kim.run("conversation", "start", "troubled", "fail now")
    assert failed.exit_code == 4 and "error code: agent_error" in failed.stderr and SECRET not in failed.output
    chat = (await kim.list()).rows[0].id
    for command in (["get"], ["get", "--json"], ["export"], ["export", "--json"], ["watch"], ["log"]):
        shown = (await as_kim.run("conversation", *command, chat)).output
        assert SECRET not in shown and ("agent_error" in shown or command == ["log"])

    as_olga = chat, "--as", "olga", "--reason", "Ticket 7"
    for command in (["get"], ["export", "--json"], ["watch"]):
        assert SECRET in (await cli.run("conversation", *command, *as_olga)).output
    assert SECRET not in await cli.ok("conversation", "export", *as_olga)
    error = json.loads((await cli.run("conversation", "watch", *as_olga, "--json")).stderr)["error"]
    assert (error["code"], error["error_code"]) == ("turn_failed", "agent_error")
    assert SECRET in error["error_detail"] and SECRET not in error["message"]


async def test_the_retry_that_a_failure_offers_works_after_later_turns(as_kim, kim, troubles):
    name = unique("database")
    failed = await as_kim.run("conversation", "start", "troubled", f"fail {name}", "--turn-id", "first")
    chat = (await kim.list()).rows[0].id
    await as_kim.ok("conversation", "send", chat, "Anyone?")
    troubles.mend(name)
    offered = failed.stderr.partition("To try again: turnkeep ")[2].split()
    assert await as_kim.ok(*offered) == "All is well.\n"
    assert "retry of turn first" in await as_kim.ok("conversation", "get", chat)
    assert "UTC · retry" in await as_kim.ok("conversation", "export", chat)


async def test_a_pause_for_the_provider_is_shown_with_its_length(as_kim, kim, troubles):
    name = unique("provider")
    turn = await kim.start("troubled", f"outage {name}")
    async for event in turn.stream():
        if event.type == "retrying":
            troubles.mend(name)
            seconds = event.seconds
    watched = await as_kim.run("conversation", "watch", turn.chat_id)
    assert watched.stdout == "All is well.\n"
    assert seconds >= 2 and f"trying again in {ceil(seconds)} s" in watched.stderr


async def test_a_request_says_why_it_is_asked_again(cli, acme, kim, troubles):
    request = await troubles.asked_again(kim, acme.as_person("olga"))
    assert f"asked again: {request.asked_again_because}" in await cli.ok("approvals", "list", "--as", "olga")
