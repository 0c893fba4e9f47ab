import pytest

from guardian.formats.delimited_text import TokenizerError, iterate_bar_rows, iterate_rows


def test_a_quoted_cell_may_span_lines():
    rows = iterate_rows('a, "b\nc",,\n\n"d ""e""",f\n', ",")
    assert list(rows) == [(1, ["a", "b\nc"]), (4, ['d "e"', "f"])]


def test_an_unclosed_quote_never_absorbs_later_rows():
    text = 'a\t"wider; deeper\nb\t"c"\n'
    rows = iterate_rows(text, "\t", multiline_cells=False)
    assert list(rows) == [(1, ["a", '"wider; deeper']), (2, ["b", "c"])]
    with pytest.raises(TokenizerError, match="never closed"):
        list(iterate_rows('a,"b\nc,d\n', ","))


def test_bar_rows_lose_their_rules_and_markup():
    text = "| a | b |\n|---|--:|\n| **x** | `y \\| z` |\nprose\n│ 1 │  │\n"
    assert list(iterate_bar_rows(text)) == [["a", "b"], ["x", "y | z"], [], ["1", ""]]
