"""What is read of Excel files."""

import datetime

import openpyxl
import pytest
import xlsxwriter
from openpyxl.comments import Comment
from openpyxl.styles import Font
from openpyxl.utils.datetime import MAC_EPOCH

from tests.support.documents import passage_with, read


@pytest.fixture
def book():
    made = openpyxl.Workbook()
    made.active.title = "Sales"
    made.active.append(["Item", "Amount"])
    return made


def saved(book):
    book.save("a.xlsx")
    return read("a.xlsx")


def last_row(book):
    return saved(book).text.splitlines()[-1]


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (datetime.date(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
        (datetime.datetime(2024, 2, 1, 9, 30), "m/d/yy h:mm", "2024-02-01 09:30:00"),
        (45323, "[$-F800]dddd\\,\\ mmmm\\ dd", "2024-02-01"),
        (datetime.time(9, 30), "h:mm", "09:30:00"),
        (datetime.timedelta(hours=26), "[h]:mm", "26:00:00"),
        (0.07, "0%", "7%"),
        (7, '0"%"', "7 %"),
        (0.1 + 0.2, "General", "0.3"),
        (1234.5, "#,##0.00 [$€-407]", "1234.5 €"),
        (3, '0 "days"', "3 days"),
        (12000, '0,"k"', "12000"),
        (501, "00000", "00501"),
        (True, "General", "TRUE"),
        ("a|b\nc", "@", "a\\|b c"),
    ],
)
def test_a_value_is_read_as_its_format_means_it(book, value, code, text):
    book.active.append(["x", value])
    book.active["B2"].number_format = code
    assert last_row(book) == f"| x | {text} |"


def test_dates_that_count_from_1904(book):
    book.epoch = MAC_EPOCH
    book.active.append(["x", datetime.date(2024, 2, 1)])
    assert last_row(book) == "| x | 2024-02-01 |"


def test_a_formula_with_no_result_is_shown_as_such(book):
    book.active.append(["x", "=1+2"])
    assert last_row(book) == "| x | [not calculated: =1+2] |"


def test_a_formula_with_no_result_gets_a_note(book):
    book.active.append(["x", "=1+2"])
    assert "formulas with no stored result in Sales" in saved(book).gap


@pytest.mark.parametrize(("result", "text"), [(3, "3"), (0, "[not calculated: =1+2]")])
def test_a_stored_result_is_used_unless_it_only_stands_in_for_one(result, text):
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_formula("A1", "=1+2", None, result)
    assert f"| {text} |" in read("a.xlsx").text


@pytest.mark.parametrize(("hidden", "note"), [("sheet", "hidden sheets"), ("row", "rows or"), ("column", "rows or")])
def test_what_is_hidden_is_left_out_with_a_note(book, hidden, note):
    sheet = book.create_sheet("Pay") if hidden == "sheet" else book.active
    sheet["C3"] = "Salary"
    sheet.sheet_state = "hidden" if hidden == "sheet" else "visible"
    sheet.row_dimensions[3].hidden, sheet.column_dimensions["C"].hidden = hidden == "row", hidden == "column"
    assert "Salary" not in saved(book).text
    assert note in saved(book).gap


def test_a_merged_cell_is_in_each_of_its_rows(book):
    book.active.append(["Tea", 1])
    book.active.append([None, 2])
    book.active.merge_cells("A2:A3")
    assert last_row(book) == "| Tea | 2 |"


def test_a_cell_in_the_far_corner_adds_one_row_and_one_column(book):
    book.active["XFD1048576"] = "far"
    assert last_row(book) == "|  |  | far |"


def test_a_cell_that_is_struck_out(book):
    book.active.append(["Tea", 1])
    book.active["B2"].font = Font(strike=True)
    assert last_row(book) == "| Tea | ~~1~~ |"


@pytest.mark.parametrize(
    ("looks", "text"), [({"font_script": 1}, "5^m"), ({"font_strikeout": 1}, "5~~m~~"), ({"font_name": "Symbol"}, "5μ")]
)
def test_looks_of_a_part_of_a_cell(looks, text):
    with xlsxwriter.Workbook("a.xlsx") as book:
        book.add_worksheet().write_rich_string("A1", "5", book.add_format(looks), "m")
    assert f"| {text} |" in read("a.xlsx").text


def test_comments_and_links(book):
    book.active.append(["Tea", 1])
    book.active["A2"].hyperlink, book.active["B2"].comment = "https://example.org", Comment("A guess", "Ada")
    assert last_row(book) == "| Tea (https://example.org) | 1 [comment: A guess] |"


def test_a_late_row_has_the_names_of_the_columns_and_not_the_title_above_them(book):
    book.active.insert_rows(1, 2)
    book.active["A1"] = "Report"
    for number in range(300):
        book.active.append([f"item{number}", number])
    saved(book)
    assert passage_with("item250", "a.xlsx").text.startswith("| Item | Amount |")


def test_a_late_row_has_both_rows_of_names(book):
    book.active["B1"] = "2024"
    book.active.merge_cells("B1:C1")
    book.active.append([None, "May", "June"])
    for number in range(300):
        book.active.append([f"item{number}", 1, 2])
    saved(book)
    names = "| Item | 2024 | 2024 |\n| --- | --- | --- |\n|  | May | June |"
    assert passage_with("item250", "a.xlsx").text.startswith(names)


def test_a_passage_names_its_sheet(book):
    book.create_sheet("Stock")["A1"] = "Kettles"
    saved(book)
    assert passage_with("Kettles", "a.xlsx").source == "a.xlsx, sheet Stock"
