"""What is read of Word files."""

from pathlib import Path

import docx
import pytest
from docx.opc.constants import CONTENT_TYPE, RELATIONSHIP_TYPE
from docx.opc.packuri import PackURI
from docx.opc.part import Part
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from agent_magics import UsageError
from tests.support.documents import passage_with, passages, read, rewrite_part

BREAK = "<w:r><w:lastRenderedPageBreak/></w:r>"
TYPED_BREAK = '<w:r><w:br w:type="page"/></w:r>'
LEVELS = (
    '<w:lvl w:ilvl="0"><w:start w:val="1"/><w:numFmt w:val="decimal"/><w:lvlText w:val="%1."/></w:lvl>'
    '<w:lvl w:ilvl="1"><w:start w:val="1"/><w:numFmt w:val="lowerLetter"/><w:lvlText w:val="%1(%2)"/></w:lvl>'
)


def element(tag, inner, attributes=""):
    return parse_xml(f"<w:{tag} {nsdecls('w', 'm', 'r')} {attributes}>{inner}</w:{tag}>")


def run(text, looks=""):
    return f'<w:r><w:rPr>{looks}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def numbered(level, number=90):
    return f'<w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{number}"/></w:numPr>'


def item(text, level=0, number=90):
    return f"<w:pPr>{numbered(level, number)}</w:pPr>{run(text)}"


@pytest.fixture
def document():
    made = docx.Document()
    restart = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
    made.part.numbering_part.element.extend(
        [
            element("abstractNum", LEVELS, 'w:abstractNumId="90"'),
            element("num", '<w:abstractNumId w:val="90"/>', 'w:numId="90"'),
            element("num", f'<w:abstractNumId w:val="90"/>{restart}', 'w:numId="91"'),
        ]
    )
    return made


@pytest.fixture
def saved(document):
    """Adds paragraphs, each given as XML, and reads the file."""

    def save(*paragraphs):
        for inner in paragraphs:
            document.element.body.sectPr.addprevious(element("p", inner))
        document.save("a.docx")
        return read("a.docx")

    return save


RAISED, LOWERED = '<w:vertAlign w:val="superscript"/>', '<w:vertAlign w:val="subscript"/>'
CHECKED = "<w:ffData><w:checkBox><w:checked/></w:checkBox></w:ffData>"


@pytest.mark.parametrize(
    ("paragraph", "text"),
    [
        (run("10") + run("2", RAISED) + run("3", RAISED), "10^23"),
        (run("H") + run("2", LOWERED) + run("O"), "H_2O"),
        (run("1") + run("st", RAISED), "1st"),
        (run("20", "<w:strike/>") + run(" 30"), "~~20~~ 30"),
        (f"<w:del><w:r><w:delText>20</w:delText></w:r></w:del><w:ins>{run('30')}</w:ins>", "30"),
        (f"<w:sdt><w:sdtContent>{run('Ada')}</w:sdtContent></w:sdt>", "Ada"),
        (run("5 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "5 μg"),
        (run("5 ") + run("m", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        (run("5 \uf06d", '<w:rFonts w:ascii="Symbol"/>') + run("g"), "5 μg"),
        (f'<w:r><w:fldChar w:fldCharType="begin">{CHECKED}</w:fldChar></w:r>{run(" Yes")}', "[x] Yes"),
    ],
)
def test_looks_that_carry_meaning(saved, paragraph, text):
    assert saved(paragraph).text == text


def maths(tag, **parts):
    inner = (
        f"<m:{name}>{one if '<' in one else f'<m:r><m:t>{one}</m:t></m:r>'}</m:{name}>" for name, one in parts.items()
    )
    return f"<m:{tag}>{''.join(inner)}</m:{tag}>"


@pytest.mark.parametrize(
    ("equation", "text"),
    [
        (maths("sSup", e="x", sup="n+1"), "x^(n+1)"),
        (maths("f", num="a+b", den="2"), "(a+b)/2"),
        (maths("f", num="a", den="2") + "<m:r><m:t>b</m:t></m:r>", "(a/2)b"),
        (maths("rad", e=maths("sSub", e="x", sub="1")), "sqrt(x_1)"),
        (maths("rad", deg="3", e="8"), "root(3, 8)"),
        (maths("nary", sub="0", sup="1", e="x"), "∫_0^1 x"),
        (maths("func", fName="sin", e="x"), "sin(x)"),
    ],
)
def test_an_equation(saved, equation, text):
    assert saved(f"<m:oMath>{equation}</m:oMath>").text == text


def test_values_keep_their_columns_beside_merged_cells(document, saved):
    table = document.add_table(3, 3)
    for place, text in {(0, 0): "A", (0, 1): "B", (0, 2): "C", (1, 0): "x", (1, 1): "both", (2, 2): "9"}.items():
        table.cell(*place).text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    table.cell(1, 1).merge(table.cell(1, 2))
    assert saved().text.splitlines()[2:] == ["| x | both | both |", "| x |  | 9 |"]


def test_numbers_go_on_past_text_between_them(saved):
    text = saved(item("One"), run("Aside"), item("Two"), item("Inner", 1), item("Three"), item("Inner", 1)).text
    assert text.split("\n\n") == ["1. One", "Aside", "2. Two", "  2(a) Inner", "3. Three", "  3(a) Inner"]


def test_a_list_that_is_set_to_restart_does(saved):
    text = saved(item("A"), item("B"), item("C", number=91), item("D", number=91)).text
    assert text.split("\n\n") == ["1. A", "2. B", "1. C", "2. D"]


def test_headings_are_numbered_through_their_style(document, saved):
    document.styles["Heading 1"].element.pPr.append(element("numPr", '<w:numId w:val="90"/>'))
    for title in ("Rent", "Pets"):
        document.add_heading(title, 1)
        document.add_paragraph("Text.")
    assert [section.place for section in saved().sections] == ["1. Rent", "2. Pets"]


@pytest.mark.parametrize("turn", [BREAK, TYPED_BREAK + BREAK])
def test_a_page_is_known_from_the_stored_breaks(saved, turn):
    saved(run("First"), *(turn + run(f"Text {number}") for number in range(2, 11)))
    assert passage_with("Text 9", "a.docx").source == "a.docx, page 9"


def test_a_break_that_is_stored_in_each_cell_of_a_row_counts_once(document, saved):
    table = document.add_table(2, 2)
    table.cell(0, 0).text = "Name"
    for cell in table.rows[1].cells:
        cell._tc.append(element("p", BREAK + run("Ada")))
    assert saved(run("After")).sections[-1].place == "page 2"


def test_with_no_headings_and_no_stored_breaks_a_passage_names_its_paragraph(saved):
    saved(*(run(f"Part {number}. " + "Filler. " * 100) for number in range(1, 11)))
    assert passage_with("Part 9.", "a.docx").source == "a.docx, paragraph 9"


@pytest.mark.parametrize("kind", ["header", "footer"])
def test_a_header_or_footer_is_read_once(document, saved, kind):
    for section in (document.sections[0], document.add_section()):
        getattr(section, kind).is_linked_to_previous = False
        getattr(section, kind).paragraphs[0].text = "Draft 7"
    saved(run("Body"))
    assert [(one.source, one.text) for one in passages("a.docx")[1:]] == [(f"a.docx, {kind}", "Draft 7")]


def test_a_link_keeps_its_address(document, saved):
    key = document.part.relate_to("https://example.org/form", RELATIONSHIP_TYPE.HYPERLINK, is_external=True)
    assert saved(f'<w:hyperlink r:id="{key}">{run("Apply")}</w:hyperlink>').text == "Apply (https://example.org/form)"


def test_a_link_that_is_a_field_keeps_its_address(saved):
    begin, middle, end = (f'<w:r><w:fldChar w:fldCharType="{kind}"/></w:r>' for kind in ("begin", "separate", "end"))
    order = '<w:r><w:instrText>HYPERLINK "https://example.org"</w:instrText></w:r>'
    assert saved(begin + order + middle + run("Apply") + end).text == "Apply (https://example.org)"


def test_a_comment_stands_at_its_place(document, saved):
    document.add_comment(document.add_paragraph("Ten days").runs, "Too few")
    assert saved().text == "Ten days [comment: Too few]"


@pytest.mark.parametrize(
    ("rule", "label"),
    [
        ("", "footnote 2"),
        ('<w:numFmt w:val="upperRoman"/>', "footnote II"),
        ('<w:numRestart w:val="eachPage"/>', "footnote"),
    ],
)
def test_a_footnote_stands_at_its_place_with_its_number_if_that_is_known(document, saved, rule, label):
    notes = "".join(f'<w:footnote w:id="{key}"><w:p>{run(f"Note {key}")}</w:p></w:footnote>' for key in (7, 4))
    xml = f"<w:footnotes {nsdecls('w')}>{notes}</w:footnotes>".encode()
    part = Part(PackURI("/word/footnotes.xml"), CONTENT_TYPE.WML_FOOTNOTES, xml)
    document.part.relate_to(part, RELATIONSHIP_TYPE.FOOTNOTES)
    document.element.body.sectPr.append(element("footnotePr", rule))
    text = saved(*(f'{run("Text")}<w:r><w:footnoteReference w:id="{key}"/></w:r>' for key in (7, 4))).text
    assert text.endswith(f"Text [{label}: Note 4]")


def test_hidden_text_is_left_out(saved):
    assert saved(run("Question") + run("Answer", "<w:vanish/>")).text == "Question"


def test_hidden_text_gets_a_note(saved):
    assert "has hidden text" in saved(run("Question") + run("Answer", "<w:vanish/>")).gap


def test_a_part_outside_the_file_is_not_read(document, saved):
    Path("other.xml").write_text(f"<w:hdr {nsdecls('w')}><w:p>{run('Outside')}</w:p></w:hdr>")
    for address in ("other.xml", Path("other.xml").absolute().as_uri()):
        document.part.relate_to(address, RELATIONSHIP_TYPE.HEADER, is_external=True)
    assert saved(run("Inside")).text == "Inside"


def test_a_linked_picture_is_not_fetched(document, saved, server):
    key = document.part.relate_to(server.url, RELATIONSHIP_TYPE.IMAGE, is_external=True)
    linked = f'<w:r><w:drawing><a:blip {nsdecls("a")} r:link="{key}"/></w:drawing></w:r>'
    assert saved(run("See ") + linked).text == "See [picture]"
    assert server.count == 0


def test_a_file_that_declares_entities_is_refused(saved):
    Path("other.txt").write_text("Outside")
    saved(run("Inside"))
    declared = b'<!DOCTYPE d [<!ENTITY e SYSTEM "other.txt">]><w:document '
    rewrite_part("a.docx", "word/document.xml", lambda xml: xml.replace(b"<w:document ", declared))
    with pytest.raises(UsageError, match="XML entities"):
        read("a.docx")
