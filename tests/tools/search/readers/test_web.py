"""What is read of web pages."""

from pathlib import Path

import pytest

from tests.support.documents import read


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("6.02 x 10<sup>23</sup>", "6.02 x 10^23"),
        ("H<sub>2</sub>O", "H_2O"),
        ('10<span style="vertical-align: super">3</span>', "10^3"),
        ("<math><mfrac><mn>1</mn><msup><mi>x</mi><mn>2</mn></msup></mfrac></math>", "(1/(x^2))"),
        ("<s>20</s> 30", "~~20~~ 30"),
        ('<a href="https://example.org">Apply</a> now', "Apply (https://example.org) now"),
        ('<ol start="3" type="i"><li>Tea<li><p>Milk<ul><li>Oat</ul></ol>', "iii. Tea\niv. Milk\n  - Oat"),
        ('<img alt="A cat" src="data:image/png;base64,AAAA">', "[picture: A cat]"),
        ('<input type="checkbox" checked>Tea <input type="hidden" value="token">', "[x] Tea"),
        ("<pre>if a:\n    b</pre>", "```\nif a:\n    b\n```"),
        ('<a href="/wiki/Tea">Tea</a>', "Tea"),
        ("<kbd>ctrl</kbd><kbd>K</kbd>", "`ctrl``K`"),
        ("<pre><code>a</code></pre>", "```\na\n```"),
        ("<ol reversed start=2><li>Tea<li>Milk</ol>", "2. Tea\n1. Milk"),
        ("<p># no heading</p>", "# no heading"),
        ("<html><body>Before</body></html><p>After", "Before\n\nAfter"),
        pytest.param("<div>" * 3000 + "Deep", "Deep", id="deep"),
        ("<table><tr><td><h1>Menu</h1>Tea<td>Side</table>", "[Menu]\nTea\n\nSide"),
    ],
)
def test_markup_that_carries_meaning(page, text):
    assert read("a.html", page).text == text


def test_values_keep_their_columns_beside_merged_cells():
    page = "<table><tr><th>A<th>B<th>C<tr><td rowspan=2>x<td colspan=2>both<tr><td>8<td>9</table>"
    assert read("a.html", page).text.splitlines()[2:] == ["| x | both | both |", "| x | 8 | 9 |"]


def test_a_row_that_is_all_merged_cells_ends_them():
    page = "<table><tr><td rowspan=2>a<td rowspan=2>b<tr><tr><td>c<td>d</table>"
    assert read("a.html", page).text.splitlines()[-1] == "| c | d |"


def test_a_list_that_counts_down_from_its_length_gets_a_note_and_no_wrong_numbers():
    document = read("a.html", "<ol reversed><li>Tea<li>Milk</ol>")
    assert document.text == "- Tea\n- Milk"
    assert "counts down" in document.gap


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_a_page_in_the_encoding_that_it_names(encoding):
    Path("a.html").write_text(f'<meta charset="{encoding}">Café €', encoding)
    assert read("a.html").text == "Café €"


def test_nothing_that_a_page_refers_to_is_opened(server):
    Path("other.txt").write_text("Outside")
    page = f'<!DOCTYPE html [<!ENTITY e SYSTEM "other.txt">]>&e;<iframe src="other.txt"></iframe><img src={server.url}>'
    assert "Outside" not in read("a.html", page).text
    assert server.count == 0
