import pytest

from tests.services.access.table import EVENT, table_app
from tests.system import running, said


@pytest.fixture(scope="module")
async def system(settings_on):
    async with running(settings_on("sqlite"), table_app()) as system:
        yield system


async def test_budget_is_granted(cli, as_kim, kim):
    chat = await said(kim, "tool order", "thrifty")
    [request] = (await cli.json("approvals", "list"))["rows"]
    listing = " ".join((await cli.ok("approvals", "list")).split())
    assert "asked by kim" in listing and "tokens of 1 tokens; a grant adds 1 tokens" in listing
    grant = ("approvals", "grant", request["id"])
    for bad in (("--tokens", "-5"), ("--tokens", "0"), ("--cost", "lots"), ("--cost", ""), ("--cost", "$")):
        assert await cli.refusal(*grant, *bad) == "invalid", bad
    assert await as_kim.refusal(*grant) == "forbidden"

    assert await cli.ok(*grant, "--tokens", "5000", "--cost", " $0.50") == "Granted.\n"
    assert await as_kim.ok("conversation", "watch", chat.id) == "Result: found order\n"
    assert await cli.refusal(*grant) == "already_decided"
    assert "approved by operator" in " ".join((await cli.ok("approvals", "list", "--id", request["id"])).split())


async def test_an_event_reaches_the_turn_that_waits_for_it(cli, as_kim, kim):
    send = ("conversation", "event")
    for payload, stdin, answer in (("in full", None, "in full\n"), ("-", "zwölf\nEuro\n", "zwölf\nEuro\n")):
        chat = await said(kim, "Wait", "waiter")
        assert await as_kim.refusal(*send, chat.id, EVENT) == "forbidden"
        assert await cli.ok(*send, chat.id, EVENT, payload, stdin=stdin) == "Event sent.\n"
        assert await as_kim.ok("conversation", "watch", chat.id) == answer
    assert await cli.refusal(*send, chat.id, EVENT) == "not_found"
