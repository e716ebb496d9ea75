"""Properties of the envelope, of cursors, and of titles and previews."""

import base64
import uuid
from contextlib import suppress
from itertools import accumulate

import pytest
import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from turnkeep import Corrupt, Invalid, TooLarge
from turnkeep.codecs.envelope import Key, key_id_of
from turnkeep.core import cursors, titles
from turnkeep.core.listing import CheckedPlace

KEY = Key(str(uuid.UUID(int=1)), bytes(range(32)))
FAMILY = "👨\u200d👩\u200d👧\u200d👦"
SHAPES = [cursors.Whole, str, CheckedPlace, tuple[cursors.Whole, cursors.Id]]
GRAPHEMES = ["\r\n", "e\u0301", "🇩🇪", "👍🏽", "क्षि", "1\ufe0f\u20e3", FAMILY]
PIECES = [*"a \u2028\x1b\0中", "word ", *GRAPHEMES]

quickly = settings(max_examples=40)
texts = st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([1, 2, 23, 39, 78, 639])), max_size=6).map(
    lambda runs: "".join(piece * count for piece, count in runs)
)


@pytest.mark.slow
@quickly
@given(st.binary(), st.text(), st.text())
def test_a_sealed_value_opens_under_its_own_context_alone(plain, context, other):
    sealed = KEY.seal(plain, context)
    assert (KEY.open(sealed, context), key_id_of(sealed)) == (plain, KEY.id)
    with pytest.raises(Corrupt):
        KEY.open(sealed, other if other != context else context + "/")


def test_every_flipped_bit_and_every_cut_is_noticed():
    sealed = KEY.seal(b"Hello", "title")
    number, size = int.from_bytes(sealed), len(sealed)
    flipped = [(number ^ 1 << bit).to_bytes(size) for bit in range(8 * size)]
    for spoilt in (*flipped, *(sealed[:end] for end in range(size)), sealed[1:], sealed + b"\0"):
        with pytest.raises(Corrupt):
            KEY.open(spoilt, "title")


@quickly
@given(st.sampled_from([b"", b"\x01", b"\x02", KEY.seal(b"", "")[:17]]), st.binary(max_size=80))
def test_arbitrary_bytes_are_corrupt_and_nothing_worse(start, rest):
    with suppress(Corrupt):
        assert uuid.UUID(key_id_of(start + rest)).bytes == (start + rest)[1:17]
    with pytest.raises(Corrupt):
        KEY.open(start + rest, "")


@quickly
@given(st.booleans(), st.integers(0, 2**62), st.uuids().map(str))
def test_a_cursor_comes_back_as_it_was_even_with_spaces_around_it(pinned, at, chat_id):
    cursor = cursors.encode((pinned, at, chat_id))
    assert regex.fullmatch(r"[\w-]+", cursor)
    assert cursors.decode(f" {cursor}\r\n", CheckedPlace) == (pinned, at, chat_id)


@quickly
@given(st.text() | st.binary().map(lambda data: base64.urlsafe_b64encode(data).decode()), st.sampled_from(SHAPES))
@example(cursors.encode(2**63), cursors.Whole)
@example(cursors.encode(-1), cursors.Whole)
@example(base64.urlsafe_b64encode(b"[" * 10**6).decode(), CheckedPlace)
@example("\ud83d", str)
@example({}, str)
def test_any_other_cursor_is_invalid_or_fits_its_list(cursor, shape):
    with suppress(Invalid):
        if (key := cursors.decode(cursor, shape)) is not None:
            assert cursors.decode(cursors.encode(key), shape) == key
            assert shape is not cursors.Whole or 0 <= key < 2**63


@settings(max_examples=100)
@given(texts)
@example("a" + " " * 638 + "e\u0301")
@example("a" + " " * 382 + "1\ufe0f\u20e3")
def test_titles_and_previews_are_one_short_line_of_whole_graphemes(text):
    line = titles.one_line(text)
    starts = {"", *accumulate(regex.findall(r"\X", line[:200]))}
    title, preview = titles.opening_words(text), titles.preview(text)
    assert 0 < len(title) <= 80
    assert len(preview) <= 48
    assert len(preview.encode()) <= 100
    for short in (title, preview):
        assert len(short.splitlines()) <= 1
        assert short == line or (short.endswith("…") and short[:-1] in starts)


@pytest.mark.parametrize("before", range(72, 81))
def test_a_family_across_the_end_of_a_title_is_kept_whole_or_left_out(before):
    title = titles.opening_words("a" * before + FAMILY + " and more")
    assert title == "a" * min(before, 79) + (FAMILY if before == 72 else "") + "…"


def test_chinese_without_a_space_fills_a_title_and_a_preview():
    assert titles.opening_words("中" * 200) == "中" * 79 + "…"
    assert titles.preview("中" * 200) == "中" * 32 + "…"


def test_a_long_gap_hides_no_words():
    assert titles.opening_words("Hello" + "\n" * 5000 + "world" + " " * 5000) == "Hello world"


@quickly
@given(texts | st.text(st.characters(), max_size=90) | st.just("a\ud83d"))
def test_a_rename_or_a_models_title_is_one_storable_line_or_refused(text):
    found = [titles.from_model(text)]
    with suppress(Invalid, TooLarge):
        found.append(titles.renamed(text))
    for title in filter(None, found):
        assert len(title) <= 80
        assert title.encode().decode().splitlines() == [title]
