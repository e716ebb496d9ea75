async def test_a_chat_is_found_rated_and_deleted(cli, as_kim):
    chat = (await as_kim.json("conversation", "start", "support", "My parcel is late", "--turn-id", "one"))["chat_id"]
    [row] = (await as_kim.json("conversation", "search", "LATE", "parc"))["rows"]
    assert (row["chat_id"], row["turn_id"], row["snippet"]) == (chat, "one", "My parcel is late")

    await as_kim.ok("conversation", "rate", chat, "down", "--comment", "It only echoes")
    assert "It only echoes" in await as_kim.ok("conversation", "ratings", chat)
    assert [(each["agent"], each["down"]) for each in await cli.json("ratings", "totals")] == [("support", 1)]
    assert chat in await cli.ok("ratings", "comments")

    assert await as_kim.refusal("conversation", "delete", chat, "--yes") == "forbidden"
    await cli.ok("tenant", "set", "--deleters", "everyone")
    assert await as_kim.refusal("conversation", "delete", chat) == "invalid"
    assert (await as_kim.json("conversation", "delete", chat, "--turn", "one", "--yes"))["scope"] == "turn"
    assert (await as_kim.json("conversation", "search", "parcel"))["rows"] == []
