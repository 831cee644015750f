"""Finds out where we are running: a kernel, terminal IPython or a script."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_magics.core.errors import Interrupted, Stopped
from agent_magics.core.ids import new_id


@dataclass(eq=False)
class Cell:
    """One run of a cell."""

    key: str = field(default_factory=new_id)
    """Identifies the cell across runs: the front end's id for it or, failing that, its text."""
    source: str = ""
    at_end: list[Callable[[bool], None]] = field(default_factory=list)
    """Callbacks for the cell's end, which are told whether it was interrupted."""
    transcript: Any = None
    """The `Transcript` that holds its cards, once it has any."""
    is_busy: bool = False
    """Whether its code is running, so that a widget's message is part of this run and not the start of another."""
    code_for_next: dict[str, None] = field(default_factory=dict)
    """What goes into a new cell below it, in order."""


_cell = Cell()
_retired: list[Any] = []
at_each_start: list[Callable[[], None]] = []
"""Callbacks for the start of every cell."""
_PROCESS = os.getpid()


def shell() -> Any:
    """IPython's shell, or None. It doesn't import IPython, which would slow a script down."""
    return sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None


def is_forked_child() -> bool:
    """Whether this is a child process, such as a pool's worker, which must not use its parent's kernel sockets."""
    return os.getpid() != _PROCESS or bool(
        "multiprocessing" in sys.modules and sys.modules["multiprocessing"].parent_process()
    )


def kernel() -> Any:
    return None if is_forked_child() else getattr(shell(), "kernel", None)


def retire(*widgets: Any) -> None:
    """Closes widgets a little later, since their page may still be talking to them."""
    while _retired:
        _retired.pop().close()
    _retired.extend(filter(None, widgets))


def retire_also(*widgets: Any) -> None:
    _retired.extend(widgets)


def _start_cell(info: Any = None) -> None:
    global _cell
    retire()
    _finish(_cell, was_interrupted=False)  # one cell's code may run another
    source = getattr(info, "raw_cell", None) or _request().get("content", {}).get("code", "")
    _cell = Cell(cell_id() or source or new_id(), source, is_busy=True)
    for callback in at_each_start:
        callback()


def _finish(cell: Cell, *, was_interrupted: bool) -> None:
    while cell.at_end:
        cell.at_end.pop()(was_interrupted)


def _request() -> dict[str, Any]:
    """The front end's message that the kernel is answering."""
    return kernel().get_parent("shell") if kernel() else {}


def _end_cell(result: Any = None) -> None:
    global _cell
    ended, _cell = _cell, Cell()
    _finish(
        ended, was_interrupted=isinstance(result and result.error_in_exec, KeyboardInterrupt | Interrupted | Stopped)
    )
    _retired.extend(ended.transcript.leftovers() if ended.transcript else ())
    if result and result.success:  # an interrupt may begin a restart, and the page has then dropped the widgets
        retire()


def _around_callback() -> None:
    """Between cells, each callback of a widget counts as a cell of its own."""
    if not _cell.is_busy:
        _end_cell()


@contextlib.contextmanager
def same_cell() -> Iterator[None]:
    """Makes widget callbacks count as part of the current cell, for handling clicks in the middle of a run."""
    cell, was_busy = _cell, _cell.is_busy
    cell.is_busy = True
    try:
        yield
    finally:
        cell.is_busy = was_busy


def current_cell() -> Cell | None:
    ipython = shell()
    if ipython is None:
        return None
    if _start_cell not in ipython.events.callbacks["pre_run_cell"]:
        _start_cell()
        ipython.events.register("pre_run_cell", _start_cell)
        ipython.events.register("post_run_cell", _end_cell)
        for event in ("pre_execute", "post_execute"):  # every message to a widget fires these too
            ipython.events.register(event, _around_callback)
    return _cell


def cell_id() -> str | None:
    """The front end's id for the running cell, which is the same on each run. None if it gives none."""
    return cell_id_in(_request().get("metadata", {}))


def page_id() -> str:
    """The id of the page that sent the running cell. A page gets a new one when it is reloaded."""
    return str(_request().get("header", {}).get("session", ""))


def is_jupyterlab() -> bool:
    """Whether JupyterLab or Notebook 7 sent the running cell. No other front end lists its deleted cells."""
    return "deletedCells" in _request().get("metadata", {})


def notebook_name() -> str:
    """The notebook's name, from Jupyter's server or VS Code. Empty where the front end gives none."""
    in_vs_code = shell() and shell().user_ns.get("__vsc_ipynb_file__")
    return str(in_vs_code or os.environ.get("JPY_SESSION_NAME", ""))


def runs_each_cell_once() -> bool:
    """Whether a program such as nbclient is running the notebook, where cells with the same text are not the same."""
    return bool(kernel()) and not (cell_id() or can_ask())


def can_ask() -> bool:
    return bool(_request().get("content", {}).get("allow_stdin"))


def cell_key() -> str:
    return _cell.key


def is_busy() -> bool:
    return _cell.is_busy


def cell_id_in(metadata: dict[str, Any]) -> str | None:
    found = metadata.get("cellId") or metadata.get("colab", {}).get("cell_id")
    return str(found) if found else None


def show(card: Any) -> None:
    if kernel():
        from IPython.display import display

        display(card.bundle(), raw=True)
    else:
        print(card.text)


def publish(name: str, value: object) -> None:
    if ipython := shell():
        ipython.user_ns[name] = value
