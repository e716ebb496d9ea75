from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from turnkeep.core.folding import fold, unfold
from turnkeep.core.parts import SourcePart
from turnkeep.core.stream import Event, correction, reasoning_of, text_of

TEXTS = st.text("ab世👋\0", max_size=6)
OTHERS = [
    Event("tool_call", tool="lookup", call_id="1", arguments='{"order": 7}', nested=True),
    Event("tool_result", tool="lookup", call_id="1", result="No such order.", failed=True),
    Event("source", part=SourcePart("https://example.com/")),
    Event("retrying", seconds=1.5),
    Event("delayed", cause="capacity"),
    Event("waiting"),
]


@st.composite
def streams(draw):
    events = []
    for kind in draw(st.lists(st.sampled_from(["text", "reasoning", "other"]), max_size=12)):
        if kind == "other":
            events.append(draw(st.sampled_from(OTHERS)))
        else:
            shown = text_of(events, kind)
            events += correction(shown, shown[: draw(st.integers(0, 30))] + draw(TEXTS), kind)
    return [replace(event, offset=offset) for offset, event in enumerate(events, 1)]


@given(streams(), st.none() | st.tuples(TEXTS, TEXTS))
def test_a_stream_unfolds_as_it_was_whatever_the_turn_kept_of_it(events, unrelated):
    kept = unrelated or (text_of(events), reasoning_of(events))
    folded = fold(events, *kept)
    assert unfold(folded, *kept) == events
    assert unfold(folded._replace(tools=None), *kept) == [replace(each, arguments="", result="") for each in events]


def test_a_piece_of_the_answer_takes_one_byte_even_after_a_rewind():
    events = [Event("text", "Wrong"), Event("rewind", drop=5), *[Event("text", "twelve chars")] * 100]
    assert len(fold(events, text_of(events), "").map) < 140
