"""The `agent-magics` command."""

from __future__ import annotations

import argparse
import contextlib
import importlib
import io
import keyword
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from agent_magics import __version__
from agent_magics.core.errors import AgentMagicsError
from agent_magics.core.settings import dollars

_MODULES = {"run": "run", "record": "record", "collect": "collect", "serve": "classes", "class_": "classes"}
_MODULES |= dict.fromkeys(("lessons", "doctor", "forget"), "installation")
"""Each command is a function of its name in one of these modules, which are imported on use."""


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def parse(text: str) -> float:
        with contextlib.suppress(ValueError):
            if 0 < kind(text) < math.inf:
                return kind(text)
        raise argparse.ArgumentTypeError(f"give a {'whole ' * (kind is int)}number above 0, not {text!r}")

    return parse


def _dollars(text: str) -> float:
    try:
        return dollars(text)
    except ValueError as expected:
        raise argparse.ArgumentTypeError(f"give {expected}, not {text!r}") from None


def _add_class_commands(commands: Any) -> None:
    folder = {"metavar": "DIR", "type": Path, "default": Path("class"), "help": "the class's folder; default: class"}
    serve = commands.add_parser("serve", help="lend a model to a class, with an allowance for each student")
    serve.add_argument("--roster", metavar="FILE", type=Path, help="a table of e-mail addresses or names")
    serve.add_argument("--model", metavar="SPEC", action="append", required=True, help="a model to lend; repeatable")
    serve.add_argument("--per-student", metavar="USD", type=_dollars, help="each student's allowance; at first 1")
    serve.add_argument("--total", metavar="USD", type=_dollars, help="the whole class's allowance; at first none")
    serve.add_argument("--price", metavar="IN,OUT", help="dollars for 1,000 tokens, where no price is known")
    serve.add_argument(
        "--max-tokens", metavar="N", type=_positive(int), default=4096, help="the longest reply; default: 4096"
    )
    serve.add_argument("--contact", metavar="TEXT", default="your teacher", help="whom students are told to ask")
    serve.add_argument("--dir", **folder)
    serve.add_argument("--port", metavar="N", type=int, default=8765, help="default: 8765")
    serve.add_argument("--host", metavar="ADDRESS", default="127.0.0.1", help="default: only this computer")
    serve.add_argument("--tls-cert", metavar="FILE", help="the server's certificate, for https")
    serve.add_argument("--tls-key", metavar="FILE", help="that certificate's private key")
    serve.add_argument("--behind-proxy", action="store_true", help="an https proxy stands before this server")

    manage = commands.add_parser("class", help="show or change the students' allowances and tokens")
    actions = ["status", "top-up", "revoke", "new-token"]
    manage.add_argument("action", choices=actions, metavar="ACTION", help=", ".join(actions))
    manage.add_argument("name", nargs="?", metavar="NAME", help="the student, for all but status")
    manage.add_argument("dollars", nargs="?", metavar="USD", type=_positive(float), help="the amount of a top-up")
    manage.add_argument("--dir", **folder)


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

    _add_class_commands(commands)

    lessons = commands.add_parser("lessons", help="copy the bundled lessons, with their recordings")
    lessons.add_argument("folder", metavar="DIR", type=Path, help="where to put them; nothing is overwritten")
    commands.add_parser("doctor", help="show the settings, the model and what the sandbox guarantees")
    forget = commands.add_parser(
        "forget",
        help="delete the journal, cached replies, document indexes, class tokens and permissions for keys",
    )
    forget.add_argument(
        "folders", nargs="*", type=Path, metavar="DIR", help="a further folder that a notebook chose for them"
    )
    return main


def main(argv: Sequence[str] | None = None) -> int:
    for stream in (sys.stdout, sys.stderr):  # into a pipe or a file, Windows would write its code page and \r\n
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace", newline="\n")
    try:
        arguments = parser().parse_args(argv)
        name = arguments.command + "_" * keyword.iskeyword(arguments.command)
        return 0 if getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)(arguments) else 1
    except AgentMagicsError as error:
        print(f"agent-magics: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
