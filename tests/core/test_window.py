import re

from hypothesis import given
from hypothesis import strategies as st

from turnkeep import History
from turnkeep.core import prompts
from turnkeep.core.stream import Event, correction, text_of
from turnkeep.core.text import CUT_MARK, byte_size, cut
from turnkeep.core.window import BUDGET_BYTES, PART_BYTES, Pair, Summary, Window, carry, summarized, window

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
