"""What is read of PowerPoint files."""

import datetime

import pptx
import pytest
from pptx.chart.data import CategoryChartData, XyChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.documents import passage_with, read

BOX = 0, 0, 10**6, 10**6


@pytest.fixture
def show():
    return pptx.Presentation()


def add_slide(show, title):
    slide = show.slides.add_slide(show.slide_layouts[5])
    slide.shapes.title.text = title
    return slide


@pytest.fixture
def slide(show):
    return add_slide(show, "Plan")


def saved(show):
    show.save("a.pptx")
    return read("a.pptx")


def test_a_passage_names_its_slide_in_the_order_of_the_show(show, slide):
    add_slide(show, "Costs").shapes.add_textbox(*BOX).text = "Ten euros"
    show.slides._sldIdLst.insert(0, show.slides._sldIdLst[1])
    saved(show)
    assert passage_with("Ten euros", "a.pptx").source == "a.pptx, Costs, slide 1"


def test_the_speakers_notes(show, slide):
    slide.notes_slide.notes_text_frame.text = "Mention the rent."
    assert saved(show).sections[0].text == "Speaker's notes: Mention the rent."


def test_text_in_a_group_in_a_group(show, slide):
    slide.shapes.add_group_shape().shapes.add_group_shape().shapes.add_textbox(*BOX).text = "Inner"
    assert saved(show).sections[0].text == "Inner"


def test_a_table_with_a_merged_cell(show, slide):
    table = slide.shapes.add_table(2, 2, *BOX).table
    table.cell(0, 0).text, table.cell(1, 1).text = "Tea", "2"
    table.cell(0, 0).merge(table.cell(1, 0))
    assert saved(show).text.endswith("| Tea | 2 |")


def test_a_charts_values_with_their_formats(show, slide):
    data = CategoryChartData(number_format="0%")
    data.categories = [datetime.date(2024, 2, 1), datetime.date(2024, 3, 1)]
    data.add_series("Share", [None, 0.25])
    slide.shapes.add_chart(XL_CHART_TYPE.LINE, *BOX, data)
    assert saved(show).text.endswith("--- |\n| Share | 2024-03-01 | 25% |")


def test_a_scatter_chart(show, slide):
    data = XyChartData()
    data.add_series("Runs").add_data_point(1.5, 7)
    slide.shapes.add_chart(XL_CHART_TYPE.XY_SCATTER, *BOX, data)
    assert saved(show).text.endswith("| Runs | 1.5 | 7 |")


def test_a_power_and_a_link(show, slide):
    paragraph = slide.shapes.add_textbox(*BOX).text_frame.paragraphs[0]
    base, power, link = (paragraph.add_run() for _ in range(3))
    base.text, power.text, link.text, link.hyperlink.address = "10", "3", " see", "https://example.org"
    power.font._element.set("baseline", "30000")
    assert saved(show).sections[0].text == "10^3 see (https://example.org)"


def test_a_letter_in_the_font_symbol(show, slide):
    paragraph = slide.shapes.add_textbox(*BOX).text_frame.paragraphs[0]
    prefix, unit = paragraph.add_run(), paragraph.add_run()
    prefix.text, prefix.font.name, unit.text = "5 m", "Symbol", "g"
    assert saved(show).sections[0].text == "5 μg"


def test_a_hidden_slide_is_left_out_with_a_note(show, slide):
    add_slide(show, "Answers").element.set("show", "0")
    assert "Answers" not in saved(show).text
    assert "hidden slides, which are not read: 2" in saved(show).gap
