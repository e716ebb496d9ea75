import pytest

LINES = '{"role": "user", "content": "Grüße", "time": "01/03/2024 15:30"}\r\n{"role": "assistant", "content": "Hi"}\r\n'


@pytest.mark.parametrize("database", ["sqlite"])
async def test_a_file_is_imported_once_when_its_times_are_settled(as_kim, kim, tmp_path):
    (path := tmp_path / "chat.jsonl").write_bytes(LINES.encode("utf-16"))
    assert await as_kim.refusal("conversation", "import", "support", str(path)) == "invalid"
    options = "--timezone", "Europe/Berlin", "--date-order", "dmy"
    made = await as_kim.json("conversation", "import", "support", str(path), *options)
    assert await as_kim.json("conversation", "import", "support", "-", *options, stdin=LINES) == made
    [turn] = (await kim.chat(made["chat_id"]).read()).turns
    assert (turn.message, turn.answer, turn.created_at.isoformat()) == ("Grüße", "Hi", "2024-03-01T14:30:00+00:00")
