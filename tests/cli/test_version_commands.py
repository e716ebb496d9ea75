async def test_a_turn_is_regenerated_edited_and_switched_back_to(as_kim):
    chat = (await as_kim.json("conversation", "start", "support", "Tea", "--turn-id", "one"))["chat_id"]
    assert await as_kim.ok("conversation", "regenerate", chat, "--turn-id", "two") == "Echo: Tea\n"
    edited = await as_kim.json("conversation", "edit", chat, "one", "--turn-id", "three", stdin="Coffee")
    assert (edited["answer"], edited["versions"]) == ("Echo: Coffee", ["one", "two", "three"])
    await as_kim.ok("conversation", "switch", chat, "two")
    shown = await as_kim.ok("conversation", "get", chat)
    assert "Version 2 of 3. The others: one, three" in shown and "Coffee" not in shown
    assert await as_kim.refusal("conversation", "switch", chat, "four") == "not_found"
