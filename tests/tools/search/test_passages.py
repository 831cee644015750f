"""How documents are cut into passages, and by which spellings those are found."""

import csv
import io
from pathlib import Path

import pytest

from tests.support.documents import passage_with, passages, write_pdf, write_word

ROWS = [["Item", "Price", "Stock"], *([f"item{number}", "2", "30"] for number in range(300))]


def lines(start, separator, end):
    return "".join(f"{start}{separator.join(row)}{end}\n" for row in ROWS)


@pytest.mark.parametrize(
    ("name", "text", "names"),
    [
        ("a.csv", lines("", ",", ""), "Item,Price,Stock"),
        ("a.csv", "Report, May\n\n" + lines("", ";", ""), "Item;Price;Stock"),
        ("a.csv", "Goods,Numbers,\n" + lines("", ",", ""), "Item,Price,Stock"),
        ("a.tsv", lines("", "\t", ""), "Item\tPrice\tStock"),
        ("a.md", "Intro\n\n" + lines("| ", " | ", " |").replace("\n", "\n|-|:-|-|\n", 1), "| Item | Price | Stock |"),
        ("a.html", f"<table>{lines('<tr><td>', '<td>', '')}</table>", "| Item | Price | Stock |"),
    ],
    ids=["csv", "title", "groups", "tsv", "markdown", "html"],
)
def test_a_late_row_has_the_names_of_its_columns(name, text, names):
    Path(name).write_text(text)
    assert names in passage_with("item250", name).text


def test_a_late_row_in_word_has_the_names_of_its_columns():
    write_word("a.docx", {"Stock": "All of it."}, ROWS)
    assert passage_with("item250", "a.docx").text.startswith("| Item | Price | Stock |")


def test_each_row_of_a_table_is_in_one_passage():
    Path("a.csv").write_text(lines("", ",", ""))
    assert [row.split(",") for one in passages("a.csv") for row in one.text.splitlines()[1:]] == ROWS[1:]


def test_a_row_with_line_breaks_in_a_value_is_not_cut():
    rows = [[str(number), 'I said "no",\n' * (number % 7) + "twice", "3"] for number in range(300)]
    with open("a.csv", "w", newline="") as file:
        csv.writer(file).writerows([["Pupil", "Answer", "Mark"], *rows])
    assert [row for one in passages("a.csv") for row in list(csv.reader(io.StringIO(one.text)))[1:]] == rows


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.md"])
@pytest.mark.parametrize("separator", [" ", "\n", " | ", "\n|-|\n"])
def test_a_long_text_loses_and_splits_no_word(name, separator):
    words = [f"w{number}" for number in range(20_000)]
    Path(name).write_text(separator.join(words))
    assert {word for one in passages(name) for word in one.text.split()} - {"|", "|-|"} == set(words)


@pytest.mark.parametrize(
    ("written", "query"),
    [
        ("βιβλιοθήκη", "βιβλιοθηκη"),
        ("ΟΔΟΣ", "οδός"),
        ("ёлка", "елка"),
        ("Łódź", "lodz"),
        ("Straße", "strasse"),
        ("Tromsø", "tromso"),
        ("مَكْتَبَة", "مكتبة"),
        ("سِفْر", "سفر"),
        ("שָׁלוֹם", "שלום"),
        ("Biblio\u00adthek", "bibliothek"),
        ("CO₂", "co2"),
        ("H_2O", "h2o"),
        ("10²³", "10^23"),
        ("елка", "ёлка"),
    ],
)
def test_another_spelling_of_a_word_finds_it(search, written, query):
    Path("a.txt").write_text(written, "utf-8")
    assert [one.text for one in search(query, "a.txt").passages] == [written]


@pytest.mark.parametrize(("written", "query"), [("10³", "103"), ("काम", "कम"), ("が", "か")])
def test_a_mark_that_makes_another_word_is_not_ignored(search, written, query):
    Path("a.txt").write_text(written, "utf-8")
    assert not search(query, "a.txt").passages


@pytest.mark.parametrize("query", ["reimbursement", "known"])
def test_a_word_that_a_pdf_breaks_over_two_lines_is_found(search, query):
    write_pdf("a.pdf", "Ask for reim-\nbursement at the well-\nknown desk.")
    assert len(search(query, "a.pdf").passages) == 1
