"""What a query matches, and that a filter never hides a match."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnkeep import Invalid, TooLarge
from turnkeep.core.search import filters
from turnkeep.core.search.words import Query, fold, words_in


@pytest.mark.parametrize(
    ("query", "text", "matches"),
    [
        ("PARC late", "My parcel is late.", True),
        ("arcel", "My parcel is late.", False),
        ("parcel early", "My parcel is late.", False),
        ("creme brul", "Cre\u0300me BRÛLÉE", True),
        ("crème", "creme", True),
        ("strasse", "Die Straße", True),
        ("lodz", "Łódź", True),
        ("istanbul", "İSTANBUL", True),
        ("οδος", "ΟΔΌΣ", True),
        ("ежик", "Ёжик", True),
        ("كتب", "كَتَبَ", True),
        ("שלום", "שָׁלוֹם", True),
        ("किता", "मेरी किताब", True),
        ("ताब", "मेरी किताब", False),
        ("包裹", "我的包裹迟到了", True),
        ("裹", "我的包裹迟到了", True),
        ("包迟", "我的包裹迟到了", False),
        ("iphone", "我的iPhone坏了", True),
        ("ｶﾞｲﾄﾞ", "旅行ガイドブック", True),
        ("カイト", "旅行ガイドブック", False),
        ("พัสดุ", "ฉันรอพัสดุอยู่", True),
        ("택배", "내택배가 늦어요", True),
        ('"ann@example.com"', "Write to <Ann@Example.com>", True),
        ("number", "order_number=42", True),
        ("shipment", "ship\u00adment", True),
    ],
)
def test_a_query_matches_the_start_of_a_word_in_any_case_and_with_any_accents(query, text, matches):
    assert (Query(query).snippet(text) is not None) == matches
    assert not matches or filters.Probe(Query(query)).may_match(filters.of_texts([text]))


@pytest.mark.parametrize("filler", ["so on\n", "Straße ﬁn e\u0301\n"])
def test_a_snippet_is_one_line_of_the_text_as_it_was_written(filler):
    snippet = Query("zurich").snippet("Hello", filler * 5000 + "to Zurich now " + filler * 5000)
    assert "to Zurich now" in snippet and snippet[0] == snippet[-1] == "…"
    assert len(snippet) < 170 and "\n" not in snippet


@pytest.mark.parametrize(("query", "refusal"), [("", Invalid), (" ?! ", Invalid), (7, Invalid), ("x" * 201, TooLarge)])
def test_a_query_without_words_or_with_too_many_is_refused(query, refusal):
    with pytest.raises(refusal):
        Query(query)


@given(st.text(st.characters(codec="utf-8") | st.sampled_from("ab é包裹ก้"), max_size=30), st.data())
def test_a_filter_never_rules_out_a_text_that_matches(text, data):
    start = data.draw(st.integers(0, len(text)))
    typed = text[start : data.draw(st.integers(start, len(text)))]
    if words_in(fold(typed)) and Query(typed).snippet(text):
        assert filters.Probe(Query(typed)).may_match(filters.of_texts([text]))


def test_a_filter_rules_out_nearly_all_words_that_it_lacks():
    terms = filters.of_texts([f"{number}ab" for number in range(1000, 1500)])
    assert sum(filters.Probe(Query(f"{number}")).may_match(terms) for number in range(5000, 7000)) < 20
