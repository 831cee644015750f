"""Runs notebooks without a browser, printing their chats."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import functools
import json
import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import Any

import nbformat
from jupyter_client.manager import AsyncKernelManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, DeadKernelError

from agent_magics import limits, settings
from agent_magics.api.calls import opened
from agent_magics.api.session import ANSWERS_VARIABLE, REPLAY_VARIABLE
from agent_magics.cli.collect import find_notebooks, rows_for, write_table
from agent_magics.cli.kernels import ThisInterpreter, private_address
from agent_magics.display.html import printable
from agent_magics.display.live.transcript import REPEAT_TYPE
from agent_magics.errors import Stopped, UsageError, one_line
from agent_magics.events import Activity
from agent_magics.files import read_text, write_atomically
from agent_magics.models.endpoints import embedded_name, entry_for
from agent_magics.models.keys import protect_known_keys
from agent_magics.models.local.servers import fetch_ahead
from agent_magics.recording.reading import Recorded, parse, parse_notebook, read, recordings_in
from agent_magics.redaction import clean

_GRACE_SECONDS = 3


class _Manager(ThisInterpreter, AsyncKernelManager):
    """As nbclient needs it."""


class _PrintingClient(NotebookClient):
    prefix = ""

    def say(self, text: str) -> None:
        text = clean(printable(re.sub(r"\x1b\[[0-9;]*m", "", text))).rstrip("\n")
        if text.strip():
            print(textwrap.indent(text, self.prefix), end="\n" if self.prefix else "\n\n", flush=True)

    def process_message(self, msg: dict[str, Any], cell: Any, cell_index: int) -> Any:
        content = msg["content"]
        if REPEAT_TYPE not in content.get("data", {}):
            self.say(content.get("text") or content.get("data", {}).get("text/plain") or "")
        return super().process_message(msg, cell, cell_index)


def _environment(arguments: argparse.Namespace) -> dict[str, str]:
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


def _has_consent_to_download(arguments: argparse.Namespace) -> bool:
    """A kernel can't reach the person at this terminal, so a model that is sure to be needed is fetched from here."""
    name = embedded_name(arguments.model or "")
    if name is not None and arguments.replay == "off" and sys.stdin and sys.stdin.isatty():
        try:
            with opened() as context, context.run.busy(Activity(arguments.model, "")) as activity:
                fetch_ahead(name, activity, context.run)
        except Stopped:
            return False
    return True


def run_notebooks(arguments: argparse.Namespace) -> bool:
    protect_known_keys()
    names, out = find_notebooks(arguments.notebooks, arguments.out), arguments.out
    inputs = {path.resolve() for path in [*names, Path(arguments.replay or ".")]}
    if out and (clash := next((name for name in names.values() if (out / name).resolve() in inputs), None)):
        raise UsageError(f"--out {out} would overwrite {clash}. Choose another folder.")
    environment = _environment(arguments)
    if not _has_consent_to_download(arguments):
        return False

    async def run_all() -> list[tuple[list[dict[str, Any]], bool]]:
        slots = asyncio.Semaphore(arguments.jobs)

        async def run_one(path: Path) -> tuple[list[dict[str, Any]], bool]:
            async with slots:
                return await _run(path, names[path], arguments, environment, is_alone=len(names) == 1)

        return await asyncio.gather(*map(run_one, names))

    outcomes = asyncio.run(run_all())
    if out:
        write_table([row for rows, _ in outcomes for row in rows], out)
    failed = [str(name) for name, (_, has_passed) in zip(names.values(), outcomes, strict=True) if not has_passed]
    if failed and len(names) > 1:
        print(printable(f"{len(failed)} of {len(names)} notebooks failed: {', '.join(failed)}"), file=sys.stderr)
    return not failed


async def _run(
    path: Path, name: Path, arguments: argparse.Namespace, environment: dict[str, str], is_alone: bool
) -> tuple[list[dict[str, Any]], bool]:
    try:
        notebook = parse_notebook(read_text(path, limits.RECORDING_BYTES), path)
    except UsageError as error:
        print(printable(str(error)), file=sys.stderr)
        return [{"notebook": name.as_posix(), "error": str(error)}], False
    for cell in notebook.cells:
        if cell.cell_type == "code":  # old outputs must not pass for this run's
            cell.outputs, cell.execution_count = [], None
    client = _PrintingClient(notebook, timeout=None, record_timing=False)
    client.prefix = "" if is_alone else printable(f"[{name}] ")
    with private_address() as address:
        client.km = _Manager(**address)
        problem = await _execute(client, path.parent, environment, arguments.timeout)
    if arguments.out:
        write_atomically(arguments.out / name, nbformat.writes(notebook) + "\n")
    rows, _ = rows_for(name, functools.partial(_recorded, notebook, name)) if arguments.out else ([], True)
    if problem:
        print(clean(printable(f"{name} failed: {problem}")), file=sys.stderr)
        rows = [
            row | {"error": row.get("error") or f"The notebook failed: {problem}"}
            for row in rows or [{"notebook": name.as_posix()}]
        ]
    return rows, not problem


def _recorded(notebook: Any, name: Path) -> list[Recorded]:
    return parse(recordings_in(notebook), str(name))


async def _execute(client: _PrintingClient, folder: Path, environment: dict[str, str], seconds: float | None) -> str:
    """What went wrong, or nothing."""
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
    except CellExecutionError as error:
        return f"cell {client.code_cells_executed}: {error.ename}: {one_line(error.evalue, 600)}"
    except (DeadKernelError, RuntimeError) as error:
        return f"its kernel died ({one_line(error)})."
    return ""
