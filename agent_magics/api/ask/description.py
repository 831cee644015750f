"""What a model is told of the notebook: its last cells, its last error and its variables, but none of their values."""

from __future__ import annotations

import inspect
import re
import sys
import traceback
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from agent_magics.core import tables
from agent_magics.core.errors import one_line
from agent_magics.core.fences import fenced
from agent_magics.core.redaction import without_secrets
from agent_magics.sandbox.explain import shorten_paths

_MOST_CELLS, _CELL_CHARS, _ALL_CELLS_CHARS, _ERROR_CHARS = 6, 2000, 5000, 1000
_MOST_VARIABLES, _MOST_COLUMNS, _MOST_FRAMES = 40, 60, 6
VARIABLES = "The notebook's variables:"
_OUR_LINE = re.compile(r"%ask\b|%(re)?load_ext agent_magics|%agent_\w")
_ASKING = re.compile(r"_magic\('ask'|\bask\(")


class Section(NamedTuple):
    text: str
    key: str
    """The facts in it, without what differs from one run or computer to the next."""


@dataclass(frozen=True)
class CellError:
    cell: int
    kind: str
    text: str


def variables_of(shell: Any) -> dict[str, Any]:
    hidden = shell.user_ns_hidden
    return {
        name: value
        for name, value in shell.user_ns.items()
        if not name.startswith("_") and (name not in hidden or hidden[name] is not value)
    }


def last_error(shell: Any) -> CellError | None:
    """The error that IPython showed last, unless it came from asking. It may be older than the extension."""
    error, cells = getattr(sys, "last_value", None), shell.history_manager.input_hist_parsed
    if not isinstance(error, Exception):
        return None
    walked = list(traceback.walk_tb(error.__traceback__))
    summaries = zip(traceback.StackSummary.extract(iter(walked)), walked, strict=True)
    frames = [(summary, frame.f_globals is shell.user_global_ns) for summary, (frame, _) in summaries]
    own = [summary for summary, is_own in frames if is_own]
    line = (own[0].line if own else error.text if isinstance(error, SyntaxError) else None) or ""
    places = (place for place in reversed(range(len(cells))) if line.strip() in cells[place])
    if not line.strip() or _ASKING.search(line) or (cell := next(places, None)) is None:
        return None
    steps = [f"line {one.lineno}{f', in {one.name}' * (one.name[0] != '<')}: {one.line}" for one in own]
    steps = list(dict.fromkeys(steps or [f"line {getattr(error, 'lineno', '')}: {line.strip()}"]))[-_MOST_FRAMES:]
    if own and not frames[-1][1]:
        steps.append(f"and then {Path(frames[-1][0].filename).name}, in {frames[-1][0].name}")
    said = traceback.format_exception_only(error)[-1 if isinstance(error, SyntaxError) else 0 :]
    return CellError(cell, type(error).__name__, "\n".join([*steps, _short("".join(said).strip(), _ERROR_CHARS)]))


def sections(shell: Any, error: CellError | None, question: str, running: str) -> tuple[list[Section], Section]:
    """The cells with the error, and the variables. `running` is the source of the cell that asks."""
    variables = variables_of(shell)
    cells = _last_cells(shell.history_manager.input_hist_raw, running)
    events = [Section(f"Cell {number}:\n{fenced(source, 'python')}", source) for number, source in cells.items()]
    if error:
        is_old = any(number > error.cell for number in cells)
        heading = f"Cell {error.cell} failed{', before those that followed it' * is_old}:"
        events.append(Section(f"{heading}\n{without_secrets(shorten_paths(error.text, {}))}", error.kind))
    return events, _variables(variables, " ".join([question, *cells.values()]))


def _last_cells(history: Sequence[str], running: str) -> dict[int, str]:
    """Their sources by their numbers. A cell that ran several times counts once."""
    found: dict[str, int] = {}
    for number in reversed(range(len(history))):
        source = history[number].strip()
        if source != running.strip() and not _is_our_own(source):
            text = _short(without_secrets(source), _CELL_CHARS)
            if len(found) == _MOST_CELLS or sum(map(len, {*found, text})) > _ALL_CELLS_CHARS:
                break
            found.setdefault(text, number)
    return {number: source for source, number in reversed(found.items())}


def _is_our_own(source: str) -> bool:
    """Whether the cell only asks, or sets this package up."""
    lines = [line for line in map(str.strip, source.split("\n")) if line and not line.startswith("#")]
    return all(map(_OUR_LINE.match, lines)) or lines[0].split()[0] == "%%ask"


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}\n[... left out ...]\n{text[-most // 2 :]}"


def _variables(variables: Mapping[str, Any], mentions: str) -> Section:
    """If there are too many, those that are mentioned come first, and then the newest."""
    theirs = [name for name, value in variables.items() if not type(value).__module__.startswith("agent_magics")]
    words = set(re.findall(r"\w+", mentions))
    chosen = sorted(sorted(theirs, key=words.__contains__)[-_MOST_VARIABLES:])
    lines = [f"- {name}: {without_secrets(_shape(variables[name]))}" for name in chosen]
    lines += [f"- and {len(theirs) - len(chosen):,} more"] if len(theirs) > len(chosen) else []
    text = "\n".join([VARIABLES, *(lines or ["(none)"])])
    return Section(text, re.sub(r" \([^()]*\)", "", "\n".join(lines)))  # pandas' versions name types differently


def _shape(value: Any) -> str:
    """Only well-known types are looked into, since any other object may compute when it is asked."""
    kind, library = type(value).__name__, type(value).__module__.partition(".")[0]
    if inspect.ismodule(value):
        return f"the module {value.__name__}"
    if isinstance(value, type) or inspect.isfunction(value):
        return "a class" if isinstance(value, type) else "a function"
    if library in ("pandas", "geopandas", "polars", "pyarrow") and kind in ("DataFrame", "GeoDataFrame", "Table"):
        more = f" and {value.shape[1] - _MOST_COLUMNS:,} more" * (value.shape[1] > _MOST_COLUMNS)
        columns = ", ".join(_columns(value)) + more
        return f"{library} {kind}, {len(value)} rows, {value.shape[1]} columns: {columns}{_index(value)}"
    if library in ("pandas", "polars") and kind == "Series":
        return f"{library} Series ({_type_name(value.dtype)}), {len(value)} rows{_index(value)}"
    if library in ("numpy", "torch") and kind in ("ndarray", "Tensor"):
        return f"{library} {kind} ({_type_name(value.dtype)}), shape {list(value.shape)}"
    is_sized = type(value) in (list, tuple, set, frozenset, dict, str, bytes)
    return f"{kind} of length {len(value)}" if is_sized else kind


def _columns(table: Any) -> Iterator[str]:
    for label, column in islice(tables.columns_of(table), _MOST_COLUMNS):
        yield f"{one_line(repr(label), 80)} ({_type_name(column.dtype)})"


def _type_name(dtype: Any) -> str:
    return str(dtype).partition("(")[0]  # an Enum's text lists its values


def _index(value: Any) -> str:
    if not tables.is_pandas(value) or type(value.index).__name__ == "RangeIndex":
        return ""
    names = ", ".join(repr(name) for name in value.index.names if name is not None)
    return f"; its index is {names or 'unnamed'} ({_type_name(value.index.dtype)})"
