"""Scores a model on one half of the suite, through the magics, as a student would ask."""

import argparse
import contextlib
import importlib
import io
import tempfile
import time
from collections import Counter
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from agent_magics.api.results import ChatResult
from agent_magics.display.words import text
from benchmarks.tasks import labelling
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
}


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


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.tasks", description=__doc__)
    parser.add_argument("half", choices=["tuning", "held_out"])
    parser.add_argument("--model", default="local")
    parser.add_argument("--only", nargs="+", metavar="KIND|NUMBER", help="run only these tasks")
    parser.add_argument("--labels", action="store_true", help="run the labelling requests, in place of the tasks")
    parser.add_argument("--show", action="store_true", help="print each chat")
    arguments = parser.parse_args()
    half = importlib.import_module(f"benchmarks.tasks.{arguments.half}")
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
    shell.user_ns.update({name: value for name, value in vars(half).items() if not name.startswith("_")})
    shell.run_cell(f"%load_ext agent_magics\n%agent_config cache=off override={arguments.model}").raise_error()
    if arguments.labels:
        _score_labels(shell, getattr(labelling, arguments.half.upper()))
        return
    asked, right, started = Counter[str](), Counter[str](), time.monotonic()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        half.write_files(Path(folder))
        for number, task in enumerate(half.TASKS):
            if arguments.only and {task.kind, str(number)}.isdisjoint(arguments.only):
                continue
            chat = _chat(shell, task.kind, task.given, task.request)
            is_right = task.check(chat)
            asked[task.kind] += 1
            right[task.kind] += is_right
            print(
                f"{number:2} {'right' if is_right else 'WRONG'} {chat.log.seconds:4.0f} s  {task.request}", flush=True
            )
            if arguments.show:
                print("".join(map(text, chat.messages[1:])), chat.error or "", flush=True)
    by_kind = ", ".join(f"{kind} {right[kind]} of {asked[kind]}" for kind in asked)
    seconds = (time.monotonic() - started) / asked.total()
    print(f"{arguments.model}: {right.total()} of {asked.total()} right ({by_kind}); {seconds:.0f} s a task")


main()
