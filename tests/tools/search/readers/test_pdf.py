"""What is read of PDF files."""

import fpdf
import PIL.Image
import pypdf
import pytest
from pypdf.annotations import Link, Text
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NumberObject, TextStringObject

from tests.support.documents import read, write_packed_pdf, write_pdf

BOX = 0, 0, 50, 50


def with_annotation(annotation):
    write_pdf("a.pdf", "A form.")
    writer = pypdf.PdfWriter(clone_from="a.pdf")
    writer.add_annotation(0, annotation)
    writer.write("a.pdf")
    return read("a.pdf").text.removeprefix("[page 1]\nA form.").strip()


def as_object(value):
    if isinstance(value, dict):
        return DictionaryObject({NameObject(f"/{key}"): as_object(one) for key, one in value.items()})
    if isinstance(value, list):
        return ArrayObject(map(as_object, value))
    if isinstance(value, int):
        return NumberObject(value)
    return NameObject(value) if value.startswith("/") else TextStringObject(value)


@pytest.mark.parametrize(
    ("field", "text"),
    [
        ({"FT": "/Tx", "T": "name", "V": "Zoë"}, "name: Zoë"),
        ({"FT": "/Tx", "T": "f1", "TU": "Income", "V": "900"}, "f1 (Income): 900"),
        ({"FT": "/Btn", "T": "agrees", "V": "/Yes"}, "agrees: Yes"),
        ({"FT": "/Btn", "T": "agrees"}, "agrees: not ticked"),
        ({"Parent": {"FT": "/Btn", "T": "size", "V": "/1", "Opt": ["small", "large"]}}, "size: large"),
        ({"FT": "/Ch", "T": "land", "V": "NO", "Opt": [["NO", "Norway"]]}, "land: Norway"),
        ({"FT": "/Tx", "T": "pin", "V": "1234", "Ff": 1 << 13}, ""),
    ],
)
def test_a_filled_field(field, text):
    assert with_annotation(as_object({"Subtype": "/Widget", **field})) == text


def test_a_comment():
    assert with_annotation(Text(rect=BOX, text="Too few")) == "[comment: Too few]"


def test_a_link():
    assert with_annotation(Link(rect=BOX, url="https://example.org")) == "[link: https://example.org]"


@pytest.mark.parametrize(
    ("operators", "text"),
    [
        (b"(10) Tj /F1 8 Tf 13.4 4 Td (23) Tj /F1 12 Tf 9 -4 Td ( atoms) Tj", "10^23 atoms"),
        (b"(H) Tj /F1 8 Tf -2 Ts (2) Tj /F1 12 Tf 0 Ts (O) Tj", "H_2O"),
        (b"(Large) Tj /F1 8 Tf ( small) Tj", "Large small"),
        (b"(Large) Tj /F1 8 Tf 0 -14 Td (below) Tj", "Large\nbelow"),
        (b"(10) Tj /F1 8 Tf 13.4 4 Td (-) Tj /F1 8 Tf 2.7 0 Td (23) Tj", "10^-23"),
    ],
)
def test_raised_and_lowered_text(operators, text):
    write_packed_pdf("a.pdf", b"BT /F1 12 Tf 50 700 Td " + operators + b" ET")
    assert read("a.pdf").sections[0].text == text


@pytest.mark.parametrize(
    "cell", [b"-40 4 Td (Tea)", b"200 4 Td (Tea)", b"28 1.3 Td (Tea)", b"24 4 Td (Tea with milk and sugar)"]
)
def test_small_print_in_another_cell_is_no_power(cell):
    write_packed_pdf("a.pdf", b"BT /F1 12 Tf 9 700 Td (Paid in all) Tj 80 0 Td (2.18) Tj /F1 8 Tf " + cell + b" Tj ET")
    assert "^" not in read("a.pdf").text


@pytest.mark.parametrize(("width", "is_noted"), [(210, True), (20, False)])
def test_a_scan_with_a_typed_stamp_gets_a_note_and_a_logo_does_not(width, is_noted):
    pdf = fpdf.FPDF()
    pdf.add_page()
    pdf.set_font("helvetica")
    pdf.image(PIL.Image.new("L", (60, 80), 200), 0, 0, width)
    pdf.cell(text="Received by the county court on 3 March 2024, case 24-0117")
    pdf.output("a.pdf")
    assert ("picture on page 1. If that is a scan" in read("a.pdf").gap) == is_noted


def test_the_values_after_a_tables_empty_cell_stay_in_their_columns():
    pdf = fpdf.FPDF()
    pdf.set_font("helvetica")
    pdf.add_page()
    with pdf.table([["Region", "May", "June"], ["North", "", "30"], ["South", "20", ""]], text_align="LEFT"):
        pass
    pdf.output("a.pdf")
    _, names, north, south = filter(None, read("a.pdf").text.splitlines())
    assert north.index("30") == pytest.approx(names.index("June"), abs=2)
    assert south.index("20") == pytest.approx(names.index("May"), abs=2)
    assert names.index("June") - names.index("May") > 5


def test_a_page_of_two_columns_is_read_column_by_column():
    lines = [(left, 700 - 14 * row, f"{side} {row}") for left, side in [(50, "left"), (350, "right")] for row in (1, 2)]
    cells = [(left, 500, "cell") for left in (50, 150, 250, 350)]
    write_packed_pdf("a.pdf", "".join(f"BT /F1 12 Tf {x} {y} Td ({it}) Tj ET\n" for x, y, it in lines + cells).encode())
    assert read("a.pdf").text.split()[2:10] == ["left", "1", "left", "2", "right", "1", "right", "2"]
