import asyncio
import json
import os
import pty
import signal

import pytest

from tests.system import eventually, said, unique
from turnkeep.cli.answers import AnswerPrinter
from turnkeep.cli.output import Output
from turnkeep.core.stream import Event

HOSTILE = "\x1b]0;owned\x07\x9b2J[bold red]x[/] :smile: \u202eend"


async def test_a_person_starts_continues_renames_and_lists_a_chat(as_kim):
    chat = (await as_kim.json("conversation", "start", "support", "Hello"))["chat_id"]
    assert await as_kim.ok("conversation", "send", chat, "Again") == "Echo: Again\n"
    await as_kim.ok("conversation", "rename", chat, "My order")

    [row] = (await as_kim.ok("conversation", "mine")).splitlines()[1:]
    assert row.split("  ")[:2] == [chat, "My order"]
    shown = await as_kim.ok("conversation", "get", chat)
    assert shown.startswith("My order\n")
    assert shown.index("  Echo: Hello\n") < shown.index("  Echo: Again\n")
    assert (await as_kim.json("conversation", "facts", chat))["turn_count"] == 2


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_message_comes_from_standard_input(as_kim, encoding):
    done = await as_kim.json("conversation", "start", "support", stdin="Grüße\nzwei\r\n".encode(encoding))
    assert done["message"] == "Grüße\nzwei"


async def test_an_answer_is_printed_though_the_locale_cannot_spell_it(as_kim):
    env = os.environ | as_kim.env | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    process = await as_kim.spawn("conversation", "start", "support", stdin=-1, env=env)
    printed, _ = await process.communicate("say Café 值".encode())
    assert (process.returncode, printed.decode()) == (0, "Café 值\n")


async def test_bad_standard_input_is_refused(as_kim):
    start = ("conversation", "start", "support", "-")
    assert await as_kim.refusal(*start, stdin="Grüße".encode("latin-1")) == "invalid"
    assert await as_kim.refusal(*start, stdin=b"") == "invalid"
    assert await as_kim.refusal(*start, stdin=b"x" * 3_000_000) == "too_large"


async def test_without_a_person_it_is_a_service_and_is_told_so(cli):
    started = await cli.run("conversation", "start", "support", "Hello")
    assert started.stdout == "Echo: Hello\n"
    assert "owns no chats" in started.stderr

    listed = await cli.run("conversation", "mine")
    assert listed.exit_code == 1
    assert listed.stderr.startswith("Error (not_a_person): ")
    assert "--as PERSON" in listed.stderr


async def test_shares_and_links_open_a_chat_until_they_end(as_kim, kim):
    chat = (await said(kim)).id
    as_lee = ("conversation", "get", chat, "--as", "lee")
    assert await as_kim.refusal(*as_lee) == "forbidden"
    await as_kim.ok("conversation", "share", chat, "--person", "lee")
    assert "Echo: Hello" in await as_kim.ok(*as_lee)
    assert [share["name"] for share in await as_kim.json("conversation", "shares", chat)] == ["lee"]
    await as_kim.ok("conversation", "unshare", chat, "--person", "lee")
    assert await as_kim.refusal(*as_lee) == "forbidden"

    link = await as_kim.json("conversation", "link", chat)
    assert "Echo: Hello" in await as_kim.ok(*as_lee, "--link", link["secret"])
    await as_kim.ok("conversation", "unshare", chat, "--link", link["id"])
    assert (await as_kim.run(*as_lee, "--link", link["secret"])).exit_code == 1


async def test_marks_and_filters_shape_the_list(as_kim, kim):
    first, second = (await said(kim)).id, (await said(kim, agent="sales")).id

    async def listed(*options, **env):
        return [row["id"] for row in (await as_kim.json("conversation", "mine", *options, **env))["rows"]]

    await as_kim.ok("conversation", "pin", first)
    assert await listed() == [first, second]
    assert await listed("--agent", "sales") == [second]
    assert await listed(TURNKEEP_CONVERSATION_MINE_AGENT="support") == [first]
    assert "--cursor" in (await as_kim.run("conversation", "mine", "--limit", 1)).stderr
    await as_kim.ok("conversation", "archive", second)
    await as_kim.ok("conversation", "remove", first)
    assert (await listed(), await listed("--archived")) == ([], [second])
    assert (await listed("--removed"), await listed("--shared")) == ([first], [])
    await as_kim.ok("conversation", "restore", first)
    assert (await listed(), await listed("--removed")) == ([first], [])


async def test_a_read_with_a_reason_is_audited_as_through_the_cli(cli, as_kim, kim):
    chat = (await said(kim)).id
    assert await cli.refusal("conversation", "get", chat) == "reason_required"
    assert "Echo: Hello" in await cli.ok("conversation", "get", chat, "--as", "olga", "--reason", "Ticket 9")

    private = ("audit", "--chat", chat, "--event", "conversation.view.private")
    [record] = (await cli.json(*private, "--since", "1h"))["rows"]
    assert (record["actor"], record["via"], record["reason"]) == ("olga", "cli", "Ticket 9")
    assert "by olga via cli" in await cli.ok(*private)
    assert (await cli.json(*private, "--until", "yesterday"))["rows"] == []
    assert "Ticket 9" in await as_kim.ok("conversation", "reads", chat)
    assert await as_kim.refusal("audit") == "forbidden"
    assert await cli.refusal("audit", "--event", "conversation.veiw") == "invalid"


async def test_a_busy_chat_refuses_queues_and_stops(as_kim, system):
    gate = unique("gate")
    held = await as_kim.json("conversation", "start", "support", f"hold {gate}", "--no-wait")
    chat = held["chat_id"]
    await system.script.reached(gate)
    assert await as_kim.refusal("conversation", "send", chat, "Now") == "busy"
    queued = await as_kim.json("conversation", "send", chat, "Later", "--if-busy", "Queue", "--no-wait")
    await as_kim.ok("conversation", "stop", chat)

    assert await as_kim.ok("conversation", "watch", chat, "--turn", queued["id"]) == "Echo: Later\n"
    assert await as_kim.refusal("conversation", "send", chat, "Hm", "--after", held["id"]) == "not_latest"
    fork = await as_kim.json("conversation", "fork", chat, "What if", "--after", held["id"])
    assert (fork["number"], fork["answer"]) == (2, "Echo: What if")
    assert fork["chat_id"] != chat


async def test_a_failed_turn_has_its_own_exit_status_and_can_be_retried(as_kim, kim):
    failed = await as_kim.run("conversation", "start", "support", "fail no luck", "--json")
    assert failed.exit_code == 4
    assert json.loads(failed.stderr)["error"]["error_code"] == "agent_error"
    chat = json.loads(failed.stdout)["chat_id"]
    assert (await as_kim.run("conversation", "retry", chat)).exit_code == 4
    assert [turn.message for turn in (await kim.chat(chat).read()).turns] == ["fail no luck"] * 2


async def test_a_job_has_a_result_but_cannot_be_continued(cli):
    job = await cli.json("conversation", "start", "support", "Nightly", "--trigger", "routine")
    assert job["answer"] == "Echo: Nightly"
    assert await cli.refusal("conversation", "send", job["chat_id"], "More") == "not_a_turn"


async def test_a_signals_outcome_can_be_looked_up(as_kim, kim):
    chat = (await said(kim)).id
    for person, status, code in (("kim", 0, None), ("lee", 1, "forbidden")):
        sent = await as_kim.json("conversation", "rename", chat, f"By {person}", "--signal", "--as", person)
        outcome = await as_kim.run("conversation", "outcome", chat, sent["command_id"], "--json", "--as", person)
        assert (outcome.exit_code, json.loads(outcome.stdout).get("code")) == (status, code)
    assert (await kim.chat(chat).read()).title == "By kim"


async def test_a_sender_without_the_permission_gets_facts_alone(cli, acme):
    await acme.put_person("max")
    started = await cli.json("conversation", "start", "support", "Hello", "--as", "max")
    assert started["state"] == "done"
    assert "answer" not in started


@pytest.mark.parametrize(
    ("message", "decision", "answer"),
    [("refund 42", ["approve"], "Result: refunded 42\n"), ("ask size", ["answer", "Blue"], "Result: Blue\n")],
)
async def test_a_waiting_turn_says_how_to_decide_it(cli, as_kim, message, decision, answer):
    started = await as_kim.run("conversation", "start", "support", message, "--stream")
    [request] = (await cli.json("approvals", "list"))["rows"]
    assert f"turnkeep approvals {decision[0]} {request['id']}" in started.stderr
    detail = request["arguments"] or request["question"]
    assert detail in await cli.ok("approvals", "list")
    assert detail not in await as_kim.ok("approvals", "list")

    decide = ("approvals", decision[0], request["id"], *decision[1:])
    await cli.ok(*decide, "--as", "olga")
    assert await as_kim.ok("conversation", "watch", request["chat_id"]) == answer
    assert await cli.refusal(*decide) == "already_decided"


async def test_pins_log_and_export(as_kim, kim, tmp_path):
    chat = await said(kim, "pin: I am vegan")
    await (await chat.send("tool tofu")).result()
    assert "found tofu" in await as_kim.ok("conversation", "log", chat.id)
    [pin] = await as_kim.json("conversation", "pins", chat.id)
    await as_kim.ok("conversation", "remove-pin", chat.id, pin["id"])
    assert await chat.pins() == []

    assert len((await as_kim.json("conversation", "export", chat.id))["turns"]) == 2
    file = tmp_path / "chat.md"
    await as_kim.ok("conversation", "export", chat.id, "-o", file)
    assert (file.read_text(), file.stat().st_mode & 0o777) == (await chat.export(), 0o600)
    assert (await as_kim.run("conversation", "export", chat.id, "-o", file)).exit_code == 1


async def test_users_text_cannot_command_the_terminal(cli, acme):
    cli.env["TURNKEEP_AS"] = "olga"  # an operator is shown an exception's text too
    chat = await said(acme.as_person("olga"), f"tool {HOSTILE}")
    for arguments in (
        ("send", chat.id, HOSTILE, "--stream"),
        ("send", chat.id, f"fail {HOSTILE}"),
        ("get", chat.id),
        ("get", chat.id, "--json"),
        ("log", chat.id),
        ("export", chat.id),
        ("export", chat.id, "--json"),
        ("mine",),
    ):
        shown = (await cli.run("conversation", *arguments)).output
        assert "[bold red]x[/] :smile:" in shown, arguments
        assert not set(shown) & set("\x1b\x07\x9b\u202e"), arguments
    assert (await cli.json("conversation", "get", chat.id))["turns"][1]["message"] == HOSTILE


async def test_a_carriage_return_is_spelt_out_unless_it_is_part_of_a_line_end(as_kim, kim):
    chat = await said(kim)
    assert await as_kim.ok("conversation", "send", chat.id, "say a\rb\r\nc\r") == "a\\rb\nc\\r\n"
    assert (await as_kim.ok("conversation", "get", chat.id)).endswith("  a\\rb\n  c\\r\n")


def test_a_line_end_may_be_split_between_two_pieces_of_a_stream(capsys):
    printer = AnswerPrinter(Output())
    for piece in ("a\r", "\nb\r", "c\n", "\r", "\r"):
        printer.show(Event("text", piece))
    printer.show(Event("end"))
    assert capsys.readouterr().out == "a\nb\\rc\n\\r\\r\n"


def test_after_a_rewind_the_answer_is_shown_again_whole(capsys):
    printer = AnswerPrinter(Output())
    for event in (Event("text", "Hi. Hel"), Event("rewind", drop=3), Event("text", "Bye"), Event("end")):
        printer.show(event)
    assert capsys.readouterr() == ("Hi. Hel\nHi. Bye\n", "[the answer starts again]\n")


async def test_chat_takes_a_message_a_line_from_a_pipe(as_kim, kim):
    assert await as_kim.ok("chat", "support", stdin="One\n\nTwo\r\n") == "Echo: One\nEcho: Two\n"
    [row] = (await kim.list()).rows
    assert (await as_kim.ok("chat", "--chat", row.id, stdin="Three")).endswith("  Echo: Two\nEcho: Three\n")
    assert "support, sales" in (await as_kim.run("chat")).stderr


@pytest.mark.slow
async def test_ctrl_c_in_chat_stops_the_answer_and_the_chat_goes_on(as_kim, kim):
    keyboard, terminal = pty.openpty()
    os.set_blocking(keyboard, False)
    process = await as_kim.spawn("chat", "support", stdin=terminal, stdout=terminal, stderr=terminal)
    screen, whole_screen = bytearray(), bytearray()

    def look():
        screen.extend(shown := os.read(keyboard, 4096))
        whole_screen.extend(shown)

    asyncio.get_running_loop().add_reader(keyboard, look)

    async def shows(*texts):
        async def is_shown():
            return texts[-1] in screen.partition(texts[0])[2] if texts[1:] else texts[0] in screen

        await eventually(is_shown)
        screen.clear()

    try:
        await shows(b">")
        os.write(keyboard, f"hold {unique('gate')}\r".encode())
        await shows(b"Thinking")
        process.send_signal(signal.SIGINT)
        await shows(b"[stopped]", b">")
        os.write(keyboard, b"Next\r")
        await shows(b"Echo: ", b">")
        os.write(keyboard, b"\x04")
        assert await process.wait() == 0
        assert b"Traceback" not in whole_screen
    finally:
        asyncio.get_running_loop().remove_reader(keyboard)
        os.close(keyboard)
        os.close(terminal)
        if process.returncode is None:
            process.kill()
    [row] = (await kim.list()).rows
    turns = (await kim.chat(row.id).read()).turns
    assert [(turn.state, turn.answer) for turn in turns] == [("cancelled", "Thinking"), ("done", "Echo: Next")]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
async def test_chat_reads_a_pipe_as_windows_writes_it(as_kim, encoding):
    answers = await as_kim.ok("chat", "support", stdin="Grüße\r\n上😀\r\n".encode(encoding))
    assert answers == "Echo: Grüße\nEcho: 上😀\n"


async def test_chat_refuses_a_pipe_that_is_not_unicode_or_never_ends_a_line(as_kim, kim):
    for piped, words in (("Hi\nGrüße\n".encode("cp1252"), "not UTF-8 (from line 1"), (b"x" * 3_000_000, "1 MiB")):
        result = await as_kim.run("chat", "support", stdin=piped)
        assert (result.exit_code, result.stdout) == (1, "")
        assert words in result.stderr
    assert (await kim.list()).rows == []


async def test_chat_answers_each_piped_line_before_the_next_arrives(as_kim):
    process = await as_kim.spawn("chat", "support", stdin=-1)
    process.stdin.write("One\n".encode("utf-16"))
    assert await process.stdout.readline() == b"Echo: One\n"
    process.stdin.close()
    assert await process.wait() == 0
