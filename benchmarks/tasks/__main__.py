"""Scores a model on one half of the suite, through the magics, as a student would ask.

The plain requests also run on an earlier release, so what only the other parts need is imported where it is used.
"""

import argparse
import contextlib
import functools
import importlib
import io
import statistics
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from agent_magics.api.results import ChatResult
from agent_magics.api.session import the_session
from agent_magics.display.words import text
from benchmarks.tasks import PAUSE, labelling, mending
from benchmarks.tasks.labelling import ORDERS, LabelSet
from benchmarks.tasks.task import has_fields, names_first

# By kind: the options of the agent that answers, those of the one that asks, and the most turns.
_SET_UPS = {
    "table": ("--assistant", "--share {}", 4),
    "file": ("--assistant", "--files {}", 4),
    "tool": ("--tools {}", "", 1),
    "needed": ("--tools {}", "", 1),
    "schema": ("--schema {}", "", 1),
    "plain": ("", "", 1),
    "docs": ("--docs {}", "", 1),
    "mcp": ('--mcp "{}"', "", 1),
    "handoff": ("--handoff {}", "", 1),
    "web": ("--web {}", "", 1),
    "repo": (f'--repo {{}} --until "{mending.COMMAND}" --tool-rounds 10', "", 1),
}


class Trial(NamedTuple):
    kind: str
    task: Any
    """It has a `request`, and a `check` of the chat."""
    run: Callable[[], ChatResult]


def _chat(shell: InteractiveShell, kind: str, given: str, request: str) -> ChatResult:
    helper, asker, turns = _SET_UPS[kind]
    shell.user_ns["last_chat"] = None
    with contextlib.redirect_stdout(io.StringIO()):
        shell.run_cell(f"%agent helper --temperature 0 {helper.format(given)}").raise_error()
        shell.run_cell(f"%agent me --no-model {asker.format(given)}").raise_error()
        shell.run_cell(f"%%initiate_chat me helper --max-turns {turns}\n{request}")
    return shell.user_ns["last_chat"]


def _score_labels(shell: InteractiveShell, sets: list[LabelSet]) -> None:
    """The same texts with a schema and in plain words, for each order of the choices."""
    for order in range(ORDERS):
        asked = by_schema = by_words = 0
        for one in sets:
            shell.user_ns["Labels"] = one.schema(order)
            for label, texts in one.texts.items():
                fields, word = has_fields(**{one.label_field: label}), names_first(label, one.texts)
                asked += len(texts)
                by_schema += sum(fields(_chat(shell, "schema", "Labels", one.with_schema(text))) for text in texts)
                by_words += sum(word(_chat(shell, "plain", "", one.in_plain_words(text, order))) for text in texts)
        print(
            f"Labels in order {order + 1}, of {asked}: {by_schema} with a schema, {by_words} in plain words", flush=True
        )


def _chats(shell: InteractiveShell, half: str) -> Iterator[Trial]:
    module = importlib.import_module(f"benchmarks.tasks.{half}")
    module.write_files(Path.cwd())
    shell.user_ns.update({name: value for name, value in vars(module).items() if not name.startswith("_")})
    for task in module.TASKS:
        yield Trial(task.kind, task, functools.partial(_chat, shell, task.kind, task.given, task.request))


def _last_chat(shell: InteractiveShell, *cells: str) -> ChatResult:
    with contextlib.redirect_stdout(io.StringIO()):
        for cell in cells:
            shell.run_cell(cell, store_history=True)
    return shell.user_ns["last_chat"]


def _questions(shell: InteractiveShell, half: str) -> Iterator[Trial]:
    from benchmarks.tasks import asking

    def in_new_notebook(question: asking.Question) -> ChatResult:
        shell.reset()
        the_session().notebook = None
        return _last_chat(shell, *question.cells, f"%%ask\n{question.request}")

    asking.write_files(Path.cwd())
    for question in getattr(asking, half.upper()):
        yield Trial("ask", question, functools.partial(in_new_notebook, question))


def _research(shell: InteractiveShell, half: str) -> Iterator[Trial]:
    from benchmarks.tasks import researching
    from tests.support.site import Site

    with Site(getattr(researching, f"{half.upper()}_SITE")) as site:
        shell.run_cell(f"%agent_config search={site.url}").raise_error()
        for task in getattr(researching, half.upper()):
            request = task.request.replace("SITE", site.url)
            yield Trial("web", task, functools.partial(_chat, shell, "web", site.host, request))


def _repairs(shell: InteractiveShell, half: str) -> Iterator[Trial]:
    for number, repair in enumerate(getattr(mending, half.upper())):
        repair.write(Path(folder := f"project{number}"))
        yield Trial("repo", repair, functools.partial(_chat, shell, "repo", folder, repair.request))


_PARTS = {"chats": _chats, "ask": _questions, "web": _research, "repo": _repairs}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("half", choices=["tuning", "held_out"])
    parser.add_argument("--model", default="local")
    parser.add_argument("--part", choices=[*_PARTS, "labels"], default="chats")
    parser.add_argument("--only", nargs="+", metavar="KIND|NUMBER", help="run only these tasks")
    parser.add_argument("--show", action="store_true", help="print each chat")
    parser.add_argument("--pause", action="store_true", help="wait for Enter before each request")
    arguments = parser.parse_args()
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.run_cell(f"%load_ext agent_magics\n%agent_config cache=off override={arguments.model}").raise_error()
    if arguments.part == "labels":
        _score_labels(shell, getattr(labelling, arguments.half.upper()))
        return
    asked, right, times = Counter[str](), Counter[str](), []
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for number, (kind, task, run) in enumerate(_PARTS[arguments.part](shell, arguments.half)):
            if arguments.only and {kind, str(number)}.isdisjoint(arguments.only):
                continue
            if arguments.pause:
                input(f"{PAUSE}\n")
            if (chat := run()).error and not any(message.reply for message in chat.messages):
                raise SystemExit(
                    f"Request {number} failed before the model answered, so there is no score: {chat.error}"
                )
            is_right = task.check(chat)
            asked[kind] += 1
            right[kind] += is_right
            times.append(chat.seconds)
            print(f"{number:2} {'right' if is_right else 'WRONG'} {chat.seconds:4.0f} s  {task.request}", flush=True)
            if arguments.show:
                print("".join(map(text, chat.messages[1:])), chat.error or "", flush=True)
    by_kind = ", ".join(f"{kind} {right[kind]} of {asked[kind]}" for kind in asked)
    score = f"{right.total()} of {asked.total()} right ({by_kind})"
    print(f"{arguments.model}: {score}; median {statistics.median(times):.1f} s")


main()
