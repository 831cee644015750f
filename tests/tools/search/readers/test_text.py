"""What is read of Markdown, notebooks and plain text."""

import base64
import json
from pathlib import Path

import pytest

from agent_magics import UsageError
from tests.support.documents import read

PASTED = f"![A cat](data:image/png;base64,{base64.b64encode(bytes(range(256)) * 2000).decode()})"


def test_front_matter_is_text_and_no_heading():
    front = f"---\n# a remark\nabstract: {'long ' * 100}end\n---"
    assert read("a.md", f"{front}\n# Title\nBody").text == f"{front}\n\n[Title]\nBody"


def test_a_heading_that_is_too_long_for_a_label_stays_in_the_text():
    assert "the end" in read("a.md", f"{'long ' * 100}the end\n---\nBody").sections[0].text


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.md", PASTED), ("a.ipynb", json.dumps({"cells": [{"cell_type": "markdown", "source": PASTED}]}))],
    ids=["markdown", "notebook"],
)
def test_a_pasted_pictures_data_is_left_out(name, text):
    assert read(name, text).text == "![A cat](data left out)"


@pytest.mark.parametrize("outputs", [[], [{"output_type": "stream", "text": "3"}]])
def test_a_notebooks_outputs_get_a_note(outputs):
    document = read("a.ipynb", json.dumps({"cells": [{"cell_type": "code", "source": "1 + 2", "outputs": outputs}]}))
    assert ("has outputs, which are not read" in document.gap) == bool(outputs)


def test_the_line_after_a_pasted_picture_stays():
    assert read("a.md", f"[cat]: data:image/png;base64,{'A' * 400}\nKeep this.").text.endswith("\nKeep this.")


@pytest.mark.parametrize("name", ["a.txt", "a.md", "a.csv"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_text_with_a_byte_order_mark(name, encoding):
    Path(name).write_bytes("\ufeffCafé\r\nTea".encode(encoding))
    assert read(name).text == "Café\nTea"


@pytest.mark.parametrize(("name", "text"), [("a.md", ""), ("a.md", " \n"), ("a.docx", ""), ("a.html", "<p></p>")])
def test_an_empty_file_is_called_empty(name, text):
    with pytest.raises(UsageError, match="is empty"):
        read(name, text)


def test_an_archive_of_another_kind_is_not_blamed_on_its_encoding():
    with pytest.raises(UsageError, match="Save it as PDF"):
        read("a.odt", "PK\x03\x04\0")
