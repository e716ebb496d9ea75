import re
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from turnkeep import History
from turnkeep.core import prompts
from turnkeep.core.carrying import PART_BYTES, RESULT_MARK, STOPPED_MARK, Pair, carry, parts_so_far
from turnkeep.core.parts import TextPart, ToolCallPart, ToolResultPart
from turnkeep.core.stream import Event, correction, text_of, without_rejected
from turnkeep.core.text import CUT_MARK, byte_size, cut
from turnkeep.core.window import BUDGET_BYTES, Summary, Window, summarized, window

texts = st.builds(
    lambda unit, times: unit * times, st.sampled_from(["a", "é", "\n", "a\n", "👩‍👧"]), st.integers(0, 20_000)
)
histories = st.builds(
    History,
    max_messages=st.integers(0, 60),
    compact=st.sampled_from([None, "trim", "summarize"]),
    threshold_bytes=st.integers(1024, BUDGET_BYTES),
)
chats = st.lists(st.tuples(texts, texts, st.booleans()), max_size=12).map(
    lambda turns: [carry(n, n, "m" + said, answered, stopped=stop) for n, (said, answered, stop) in enumerate(turns, 1)]
)


def given_bytes(chosen):
    """All that a model is given of earlier turns."""
    return sum(pair.size for pair in chosen.pairs) + byte_size(prompts.notes(chosen))


@given(histories, chats, texts)
def test_the_window_keeps_the_newest_turns_within_its_bounds_and_counts_the_rest(history, pairs, summary_text):
    summary = None
    if history.compact == "summarize" and summary_text.strip():
        summary = summarized(history, Window(to_summarize=[Pair(0, 0, "m", "a")]), summary_text)
    covered = summary.covers if summary else 0
    chosen = window(history, pairs, len(pairs) + covered, (), summary)

    assert len(chosen.pairs) <= history.turns
    assert given_bytes(chosen) <= history.threshold_bytes
    assert [pair.number for pair in chosen.pairs] == [pair.number for pair in pairs[len(pairs) - len(chosen.pairs) :]]
    assert len(chosen.pairs) + chosen.omitted == len(pairs)
    assert bool(chosen.pairs) == bool(pairs and history.turns)
    for pair in chosen.pairs:
        assert pair.message.strip() and pair.answer.strip()
        assert max(byte_size(pair.message), byte_size(pair.answer)) <= PART_BYTES


@given(histories, chats)
def test_a_summary_takes_the_oldest_turns_never_the_newest_and_fits_one_request(history, pairs):
    folded = window(history, pairs, len(pairs), (), Summary("s", 0, 0, 0)).to_summarize
    assert list(folded) == pairs[: len(folded)] and len(folded) < max(1, len(pairs))
    assert sum(pair.size for pair in folded) <= BUDGET_BYTES
    assert history.compact == "summarize" or not folded


@given(st.text(), st.integers(len(CUT_MARK), 200))
def test_a_cut_fits_and_is_marked(text, size):
    kept = cut(text, size)
    assert byte_size(kept) <= size
    assert kept == text if byte_size(text) <= size else text.startswith(kept.removesuffix(CUT_MARK))


forgeries = st.lists(st.sampled_from(["<", "/", ">", " ", "\n", "\r", "user", "Assistant", ":", "**", "</user>", "x"]))


@given(*[forgeries.map("".join)] * 3)
def test_only_turnkeep_itself_names_a_speaker_in_a_transcript(said, answered, new):
    transcript = prompts.transcript(Window([Pair(1, 1, said, answered)]), new)
    assert re.findall(r"(?i)</?(?:user|assistant)>", transcript) == ["<user>", "</user>", "<assistant>", "</assistant>"]
    assert not any(line.lower().startswith(("user:", "assistant:")) for line in transcript.splitlines())


@given(st.text("abc"), st.text("abc"))
def test_a_correction_takes_a_reader_to_the_wanted_text(shown, wanted):
    assert text_of([Event("text", shown), *correction(shown, wanted)]) == wanted


def test_an_answer_that_was_cut_is_carried_with_a_mark_that_says_why():
    def carried(answer, finish):
        return carry(1, 1, "Dose?", answer, stopped=False, finish=finish).answer

    assert carried("Take two", "complete") == "Take two"
    assert carried("Take two, but never", "length").startswith("Take two, but never\n\n[cut off at the model's length")
    assert carried("", "content_filter").startswith("[cut off by a content filter")
    assert byte_size(long := carried("x" * 2 * PART_BYTES, "length")) <= PART_BYTES and "length limit" in long


def chat_of(turns, answer_bytes, result_bytes=0):
    def tools(number):
        return [ToolCallPart("c", "look", "{}"), ToolResultPart("c", "look", f"{number}".ljust(result_bytes, "r"))]

    answer = "a" * answer_bytes
    return [
        carry(n, n, f"m{n}", answer, stopped=False, parts=[*tools(n), TextPart(answer)] if result_bytes else ())
        for n in range(1, turns + 1)
    ]


@pytest.mark.parametrize(
    ("history", "answer_bytes"),
    [(History(compact="trim"), 10), (History(compact="trim"), 4000), (History(), 12_000), (History(), 32_000)],
)
def test_a_full_window_begins_as_the_last_one_did_in_four_turns_of_five(history, answer_bytes):
    pairs = chat_of(360, answer_bytes)
    firsts = [window(history, pairs[:count], count).pairs[0].number for count in range(239, 360)]
    assert sum(a == b for a, b in pairwise(firsts)) >= 0.8 * 120


def test_the_default_count_of_turns_is_exact():
    pairs = chat_of(40, 10)
    assert {len(window(History(), pairs[:count], count).pairs) for count in range(20, 41)} == {20}


def test_large_old_results_give_way_before_any_turn_and_keep_their_calls():
    chosen = window(History(), chat_of(20, 10, 30_000), 20)
    results = [pair.parts[1].result for pair in chosen.pairs]
    assert (len(results), results[0], len(results[-1])) == (20, RESULT_MARK, 30_000)
    assert given_bytes(chosen) <= BUDGET_BYTES


def test_a_stopped_turn_carries_no_unanswered_call():
    events = [Event("tool_call", tool="book", call_id=name) for name in "ab"]
    events += [Event("tool_result", tool="book", call_id="a", result="QX7"), Event("text", "Half")]
    pair = carry(1, 1, "Book", "Half", stopped=True, parts=parts_so_far(events, {}))
    assert [(part.type, getattr(part, "call_id", None)) for part in pair.parts] == [
        ("tool_call", "a"),
        ("tool_result", "a"),
        ("text", None),
    ]
    assert pair.parts[-1].text == f"Half\n\n{STOPPED_MARK}"


@given(st.lists(st.tuples(st.text("abc", max_size=6), st.booleans()), max_size=6))
def test_blanking_out_rejected_text_leaves_every_length_and_the_answer(versions):
    events, shown = [], ""
    for wanted, is_rejected in versions:
        events += [replace(event, failed=is_rejected) for event in correction(shown, wanted)]
        shown = wanted
    blanked = without_rejected(events)
    assert text_of(blanked) == shown
    assert [len(event.text) for event in blanked] == [len(event.text) for event in events]
    if all(is_rejected for _, is_rejected in versions):
        assert "".join(event.text for event in blanked).replace(" ", "") == shown
