"""What the user's data looks like inside, for a model that would otherwise guess how its values are spelt."""

from __future__ import annotations

import csv
import io
import reprlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from agent_magics.errors import one_line
from agent_magics.messages import Preview

MOST_COLUMNS = 40
_MOST_LISTED, _MOST_GROUPS = 8, 12
_ROWS_READ, _CHARS_READ, _CHARS_SHOWN = 10_000, 200_000, 160
_short = reprlib.Repr()
_short.maxstring, _short.maxother, _short.maxlist, _short.maxdict, _short.maxlevel = 40, 40, 3, 8, 3


def of_variable(name: str, value: Any, kind: str) -> Preview:
    """`kind` describes any value that isn't a table."""
    if not (hasattr(value, "columns") and hasattr(value, "iloc")):
        sample = f": {_short.repr(value)}" if isinstance(value, dict | list | tuple | str | int | float) else ""
        return Preview(f"print({name})", f"`{name}` is a {kind}{sample}")
    head = value.iloc[:_ROWS_READ, :MOST_COLUMNS]
    columns = [_column(label, str(column.dtype), column.dropna().tolist()) for label, column in head.items()]
    heading = f"`{name}` is a DataFrame with {len(value)} rows. Its columns:"
    return Preview(f"print({name}.columns)", "\n".join([heading, *columns]))


def start_of(path: Path) -> str:
    """Empty unless it is UTF-8 text."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            text = file.read(_CHARS_READ)
    except UnicodeDecodeError:
        return ""
    return "" if "\0" in text else text


def of_file(name: str, path: Path, kind: str) -> Preview:
    """`kind` describes any file that isn't text."""
    if not (text := start_of(path)):
        return Preview(f"import os\nprint(os.path.getsize({name!r}))", f"The file `{name}` is {kind}.")
    if path.suffix.lower() in (".csv", ".tsv") and (table := _table(name, text)):
        return table
    start = "\n".join(text[:_CHARS_SHOWN].splitlines()[:3])
    code = f"with open({name!r}) as file:\n    print(file.read({_CHARS_SHOWN}))"
    return Preview(code, f"The file `{name}` begins:\n{start} ...")


def _table(name: str, text: str) -> Preview | None:
    separator = max(",;\t|", key=text.partition("\n")[0].count)
    try:
        header, *rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), _ROWS_READ)
    except csv.Error:
        return None
    rows = [row for row in rows[: -1 if len(text) == _CHARS_READ else None] if "".join(row).strip()]
    # A first line with blank cells is a title. The model is then shown the lines as they are.
    if not (rows and all(header[1:])) or any(len(row) != len(header) for row in rows):
        return None
    columns = [_column(label, *_typed(cells)) for label, cells in zip(header, zip(*rows, strict=True), strict=True)]
    reading = f"pd.read_csv({name!r}{'' if separator == ',' else f', sep={separator!r}'})"
    facts = "\n".join([f"The columns of `{name}`:", *columns[:MOST_COLUMNS]])
    return Preview(f"import pandas as pd\ndf = {reading}\nprint(df.columns)", facts)


def _typed(cells: Iterable[str]) -> tuple[str, Sequence[Any]]:
    filled = [cell for cell in cells if cell.strip()]
    for kind in (int, float):
        try:
            return kind.__name__, [kind(cell) for cell in filled]
        except ValueError:
            pass
    return "str", filled


def _column(label: Any, kind: str, values: Sequence[Any]) -> str:
    """A model that isn't told that labels repeat takes each row for a total."""
    is_label = all(type(value) in (str, int) for value in values)
    distinct = list(dict.fromkeys(values)) if is_label else values[:1]
    shown = [_short.repr(value) if isinstance(value, str) else one_line(value, 40) for value in distinct[:_MOST_LISTED]]
    facts = ", ".join(shown) if is_label and len(distinct) <= _MOST_LISTED else f"such as {shown[0]}"
    if is_label and values and len(values) >= 2 * len(distinct) and len(distinct) <= _MOST_GROUPS:
        facts += ", each in several rows"
    return f"- {one_line(repr(label), 80)} ({kind}): {facts or 'empty'}"
