import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from turnkeep.core.quoting import quoted

VIEWERS = MarkdownIt(), MarkdownIt().enable("table")
CODE = "def f(xs: list[int]) -> list[int]:\n    return [x for x in xs if x < 10]  # <b> ![a](b) &lt;\n"


def tokens_in(markdown, viewer=VIEWERS[0]):
    return [inner for token in viewer.parse(markdown) for inner in (token, *(token.children or ()))]


@pytest.mark.parametrize("prose", ["", "Use List<String>.", "<div>", "![chart](http://127.0.0.1/x)", "[a]: b"])
@pytest.mark.parametrize("fence", ["```", "~~~~"])
def test_code_is_quoted_as_it_is_whatever_is_around_it(prose, fence):
    text = f"{prose}\n{fence}python\n{CODE}{fence}\nOr `Map<K, V>`, or:\n\n    <html>\n\n- one\n\n  ```\n  <a>\n  ```"
    code = [token.content for token in tokens_in(quoted(text)) if token.tag == "code"]
    assert code == [CODE, "Map<K, V>", "<html>\n", "<a>\n"]


def test_prose_reads_as_it_was_written():
    shown = VIEWERS[0].render(quoted(r"List<String>, \<b>, x < 10 and <https://example.test>"))
    assert 'List&lt;String&gt;, &lt;b&gt;, x &lt; 10 and <a href="https://example.test">' in shown
    assert quoted("x < 10") == "> x < 10"


def test_a_link_label_that_another_turn_defines_cannot_take_a_backtick_from_code():
    assert "[x][" not in quoted("[x][a`b] <script> `")


PIECES = ["`", "```", "~~~", "<b>", "<script>", "<div", "<", ">", "![", "[", "]", "(x)", "]: x", "\\", "|", "|-|-|"]
PIECES += ["\n", "\n\n", "\r", "    ", "\t", "- ", "a", "<http://a>", "\ue0002;", '"', "&lt;"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), min_size=1, max_size=2))
@example(["| a | b |\n|-|-|\n| `a | <script>` |"])
@example(["`a\n<script>alert(1)</script>`"])
@example(["![x]", "[x]: http://127.0.0.1/x"])
@example(["<b> `\ue0002;`"])
def test_no_texts_leave_their_quotes_run_html_or_fetch_an_image(texts):
    for viewer in VIEWERS:
        document = "\n\n# Next\n\n".join(map(quoted, texts))
        assert not {token.type for token in tokens_in(document, viewer)} & {"html_block", "html_inline", "image"}
        outermost = [token.tag for token in viewer.parse(document) if token.level == 0 and token.nesting >= 0]
        assert outermost == ["blockquote", *["h1", "blockquote"] * (len(texts) - 1)]
