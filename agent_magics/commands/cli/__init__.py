"""The `agent-magics` command."""

from __future__ import annotations

import argparse
import contextlib
import filecmp
import io
import math
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from agent_magics import __version__
from agent_magics.core.errors import AgentMagicsError, UsageError
from agent_magics.core.files import lessons_folder


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < kind(text) < math.inf:
                return kind(text)
        raise argparse.ArgumentTypeError(f"give a {'whole ' * (kind is int)}number above 0, not {text!r}")

    return parse


def parser() -> argparse.ArgumentParser:
    main = argparse.ArgumentParser(prog="agent-magics", description="Conversations between agents, in notebooks.")
    main.add_argument("--version", action="version", version=__version__)
    commands = main.add_subparsers(dest="command", required=True)

    run = commands.add_parser(
        "run",
        help="run notebooks, printing their chats",
        description="Runs notebooks in this interpreter, printing each message as it comes. A notebook's own "
        "cells are not sandboxed, only the code that its agents write: run only notebooks that you trust.",
    )
    run.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="a notebook, or a folder of them")
    run.add_argument("--model", metavar="SPEC", help="the model for every agent that has one")
    run.add_argument(
        "--replay", metavar="FILE", help="a notebook or recording to answer from, or off; wins over %%agent_replay"
    )
    run.add_argument(
        "--answer", metavar="TEXT", action="append", default=[], help="the person's next answer; repeatable"
    )
    run.add_argument("--out", metavar="DIR", type=Path, help="where to write the executed notebooks and the tables")
    run.add_argument("--jobs", metavar="N", type=_positive(int), default=1, help="how many notebooks at a time")
    run.add_argument("--timeout", metavar="S", type=_positive(float), help="most seconds for each notebook")
    run.add_argument("--allow-errors", action="store_true", help="go on after a cell that fails")

    record = commands.add_parser("record", help="run a lesson live, and write its recording beside it")
    record.add_argument("notebook", type=Path, metavar="NOTEBOOK", help="the lesson, which is left as it is")
    record.add_argument("--model", metavar="SPEC", help="the model for every agent that has one")
    record.add_argument(
        "--answer", metavar="TEXT", action="append", default=[], help="the person's next answer; repeatable"
    )
    record.add_argument("--approve", action="store_true", help="approve every run of code and every tool call")
    record.add_argument(
        "--out", metavar="DIR", type=Path, help="where to write a folder to hand out: lesson, recording and data"
    )
    record.set_defaults(replay="off", timeout=None, allow_errors=False)

    collect = commands.add_parser(
        "collect", help="write chats.csv and messages.csv from saved notebooks, running nothing"
    )
    collect.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK", help="a notebook, or a folder of them")
    collect.add_argument("--out", metavar="DIR", type=Path, required=True, help="where to write the tables")
    collect.add_argument(
        "--handout",
        metavar="FILE",
        type=Path,
        action="append",
        default=[],
        help="the lesson as it went out; repeatable",
    )

    lessons = commands.add_parser("lessons", help="copy the bundled lessons, with their recordings")
    lessons.add_argument("folder", metavar="DIR", type=Path, help="where to put them; nothing is overwritten")
    commands.add_parser("doctor", help="show the settings, the model and what the sandbox guarantees")
    forget = commands.add_parser("forget", help="empty the journal, the reply cache and the document indexes")
    forget.add_argument(
        "folders", nargs="*", type=Path, metavar="DIR", help="a further folder that a notebook chose for them"
    )
    return main


def copy_lessons(folder: Path) -> bool:
    source = lessons_folder()
    patterns = ("*.ipynb", "*.json", "data/*.csv", "data/*.py", "data/*/*.md")
    files = sorted(path for pattern in patterns for path in source.glob(pattern))
    try:
        for path in files:
            target = folder / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                shutil.copyfile(path, target)
            elif not filecmp.cmp(path, target, shallow=False):
                print(f"Kept your {target}. Delete it to get the original.")
    except OSError as error:
        raise UsageError(f"Can't write in {folder}: {error.strerror}. Choose another folder.") from None
    count = sum(path.suffix == ".ipynb" for path in files)
    print(f"{count} lessons are in {folder}. Open them with: jupyter lab {folder}")
    return True


def _perform(arguments: argparse.Namespace) -> bool:
    if arguments.command == "run":
        from agent_magics.commands.cli.run import run_notebooks

        return run_notebooks(arguments)
    if arguments.command == "record":
        from agent_magics.commands.cli.record import record

        return record(arguments)
    if arguments.command == "collect":
        from agent_magics.commands.cli.collect import collect

        return collect(arguments.notebooks, arguments.out, arguments.handout)
    if arguments.command == "lessons":
        return copy_lessons(arguments.folder)
    if arguments.command == "forget":
        from agent_magics.commands.cli.forget import forget

        return forget(arguments.folders)
    from agent_magics.api.status import status

    print(status().text)
    return True


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # into a pipe or a file, Windows would write its code page and \r\n
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    try:
        return 0 if _perform(parser().parse_args(argv)) else 1
    except AgentMagicsError as error:
        print(f"agent-magics: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
