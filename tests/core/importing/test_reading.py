import base64
import json

import agents
import pydantic_ai
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from tests.agents.sdks import Sdk
from tests.fake_provider import FakeProvider, Reply
from turnkeep import Invalid, TooLarge
from turnkeep.core.importing.reading import read_chat
from turnkeep.core.parts import File, FilePart, ReasoningPart, SourcePart, TextPart, ToolCallPart, ToolResultPart

PNG = b"\x89PNG\xff\xfe\xfb"
ENCODED = base64.b64encode(PNG).decode()
PLAIN = [{"role": "user", "content": "Grüße\u2028👋"}, {"role": "assistant", "content": "Hello"}]
LINES = "".join(json.dumps(message, ensure_ascii=False) + "\r\n" for message in PLAIN)
BOOKED = [
    ReasoningPart("Hmm."),
    TextPart("One moment."),
    ToolCallPart("c1", "book", '{"day":"Friday"}'),
    ToolResultPart("c1", "book", "X7"),
    TextPart("Booked."),
    SourcePart("https://example.com/terms", "Terms"),
]


def said(source):
    return [(turn.message, turn.answer) for turn in read_chat(source).turns]


@pytest.mark.parametrize(
    "source",
    [
        PLAIN,
        tuple(PLAIN),
        {"messages": PLAIN},
        json.dumps(PLAIN, indent=2),
        LINES + "\n\n",
        LINES.encode("utf-8-sig"),
        LINES.encode("utf-16"),
        [{"Role": " Human", "Content": PLAIN[0]["content"]}, {"role": "AI", "content": [{"text": "Hello"}]}],
    ],
)
def test_a_list_json_and_json_lines_read_the_same(source):
    assert said(source) == [("Grüße\u2028👋", "Hello")]


def test_a_greeting_an_unanswered_message_and_a_second_reply_are_kept_and_instructions_are_not():
    roles = ["system", "assistant", "user", "user", "assistant", "assistant", "developer"]
    messages = [{"role": role, "content": str(number)} for number, role in enumerate(roles)]
    assert said(messages) == [("[no message]", "1"), ("2", ""), ("3", "4\n\n5")]


def test_openais_content_lists_and_tool_calls_become_parts():
    picture = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{ENCODED}"}}
    elsewhere = {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}}
    call = {"id": "c1", "type": "function", "function": {"name": "book", "arguments": '{"day":"Friday"}'}}
    note = {"type": "url_citation", "url_citation": {"url": "https://example.com/terms", "title": "Terms"}}
    [turn] = read_chat(
        [
            {"role": "user", "content": [{"type": "text", "text": "This"}, picture, elsewhere]},
            {"role": "assistant", "content": "One moment.", "reasoning_content": "Hmm.", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "c1", "content": "X7"},
            {"role": "assistant", "content": "Booked.", "annotations": [note], "tool_calls": None},
        ]
    ).turns
    assert turn.message == "This\n\n[file, not imported: https://example.com/a.png]"
    assert (turn.message_files, turn.files) == ([FilePart("0", None, "image/png", 7)], {"0": File(PNG, "image/png")})
    assert turn.parts == BOOKED


def test_anthropics_blocks_become_parts_and_a_result_begins_no_turn():
    picture = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}}
    cited = {"type": "text", "text": "Book", "citations": [{"url": "https://example.com/terms", "title": "Terms"}]}
    reply = [
        {"type": "thinking", "thinking": "Hmm.", "signature": "x"},
        {"type": "text", "text": "One moment."},
        {"type": "tool_use", "id": "c1", "name": "book", "input": {"day": "Friday"}},
    ]
    result = {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "X7"}]}
    [turn] = read_chat(
        [
            {"role": "user", "content": [picture]},
            {"role": "assistant", "content": reply},
            {"role": "user", "content": [result]},
            {"role": "assistant", "content": [cited, {"type": "text", "text": "ed."}], "stop_reason": "max_tokens"},
        ]
    ).turns
    assert (turn.parts, turn.finish, turn.files) == (BOOKED, "length", {"0": File(PNG, "image/png")})


def test_calls_without_ids_or_with_the_same_one_each_get_their_own_result():
    call = {"role": "assistant", "content": None, "function_call": {"name": "look.up", "arguments": "{}"}}
    results = [{"role": "function", "name": "look.up", "content": each} for each in ("a", {"b": 1})]
    [turn] = read_chat([PLAIN[0], call, call, *results]).turns
    assert [(part.call_id, part.result) for part in turn.parts[2:]] == [("look_up", "a"), ("look_up_2", '{"b":1}')]


def book(day: str) -> str:
    return "X7"


def booking(request):
    return Reply("Booked.", reasoning="Hmm.") if request.said("tool") else Reply(calls=[("book", {"day": "Friday"})])


def check_booking(chat):
    first, second = chat.turns
    assert (first.message, first.answer, first.reasoning, second.message) == ("Book it", "Booked.", "Hmm.", "Thanks")
    call, result = first.parts[:2]
    assert (call.name, json.loads(call.arguments)) == ("book", {"day": "Friday"})
    assert result == ToolResultPart(call.call_id, "book", "X7")


async def test_what_pydantic_ai_writes_is_read_with_its_times_and_files():
    async with FakeProvider(booking) as provider:
        agent = Sdk("pydantic_ai", provider.url).agent(book)
        first = await agent.run(["Book it", pydantic_ai.BinaryContent(PNG, media_type="image/png")])
        second = await agent.run("Thanks", message_history=first.all_messages())
    check_booking(chat := read_chat(second.all_messages_json()))
    assert chat.turns[0].files == {"0": File(PNG, "image/png")}
    assert chat.turns[0].at < chat.turns[0].ended_at < chat.turns[1].at
    assert chat == read_chat(second.all_messages())
    assert said(first.new_messages_json() + b"\n" + second.new_messages_json()) == said(second.all_messages_json())


async def test_pydantic_ais_structured_output_is_the_answer_and_what_a_tool_shows_is_its_result():
    class Booking(BaseModel):
        code: str

    def book(day: str) -> pydantic_ai.ToolReturn:
        return pydantic_ai.ToolReturn(
            "X7", content=["The ticket", pydantic_ai.BinaryContent(PNG, media_type="image/png")]
        )

    def script(request):
        return Reply(calls=[("final_result", {"code": "X7"})]) if request.said("tool") else booking(request)

    async with FakeProvider(script) as provider:
        result = await Sdk("pydantic_ai", provider.url).agent(book, output_type=Booking).run("Book it")
    [turn] = read_chat(result.all_messages_json()).turns
    assert [part.type for part in turn.parts] == ["tool_call", "tool_result", "text"]
    assert (json.loads(turn.answer), turn.parts[1].result, len(turn.parts[1].files)) == (
        {"code": "X7"},
        "X7\n\nThe ticket",
        1,
    )


async def test_what_openai_agents_writes_is_read():
    async with FakeProvider(booking) as provider:
        agent = Sdk("openai_agents", provider.url, "responses").agent(book)
        first = await agents.Runner.run(agent, "Book it")
        second = await agents.Runner.run(agent, [*first.to_input_list(), {"role": "user", "content": "Thanks"}])
    check_booking(read_chat(second.to_input_list()))


def test_a_format_1_export_gives_its_tool_calls_from_the_log_and_no_exceptions_text():
    turns = [
        {"id": "a", "number": 4, "state": "done", "message": "pin: tea", "answer": "Noted.", "reasoning": "Hmm."},
        {"id": "b", "number": 5, "state": "failed", "message": "Fail", "answer": None, "error": "key sk-1 is wrong"},
        {"id": "c", "number": 6, "state": "waiting", "message": "Wait", "answer": None},
    ]
    log = [
        {"turn_id": "a", "kind": kind, "name": "note", "arguments": "{}", "result": "ok"} for kind in ("tool", "title")
    ]
    export = {
        "title": "Tea",
        "data_subject": "customer-7",
        "pins": [{"id": 4, "text": "tea"}],
        "turns": turns,
        "log": log,
    }
    chat = read_chat(json.dumps(export))
    assert (chat.title, chat.data_subject, chat.turns[0].pin) == ("Tea", "customer-7", "tea")
    assert [part.type for part in chat.turns[0].parts] == ["reasoning", "tool_call", "tool_result", "text"]
    assert [turn.state for turn in chat.turns] == ["done", "failed", "cancelled"]
    assert "sk-1" not in repr(chat)


@pytest.mark.parametrize(
    ("source", "refusal", "words"),
    [
        ([*PLAIN, {"role": "narrator", "content": "x"}], Invalid, "Record 3: The role 'narrator'"),
        ([*PLAIN, "Hi"], Invalid, "Record 3: A record must be an object"),
        ([{"content": "x"}], Invalid, "Record 1: The record has no role"),
        ([{"role": "user"}], Invalid, "Record 1: The content must be text"),
        ([PLAIN[0], {"role": "assistant", "text": "x"}], Invalid, "Record 2: .* no 'content'"),
        ([{"role": "user", "content": [{"type": "hologram"}]}], Invalid, "Record 1: .*'hologram'"),
        ([{"role": "user", "content": [{"type": "file", "file": {"file_data": "?"}}]}], Invalid, "not base64"),
        ([*PLAIN, {"role": "tool", "tool_call_id": "c", "content": ""}], Invalid, "Record 3: .* no earlier call"),
        (LINES + '\n{"role": "user", "cont', Invalid, "Line 4: This is not JSON"),
        ("[" * 100_000, Invalid, "nested too deeply"),
        (LINES.replace("\u2028👋", "").encode("cp1252"), Invalid, "not UTF-8"),
        (2 * (json.dumps({"messages": PLAIN}) + "\n"), Invalid, "Line 1 holds a whole chat"),
        ([], Invalid, "no message"),
        (7, Invalid, "must be a list"),
        ([{"role": "user", "content": "x" * (2**20 + 1)}], TooLarge, "Record 1: .* 1 MiB"),
        ([PLAIN[0], {"role": "assistant", "content": "x" * (2**22 + 1)}], TooLarge, "Record 1: The answer .* 4 MiB"),
        (PLAIN[:1] * 10_001, TooLarge, "Record 10001: .* 10,000 turns"),
        (PLAIN * 50_001, TooLarge, "100,000 records"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_record_is_named(source, refusal, words):
    with pytest.raises(refusal, match=words):
        read_chat(source)


WORDS = st.sampled_from(
    """role content type text user assistant tool tool_calls function name id tool_call_id kind request response parts
    part_kind user-prompt tool-call tool-return tool_name turns message state log pins function_call reasoning summary
    image source data created_at title 2024-03-01 \ud800""".split()  # noqa: SIM905
)
JUNK = st.recursive(
    WORDS | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)
STARTS = [*PLAIN, {"kind": "request"}, {"kind": "response"}, {"type": "function_call"}, {"turns": [{"message": "x"}]}]


@given(st.sampled_from(STARTS), st.dictionaries(WORDS, JUNK, max_size=3))
def test_junk_is_refused_or_read_into_what_can_be_stored(start, changes):
    try:
        chat = read_chat(json.dumps(start | changes))
    except (Invalid, TooLarge) as refusal:
        assert str(refusal).encode()
    else:
        assert all(turn.message.encode() for turn in chat.turns)
