"""Real PDF and Office files, and what is read of them."""

import threading
import zipfile
from pathlib import Path

import docx
import fpdf
import PIL.Image
import pypdf
from pypdf.generic import DecodedStreamObject

from agent_magics.tools.search.documents import passages_of
from agent_magics.tools.search.readers.source import Source, for_search
from agent_magics.tools.search.reading import read_document


def read(name, text=None):
    """With a text, the file is written first."""
    if text is not None:
        Path(name).write_text(text, encoding="utf-8")
    with open(name, "rb") as file:
        return read_document(Source(name, file, for_search()))


def passages(name):
    return [passage for passage, _ in passages_of(name, Path(name), threading.Event())[0]]


def passage_with(words, name):
    return next(passage for passage in passages(name) if words in passage.text)


def rewrite_part(path, part, change):
    """Changes the bytes of one part of an Office file."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in parts.items():
            archive.writestr(name, change(data) if name == part else data)


def write_packed_pdf(path, *drawings):
    """Each page is drawn by the given operators, with /F1 for a font."""
    write_pdf(path, *["."] * len(drawings))
    writer = pypdf.PdfWriter(clone_from=path)
    for page, operators in zip(writer.pages, drawings, strict=True):
        stream = DecodedStreamObject()
        stream.set_data(operators)
        page.replace_contents(stream.flate_encode())
    writer.write(path)


def write_pdf(path, *pages, password=None):
    """A page that is None holds only a picture, as in a scan."""
    pdf = fpdf.FPDF()
    pdf.set_font("helvetica")
    if password is not None:
        pdf.set_encryption("owner", password)
    for text in pages:
        pdf.add_page()
        pdf.image(PIL.Image.new("L", (60, 80), 200)) if text is None else pdf.multi_cell(0, 6, text)
    pdf.output(str(path))


def write_word(path, sections, table=()):
    document = docx.Document()
    for heading, text in sections.items():
        document.add_heading(heading, 1)
        document.add_paragraph(text)
    if table:
        cells = document.add_table(len(table), len(table[0]))
        for row, texts in zip(cells.rows, table, strict=True):
            for cell, text in zip(row.cells, texts, strict=True):
                cell.text = text
    document.save(str(path))
