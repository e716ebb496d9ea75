import json

import pytest

from tests.system import said
from turnkeep import NotFound


async def test_an_erasure_is_confirmed_refused_under_a_hold_and_leaves_a_receipt(cli, kim):
    chat = await said(kim, data_subject="customer-7")
    assert await cli.refusal("erase", "--subject", "customer-7") == "invalid"
    assert await cli.refusal("erase", "--yes", TURNKEEP_ERASE_CHAT=chat.id) == "invalid"
    await cli.ok("holds", "place", "--all", "--reason", "Case 9")
    assert "tenant" in await cli.ok("holds", "list")
    assert await cli.refusal("erase", "--subject", "customer-7", "--yes") == "on_hold"
    assert await cli.refusal("holds", "release", "--all", "--as", "olga") == "forbidden"
    await cli.ok("holds", "release", "--all", "--as", "ada")

    receipt = await cli.json("erase", "--subject", "customer-7", "--yes", "--wait")
    assert receipt["counts"]["turns"] == 1
    assert receipt["runs_gone_at"]
    assert receipt["id"] in await cli.ok("erasures", "list")
    assert "tool logs" in await cli.ok("erasures", "show", receipt["id"])
    with pytest.raises(NotFound):
        await chat.read()


async def test_a_hold_on_a_mistyped_subject_says_that_it_covers_nothing(cli, kim):
    await said(kim, data_subject="customer-7")
    assert "no chat is about" in await cli.ok("holds", "place", "--subject", "Customer-7")
    assert (await cli.json("holds", "place", "--subject", "Customer-7"))["ahead"]
    assert not (await cli.json("holds", "place", "--subject", "customer-7"))["ahead"]


async def test_a_subject_is_exported_as_json_lines_after_keys_rotate_and_a_sweep(cli, kim):
    await said(kim, "Two\nlines\x1b[2J", data_subject="customer-7")
    await cli.ok("keys", "rotate")
    await cli.ok("keys", "rotate", "--subject", "customer-7")
    await cli.ok("keys", "rotate-root")
    assert (await cli.json("sweep"))["postponed"] == 0

    assert await cli.refusal("subject", "export", "customer-7") == "reason_required"
    printed = await cli.ok("subject", "export", "customer-7", "--reason", "Request 12")
    records = [json.loads(line) for line in printed.splitlines()]
    assert [each["data"]["message"] for each in records if each["kind"] == "turn"] == ["Two\nlines\x1b[2J"]
    assert "\x1b" not in printed
