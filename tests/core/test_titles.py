import pytest

from turnkeep import Invalid
from turnkeep.core.titles import renamed


@pytest.mark.parametrize("title", ["\u200b", " \u2060\ufeff ", "\u3164", "\u2800", "\u00ad\u200f", "\ufe0f\U000e0041"])
def test_a_title_of_only_invisible_characters_is_invalid(title):
    with pytest.raises(Invalid, match="invisible"):
        renamed(title)


@pytest.mark.parametrize("title", ["👩\u200d💻", "می\u200cشود", "."])
def test_a_title_keeps_the_invisible_characters_that_join_its_letters(title):
    assert renamed(title) == title
