"""Documents past the limits, and Stop. `benchmarks/refusals.py` shows how fast they are dealt with."""

import contextlib
import threading
from concurrent.futures import CancelledError
from pathlib import Path

import openpyxl
import pptx
import pytest

from agent_magics import UsageError
from agent_magics.core import limits
from agent_magics.core.errors import Stopped
from agent_magics.tools.search import attachments, documents, passages
from tests.support.documents import read, rewrite_part, write_packed_pdf, write_pdf, write_word

WRITERS = {
    "a.docx": lambda name: write_word(name, {"Title": "Text"}),
    "a.xlsx": lambda name: openpyxl.Workbook().save(name),
    "a.pptx": lambda name: pptx.Presentation().save(name),
    "a.pdf": lambda name: write_pdf(name, "Text"),
    **dict.fromkeys(["a.txt", "a.md", "a.html", "a.csv"], lambda name: Path(name).write_text("Text\nText")),
}
PARTS = {"a.docx": "word/document.xml", "a.xlsx": "xl/worksheets/sheet1.xml", "a.pptx": "ppt/presentation.xml"}


def attach(name):
    return attachments.from_paths(name, print)


@pytest.mark.parametrize("name", PARTS)
@pytest.mark.parametrize(("use", "limit"), [(read, limits.UNPACKED_BYTES), (attach, limits.ATTACHED_UNPACKED_BYTES)])
def test_an_office_file_that_unpacks_too_far_is_refused_unparsed(name, use, limit):
    WRITERS[name](name)
    rewrite_part(name, PARTS[name], lambda xml: b"<" * limit)
    with pytest.raises(UsageError, match=f"unpacks to over {limit:,} bytes"):
        use(name)


@pytest.mark.parametrize(("pages", "size"), [(1, limits.PDF_PART_BYTES + 1), (4, limits.UNPACKED_BYTES // 3)])
def test_a_pdf_that_unpacks_too_far_is_refused(pages, size):
    write_packed_pdf("a.pdf", *[b" " * size] * pages)
    with pytest.raises(UsageError, match="unpacks to over"):
        read("a.pdf")


def test_a_long_word_file_is_too_long_to_attach():
    write_word("a.docx", {"Title": "word " * (limits.INSERTED_CHARS // 4)})
    with pytest.raises(UsageError, match=r"too long to attach.*--docs"):
        attach("a.docx")


def test_a_long_office_file_is_refused_before_its_end_is_parsed():
    WRITERS["a.xlsx"]("a.xlsx")
    rows = b"<row><c><v>1</v></c></row>" * limits.INSERTED_CHARS
    rewrite_part("a.xlsx", PARTS["a.xlsx"], lambda xml: b"<worksheet><sheetData>" + rows + b"<<")
    with pytest.raises(UsageError, match="too long to attach"):
        attach("a.xlsx")


def test_merged_cells_count_towards_the_limit():
    Path("a.html").write_text("<table><tr><td colspan=1000 rowspan=0>word<td>end" + "<tr><td>x" * 1000)
    with pytest.raises(UsageError, match="too long to attach"):
        attach("a.html")


@pytest.mark.parametrize("name", WRITERS)
def test_every_reader_heeds_stop(name):
    WRITERS[name](name)
    (stopped := threading.Event()).set()
    with pytest.raises(CancelledError):
        documents.passages_of(name, Path(name), stopped)


def test_stop_ends_the_thread_that_cuts_a_long_line(cell, monkeypatch):
    cell("%agent me --no-model\n%agent bot --docs a.txt")
    Path("a.txt").write_text("word " * 1_000_000)
    cut, started, workers, made = passages.cut, threading.Event(), [], []

    def watched(name, section, check):
        workers.append(threading.current_thread())
        for passage in cut(name, section, check):
            started.set()
            made.append(passage)
            ended.wait(10)
            yield passage

    def press_stop(run):
        if started.is_set():
            raise Stopped

    ended = threading.Event()
    monkeypatch.setattr(passages, "cut", watched)
    monkeypatch.setattr("agent_magics.runtime.run.Run.poll_screen", press_stop)
    with contextlib.suppress(KeyboardInterrupt):
        cell("%%initiate_chat me bot\nGo.")
    ended.set()
    workers[0].join(10)
    assert len(made) == 1
