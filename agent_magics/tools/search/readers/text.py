"""Files of text: plain, tables of values with separators, Markdown and notebooks."""

from __future__ import annotations

import csv
import io
import itertools
import json
import re

from agent_magics.core.fences import fenced
from agent_magics.tools.search.readers import tables
from agent_magics.tools.search.readers.sections import Outline, Section
from agent_magics.tools.search.readers.source import Source

_START_CHARS, _START_LINES = 100_000, 40
_FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(?=\S).*?\n(?:---|\.\.\.)[ \t]*$", re.S | re.M)
_PASTED_DATA = re.compile(
    r"data:[\w.+/-]{0,100}(?:;[\w=-]{1,40}){0,3};base64,"
    r"(?:(?:\n?[\w+/]{60,76}(?=\n))++\n[\w+/=]*+(?=\s*[)\"'])|[\w+/=%]*+)",  # wrapped in lines, or on one
    re.A,
)


def read(source: Source) -> list[Section]:
    return [Section("", source.text())]


def read_separated(source: Source) -> list[Section]:
    """Reads a CSV or TSV file as it is written. It is parsed only to find the header."""
    text = source.text().strip("\n")
    lines = io.StringIO(text[:_START_CHARS]).readlines()[:_START_LINES]
    separator = max("\t;,|", key=lambda sign: sum(sign in line for line in lines))
    reader = csv.reader(lines, delimiter=separator)
    rows = [(row, reader.line_num) for row in reader]
    end = rows[_last_row_of_names([row for row, _ in rows])][1] if rows else 0
    return [Section("", text, column_names="".join(lines[:end]).strip())]


def _last_row_of_names(rows: list[list[str]]) -> int:
    """The index of the header's last row. A row with gaps only groups columns, if the next row names them all."""
    place = tables.row_of_names(rows)
    row, following = rows[place], rows[place + 1] if rows[place + 1 :] else []
    is_all_words = all(any(map(str.isalpha, cell)) for cell in following)
    return place + (is_all_words and len(following) > sum(bool(cell.strip()) for cell in row))


def read_markdown(source: Source) -> list[Section]:
    return _under_headings(source.text(), source)


def read_notebook(source: Source) -> list[Section]:
    """Reads a notebook's text and code, without its outputs."""
    stored = json.loads(source.text())["cells"]
    if any(cell.get("outputs") for cell in stored):
        source.leave_out("has outputs, which are not read. If you need them, export it as HTML.")
    cells = [(cell["cell_type"], "".join(cell["source"])) for cell in stored]
    markdown = "\n\n".join(text if kind == "markdown" else fenced(text, "") for kind, text in cells if text.strip())
    return _under_headings(markdown, source)


def _under_headings(markdown: str, source: Source) -> list[Section]:
    from markdown_it import MarkdownIt

    def check(*state: object) -> bool:
        source.check()
        return False

    markdown = source.count(_PASTED_DATA.sub("data left out", markdown))
    # To the parser, the dashes under front matter would make a heading of it.
    front = found[0] if (found := _FRONT_MATTER.match(markdown)) else ""
    parser = MarkdownIt().disable("inline")
    parser.block.ruler.before("code", "check", check, {"alt": ["paragraph"]})
    tokens = parser.parse("\n" * front.count("\n") + markdown[len(front) :])
    lines, outline, start = markdown.split("\n"), Outline(), 0
    for token, title in itertools.pairwise(tokens):
        if token.type == "heading_open" and token.level == 0 and token.map:
            outline.add("\n".join(lines[start : token.map[0]]))
            outline.add_heading(int(token.tag[1]), title.content)
            start = token.map[1]
    outline.add("\n".join(lines[start:]))
    return outline.finished()
