import json

from tests.system import said


async def test_limits_are_set_as_people_type_them_and_a_refusal_says_when_to_retry(cli, as_kim, kim):
    typed = "--turns-per-minute", " 1", "--daily-spending", "$1,200.50", "--max-running-turns", "1,000"
    settings = await cli.json("tenant", "limits", *typed)
    assert (settings["daily_spending"], settings["max_running_turns"]) == ("1200.5", 1000)
    assert await cli.refusal("tenant", "limits", "--daily-spending", "12,50") == "invalid"

    chat = await said(kim)
    refused = await as_kim.run("conversation", "send", chat.id, "Again", "--json")
    error = json.loads(refused.stderr)["error"]
    assert (refused.exit_code, error["code"]) == (1, "rate_limited") and 0 < error["retry_after"] <= 60
    assert "1200.5" in await cli.ok("tenant", "limits", "--turns-per-minute", "None")
    await as_kim.ok("conversation", "send", chat.id, "Again")
