"""Runs notebooks without a browser, printing their chats."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from agent_magics.api.calls import opened
from agent_magics.api.session import ANSWERS_VARIABLE, REPLAY_VARIABLE
from agent_magics.commands.cli.class_tables import Work, write_tables
from agent_magics.commands.cli.collect import find_notebooks, read_notebook, unreadable, work_in
from agent_magics.commands.cli.kernels import ThisInterpreter, private_address
from agent_magics.core import settings
from agent_magics.core.errors import Stopped, UsageError, one_line
from agent_magics.core.events import Activity
from agent_magics.core.files import write_atomically
from agent_magics.core.redaction import clean
from agent_magics.display.html import printable
from agent_magics.display.live.transcript import PASSING_TYPE, REPEAT_TYPE
from agent_magics.models.endpoints import embedded_name, entry_for
from agent_magics.models.keys import protect_known_keys
from agent_magics.models.local.servers import fetch_ahead
from agent_magics.storage.reading import read
from agent_magics.tools.search.memory import COPIES_VARIABLE

_GRACE_SECONDS = 3


class _Manager(ThisInterpreter, AsyncKernelManager):
    """The async form of ThisInterpreter, which nbclient needs."""


class _PrintingClient(NotebookClient):
    prefix = ""

    def say(self, text: str) -> None:
        text = clean(printable(re.sub(r"\x1b\[[0-9;]*m", "", text))).rstrip("\n")
        if text.strip():
            _show_status("")
            print(textwrap.indent(text, self.prefix), end="\n" if self.prefix else "\n\n", flush=True)

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        data = msg["content"].get("data", {})
        if PASSING_TYPE in data:
            _show_status(self.prefix + data.get("text/plain", ""))
        elif REPEAT_TYPE not in data:
            self.say(msg["content"].get("text") or data.get("text/plain") or "")
        return super().process_message(msg, cell, cell_index)


def _show_status(text: str) -> None:
    """Shows a status on one line of a terminal, which the next status or message replaces."""
    if sys.stderr.isatty():
        width = shutil.get_terminal_size().columns - 1
        print(f"\r{clean(printable(one_line(text)))[:width]:{width}}\r", end="", file=sys.stderr, flush=True)


def environment_for(arguments: argparse.Namespace) -> dict[str, str]:
    environment = {**os.environ, ANSWERS_VARIABLE: json.dumps(arguments.answer)}
    if arguments.model:
        entry_for(arguments.model)
        path = Path(embedded_name(arguments.model) or "").expanduser()  # a kernel starts in its notebook's folder
        spec = f"local:{os.path.abspath(path)}" if os.path.isfile(path) else arguments.model
        environment[settings.variable("override")] = spec
    if arguments.replay == "off":
        environment[REPLAY_VARIABLE] = "off"
    elif arguments.replay:
        if not read(arguments.replay):
            raise UsageError(
                f"{arguments.replay} holds no recordings. Name a notebook that was saved with its outputs."
            )
        environment[REPLAY_VARIABLE] = os.path.abspath(arguments.replay)
    return environment


def has_consent_to_download(arguments: argparse.Namespace) -> bool:
    """Fetches a needed embedded model here, since a kernel can't ask at this terminal. False if declined."""
    name = embedded_name(arguments.model or "")
    if name is not None and arguments.replay == "off":
        try:
            with opened() as context, context.run.busy(Activity(arguments.model, "")) as activity:
                fetch_ahead(name, activity, context.run)
        except Stopped:
            return False
    return True


def run(arguments: argparse.Namespace) -> bool:
    protect_known_keys()
    names, out = find_notebooks(arguments.notebooks, arguments.out), arguments.out
    inputs = {path.resolve() for path in [*names, Path(arguments.replay or ".")]}
    if out and (clash := next((name for name in names.values() if (out / name).resolve() in inputs), None)):
        raise UsageError(f"--out {out} would overwrite {clash}. Choose another folder.")
    environment = environment_for(arguments)
    if not has_consent_to_download(arguments):
        return False

    async def run_all() -> list[Work]:
        slots = asyncio.Semaphore(arguments.jobs)

        async def run_one(path: Path) -> Work:
            async with slots:
                return await run_notebook(path, names[path], arguments, environment, is_alone=len(names) == 1)

        return await asyncio.gather(*map(run_one, names))

    with tempfile.TemporaryDirectory() as notes_at_start:
        environment |= {COPIES_VARIABLE: notes_at_start} if len(names) > 1 else {}
        works = asyncio.run(run_all())
    if out:
        write_tables(works, out)
    failed = [str(work.name) for work in works if work.problem]
    if failed and len(names) > 1:
        print(printable(f"{len(failed)} of {len(names)} notebooks failed: {', '.join(failed)}"), file=sys.stderr)
    return not failed


async def run_notebook(
    path: Path, name: Path, arguments: argparse.Namespace, environment: dict[str, str], is_alone: bool = True
) -> Work:
    try:
        notebook = read_notebook(path)
    except UsageError as error:
        return unreadable(name, error)
    for cell in notebook.cells:
        if cell.cell_type == "code":  # old outputs must not pass for this run's
            cell.outputs, cell.execution_count = [], None
    client = _PrintingClient(notebook, timeout=None, record_timing=False, allow_errors=arguments.allow_errors)
    client.prefix = "" if is_alone else printable(f"[{name}] ")
    with private_address() as address:
        client.km = _Manager(**address)
        problem = await _execute(client, path.parent, environment, arguments.timeout)
    if arguments.out:
        write_atomically(arguments.out / name, nbformat.writes(notebook) + "\n")
    work = work_in(notebook, name)
    if problem := "; ".join(filter(None, [*_failed_cells(notebook), problem])):
        print(clean(printable(f"{name} failed: {problem}")), file=sys.stderr)
        work.problem = f"The notebook failed: {problem}"
    return work


def _failed_cells(notebook: Any) -> Iterator[str]:
    for cell in notebook.cells:
        if "raises-exception" not in cell.metadata.get("tags", ()):
            errors = (one for one in cell.get("outputs", ()) if one.output_type == "error")
            yield from (f"cell {cell.execution_count}: {one.ename}: {one_line(one.evalue, 600)}" for one in errors)


async def _execute(client: _PrintingClient, folder: Path, environment: dict[str, str], seconds: float | None) -> str:
    """What went wrong apart from a cell's error, or nothing."""
    work = asyncio.ensure_future(client.async_execute(cwd=str(folder), env=environment, stderr=subprocess.DEVNULL))
    if not (await asyncio.wait([work], timeout=seconds))[0]:
        # An interrupt first, so that the chat under way leaves its recording.
        for end in ("interrupt_kernel", "shutdown_kernel"):
            if not work.done() and client.km and client.km.has_kernel:
                with contextlib.suppress(Exception):
                    await getattr(client.km, end)(**({"now": True} if end == "shutdown_kernel" else {}))
                await asyncio.wait([work], timeout=_GRACE_SECONDS)
        work.cancel()
        await asyncio.gather(work, return_exceptions=True)
        return f"it took more than {seconds:g} seconds. Raise --timeout."
    try:
        work.result()
    except CellExecutionError:
        pass  # it is among the cell's outputs
    except (DeadKernelError, RuntimeError) as error:
        return f"its kernel died ({one_line(error)})."
    return ""
