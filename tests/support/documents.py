"""Real PDF and Word files."""

import docx
import fpdf
import PIL.Image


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
