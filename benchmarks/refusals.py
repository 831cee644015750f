"""How fast input past a limit is refused, and how --docs scales.

Each function in ALL yields rows as those of `figures.py` do. To cover another limit, add to CASES.
"""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import openpyxl
import PIL.Image
import pptx

from agent_magics.core import limits
from tests.support.documents import write_packed_pdf, write_pdf, write_word
from tests.support.server import Server

ROOT = Path(__file__).parent.parent
MOST_SECONDS, MOST_MB, MOST_PHOTO_MB = 2, 200, 600
TALK = "%%initiate_chat me bot --max-turns 1"


class Case(NamedTuple):
    title: str
    cells: list[str]
    """Run in a new process, with the agents `me` and `bot`. The last is measured."""
    message: str
    """What its error must say."""
    prepare: Callable[[], object] = lambda: None
    """Writes the files, into an empty current folder."""


def attaching(title, name, message, write):
    return Case(f"--attach {title}", [f"{TALK} --attach {name}\nGo."], message, lambda: write(name))


def searching(title, name, message, write):
    cells = [f"%agent bot --llm-config script --docs {name}", f"{TALK}\nGo."]
    return Case(f"--docs {title}", cells, message, lambda: write(name))


def of_size(size):
    def write(name):
        with open(name, "wb") as file:
            file.truncate(size)

    return write


def of_text(piece, size):
    return lambda name: Path(name).write_text(piece * (size // len(piece)))


def office(size):
    """A Word, Excel or PowerPoint file that unpacks to about that many bytes."""

    def write(name):
        if name.endswith(".docx"):
            write_word(name, {})
            part, mark, piece = "word/document.xml", b"<w:body>", b"<w:p><w:r><w:t>Some words.</w:t></w:r></w:p>"
        elif name.endswith(".xlsx"):
            openpyxl.Workbook().save(name)
            part, mark, piece = "xl/worksheets/sheet1.xml", b"<sheetData>", b"<row><c><v>12345</v></c></row>"
        else:
            show = pptx.Presentation()
            show.slides.add_slide(show.slide_layouts[0])
            show.save(name)
            part, mark, piece = "ppt/slides/slide1.xml", b"<a:lstStyle/>", b"<a:p><a:r><a:t>Words.</a:t></a:r></a:p>"
        with zipfile.ZipFile(name) as archive:
            parts = {one: archive.read(one) for one in archive.namelist()}
        parts[part] = parts[part].replace(mark, mark + piece * (size // len(piece)), 1)
        with zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as archive:
            for one, data in parts.items():
                archive.writestr(one, data)

    return write


def pdf(pages, size):
    line = b"BT /F1 9 Tf 9 9 Td (Some words on a line.) Tj ET\n"
    return lambda name: write_packed_pdf(name, *[line * (size // len(line))] * pages)


def blank_picture(width, height, mode="1"):
    return lambda name: PIL.Image.new(mode, (width, height)).save(name)


def long_tiff(name):
    page = PIL.Image.new("L", (8, 8))
    page.save(name, save_all=True, append_images=[page] * limits.PICTURE_PAGES)


def full_folder(name):
    os.mkdir(name)
    for number in range(limits.DOCUMENTS + 1):
        Path(name, f"{number}.txt").touch()


OFFICE = ("a.docx", "a.xlsx", "a.pptx")
DOCUMENTS = [
    *(searching(f"{name}, 186 MB unpacked", name, "unpacks to over", office(186_000_000)) for name in OFFICE),
    *(attaching(f"{name}, 186 MB unpacked", name, "unpacks to over", office(186_000_000)) for name in OFFICE),
    *(attaching(f"{name}, 6.4 MB unpacked", name, "too long to attach", office(6_400_000)) for name in OFFICE),
    searching("a PDF with a page of 186 MB", "a.pdf", "unpacks to over", pdf(1, 186_000_000)),
    searching("a PDF with 186 pages of 1 MB", "a.pdf", "unpacks to over", pdf(186, 1_000_000)),
    attaching("a PDF with a page of 6.4 MB", "a.pdf", "too long to attach", pdf(1, 6_400_000)),
    attaching(
        "a PDF of 100 pages", "a.pdf", "too long to attach", lambda name: write_pdf(name, *["word " * 600] * 100)
    ),
    *(
        attaching(f"{name}, {size // 10**6} MB", name, "too long to attach", of_text("<p>Some words.\n", size))
        for name in ("a.txt", "a.md", "a.html")
        for size in (limits.ATTACHED_TEXT_BYTES, 150_000_000)
    ),
    attaching("a file of 2 GB", "a.pdf", "over the limit", of_size(10 * limits.DOCUMENT_BYTES)),
    searching("a file of 2 GB", "a.pdf", "over the limit", of_size(10 * limits.DOCUMENT_BYTES)),
    searching("a folder of too many files", "shelf", "holds over", full_folder),
]
PICTURES = [
    attaching("a picture of 500 MB", "a.png", "over the limit", of_size(10 * limits.PICTURE_FILE_BYTES)),
    attaching("a PNG of 132 megapixels", "a.png", "pixels", blank_picture(12_000, 11_000)),
    attaching("a TIFF of 48 megapixels", "a.tif", "pixels", blank_picture(8000, 6000)),
    attaching("a TIFF of too many pages", "a.tif", "pages", long_tiff),
    attaching("a WebP of 36 megapixels", "a.webp", "pixels", blank_picture(6000, 6000, "RGB")),
]
OTHERS = [
    Case("A long message", [f"{TALK}\n{'x' * (limits.MESSAGE_CHARS + 1)}"], "the limit is"),
    Case("A long inserted value", ["text = 'x' * 10**7", f"{TALK}\n{{{{text}}}}"], "too large to insert"),
    Case("A long magic line", [f"%agent cy --model {'x' * limits.MAGIC_LINE_CHARS}"], "The line is over"),
    Case("Too many chats", [f"{TALK} --repeat {limits.BATCH_CHATS + 1}\nGo."], f"{limits.BATCH_CHATS:,}"),
    Case("A long note", ["agent_magics.Memory('notes.json').add('x' * 10**7)"], "A note is"),
    Case(
        "A file of notes of 2 GB",
        ["agent_magics.Memory('notes.json').notes"],
        "over the limit",
        lambda: of_size(2 * 10**9)("notes.json"),
    ),
    Case(
        "A recording of 2 GB",
        ["agent_magics.load('chat.json')"],
        "over the limit",
        lambda: of_size(10 * limits.RECORDING_BYTES)("chat.json"),
    ),
    Case(
        "A config list of 2 GB",
        ["agent_magics.config_list_from_json('models.json')"],
        "over the limit",
        lambda: of_size(2 * 10**9)("models.json"),
    ),
]
CASES = {"a document": DOCUMENTS, "a picture": PICTURES, "a message, recording or other input": OTHERS}


def measure(case):
    """Seconds, and the peak memory of the whole process in MB."""
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        case.prepare()
        command = [sys.executable, ROOT / "benchmarks" / "probes" / "one_cell.py"]
        environment = {**os.environ, "PYTHONPATH": str(ROOT), "TQDM_DISABLE": "1"}
        printed = subprocess.check_output(command, input=json.dumps(case.cells), text=True, env=environment)
    seconds, peak, error = json.loads(printed.splitlines()[-1])
    if case.message not in error or bool(error) != bool(case.message):
        raise AssertionError(f"{case.title}: expected {case.message or 'no error'!r}, got {error or 'no error'!r}")
    return seconds, peak / 10**6


def worst_of(kind, cases):
    """Each case goes to standard error. The ratio is that of time or of memory to its bound, whichever is higher."""
    measured = []
    for case in cases:
        measured.append(measure(case))
        print("{}: {:.2f} s, {:.0f} MB".format(case.title, *measured[-1]), file=sys.stderr)
    seconds, peak = map(max, zip(*measured, strict=True))
    figure = f"Refusing {kind}" + (f"; worst of {len(cases)}" if cases[1:] else "")
    ratio = max(seconds / MOST_SECONDS, peak / MOST_MB)
    return figure, f"{seconds:.2f} s, {peak:.0f} MB", f"{MOST_SECONDS} s, {MOST_MB} MB", ratio, 1


def refusals():
    yield from (worst_of(kind, cases) for kind, cases in CASES.items())


def long_event():
    with Server() as server:
        server.otherwise = "x" * 19_000_000
        agent = f"config = {server.config()}\n%agent bot --llm-config config"
        yield worst_of("a stream event of 19 MB", [Case("A long event", [agent, f"{TALK}\nGo."], "characters")])


def long_lines():
    for kind, piece in (("words", "Some words here "), ("no spaces", "x")):
        cases = [searching("", "a.txt", "", of_text(piece, size)) for size in (5_000_000, 50_000_000)]
        rounds = [[measure(case)[0] for case in cases] for _ in range(3)]
        short, long = map(statistics.median, zip(*rounds, strict=True))
        yield f"`--docs` on one line of 50 MB, {kind}", f"{long:.2f} s", f"5 MB {short:.2f} s", long / short, 11


def large_photos():
    for kind, mode in (("JPEG", "RGB"), ("PNG", "RGBA")):
        _, peak = measure(attaching("", f"a.{kind.lower()}", "", blank_picture(12_000, 9000, mode)))
        figure = f"Peak memory, attaching a {kind} of 108 megapixels"
        yield figure, f"{peak:.0f} MB", f"{MOST_PHOTO_MB} MB", peak / MOST_PHOTO_MB, 1


ALL = {figure.__name__: figure for figure in (refusals, long_event, long_lines, large_photos)}
