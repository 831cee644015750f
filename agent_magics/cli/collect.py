"""Gathers the chats of many notebooks into one table."""

from __future__ import annotations

import csv
import functools
import io
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from agent_magics.api.tables import figures
from agent_magics.display.html import printable
from agent_magics.errors import MissingFileError, UsageError
from agent_magics.files import write_atomically
from agent_magics.recording.reading import Recorded, read
from agent_magics.redaction import clean

COLUMNS = ["notebook", "chat", "agents", "opening", "last_message", "messages", "summary", "stop_reason", "error"]
COLUMNS += ["turns", "calls", "tokens", "cost", "replayed", "human_input"]
_LONGEST_CELL = 32_000  # Excel's limit is 32,767


def find_notebooks(given: Sequence[Path], out: Path | None) -> dict[Path, Path]:
    """Each notebook, with its name: its path from here or, if any lies elsewhere, from their common folder."""
    found = []
    for path in given:
        if not path.exists():
            raise MissingFileError(f"There is no notebook {path}. Check the name and the folder.")
        inside = [one for one in sorted(path.rglob("*.ipynb")) if ".ipynb_checkpoints" not in one.parts]
        is_output = out is not None and out.resolve() != path.resolve() and out.resolve().is_relative_to(path.resolve())
        inside = [one for one in inside if not (out and is_output and one.resolve().is_relative_to(out.resolve()))]
        found += [Path(os.path.abspath(one)) for one in (inside if path.is_dir() else [path])]
    if not found:
        raise MissingFileError(f"There are no notebooks in {given[0]}.")
    is_here = all(path.is_relative_to(Path.cwd()) for path in found)
    base = Path.cwd() if is_here else Path(os.path.commonpath([path.parent for path in found]))
    return {path: path.relative_to(base) for path in found}


def rows_for(name: Path, load: Callable[[], list[Recorded]]) -> tuple[list[dict[str, Any]], bool]:
    """A notebook that can't be read gets a row that says why, so that nobody's work goes missing unseen."""
    try:
        logs = [log for recording in load() for log in recording.logs]
    except UsageError as error:
        print(printable(str(error)), file=sys.stderr)
        return [{"notebook": name.as_posix(), "error": str(error)}], False
    if not logs:
        print(printable(f"{name} holds no chats."), file=sys.stderr)
    rows = []
    for number, log in enumerate(logs, 1):
        texts = [message.content for message in log.messages] or [None]
        about = {"notebook": name.as_posix(), "chat": number, "agents": log.title, "messages": len(log.messages)}
        said = {"opening": texts[0], "last_message": texts[-1], "human_input": "\n".join(log.human_input)}
        replayed = sum(usage.origin == "replayed" for usage in log.usages)
        rows.append(about | said | figures(log) | {"replayed": replayed})
    return rows, True


def _as_cell(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if value is None or isinstance(value, int | float):
        return value
    text = clean(printable(str(value)))
    text = text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}… (cut; the notebook has the rest)"
    return f"'{text}" if text.startswith("\t") or text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def write_table(rows: Sequence[dict[str, Any]], out: Path) -> None:
    text = io.StringIO()
    text.write("\ufeff")  # by which Excel knows UTF-8
    # Quoted, since some spreadsheets split bare text at semicolons too.
    writer = csv.DictWriter(text, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    writer.writerows({column: _as_cell(value) for column, value in row.items()} for row in rows)
    write_atomically(out / "chats.csv", text.getvalue())
    print(f"Wrote {out / 'chats.csv'}, with {len(rows)} rows.")


def collect(given: Sequence[Path], out: Path) -> bool:
    gathered = [rows_for(name, functools.partial(read, path)) for path, name in find_notebooks(given, None).items()]
    write_table([row for rows, _ in gathered for row in rows], out)
    return all(is_read for _, is_read in gathered)
