"""What the user's data looks like inside, for a model that would otherwise guess how its values are spelt."""

from __future__ import annotations

import csv
import io
import reprlib
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from agent_magics.core import tables
from agent_magics.core.errors import one_line
from agent_magics.core.messages import Preview
from agent_magics.sandbox.file_layouts import CHARS_READ, csv_layout, start_of

MOST_COLUMNS = 40
_MOST_LISTED, _MOST_GROUPS = 8, 12
_ROWS_READ, _CHARS_SHOWN = 10_000, 160
_short = reprlib.Repr()
_short.maxstring, _short.maxother, _short.maxlist, _short.maxdict, _short.maxlevel = 40, 40, 3, 8, 3


def of_variable(name: str, value: Any, kind: str) -> Preview:
    """A preview of a variable. `kind` is the description to use if it isn't a table."""
    if not tables.is_table(value):
        sample = f": {_short.repr(value)}" if isinstance(value, dict | list | tuple | str | int | float) else ""
        return Preview(f"print({name})", f"`{name}` is a {kind}{sample}")
    is_pandas, columns = tables.is_pandas(value), []
    for label, whole in islice(tables.columns_of(value), MOST_COLUMNS):
        head = whole.head(_ROWS_READ)
        columns.append(
            _column(label, str(head.dtype), tables.plain_values(head.dropna() if is_pandas else head.drop_nulls()))
        )
    heading = (
        f"`{name}` is a {'DataFrame' if is_pandas else kind.partition(',')[0]} with {len(value)} rows. Its columns:"
    )
    return Preview(f"print({name}.{'columns' if is_pandas else 'schema'})", "\n".join([heading, *columns]))


def of_file(name: str, path: Path, kind: str) -> Preview:
    """A preview of a file. `kind` is the description to use if it isn't text."""
    if not (text := start_of(path)):
        return Preview(f"import os\nprint(os.path.getsize({name!r}))", f"The file `{name}` is {kind}.")
    if path.suffix.lower() in (".csv", ".tsv") and (table := _table(name, text)):
        return table
    start = "\n".join(text[:_CHARS_SHOWN].splitlines()[:3])
    code = f"with open({name!r}) as file:\n    print(file.read({_CHARS_SHOWN}))"
    return Preview(code, f"The file `{name}` begins:\n{start} ...")


def _table(name: str, text: str) -> Preview | None:
    separator, skipped, *_ = csv_layout(text)
    try:
        header, *rows = islice(csv.reader(io.StringIO(text, newline=""), delimiter=separator), skipped, _ROWS_READ)
    except (csv.Error, ValueError):
        return None
    rows = [row for row in rows[: -1 if len(text) == CHARS_READ else None] if "".join(row).strip()]
    # Where the table is uneven, the model is shown the lines as they are.
    if not (rows and all(header[1:])) or any(len(row) != len(header) for row in rows):
        return None
    columns = [_column(label, *_typed(cells)) for label, cells in zip(header, zip(*rows, strict=True), strict=True)]
    options = [repr(name), *[f"sep={separator!r}"] * (separator != ","), *[f"skiprows={skipped}"] * bool(skipped)]
    reading = f"pd.read_csv({', '.join(options)})"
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
    """One line on a column's values. It says when labels repeat, or a model would take each row for a total."""
    is_label = all(type(value) in (str, int) for value in values)
    distinct = list(dict.fromkeys(values)) if is_label else values[:1]
    shown = [_short.repr(value) if isinstance(value, str) else one_line(value, 40) for value in distinct[:_MOST_LISTED]]
    facts = ", ".join(shown) if is_label and len(distinct) <= _MOST_LISTED else f"such as {shown[0]}"
    if is_label and values and len(values) >= 2 * len(distinct) and len(distinct) <= _MOST_GROUPS:
        facts += ", each in several rows"
    return f"- {one_line(repr(label), 80)} ({kind}): {facts or 'empty'}"
