"""Runs a lesson live, and writes the recording that goes out with it."""

from __future__ import annotations

import argparse
import asyncio
import sys
from pathlib import Path

from agent_magics.api.saving import Saved, save
from agent_magics.api.session import APPROVE_VARIABLE
from agent_magics.commands.cli import lesson_folder
from agent_magics.commands.cli.collect import read_notebook
from agent_magics.commands.cli.run import environment_for, has_consent_to_download, run_notebook
from agent_magics.core.chat_log import ChatLog
from agent_magics.core.errors import RecordingError, UsageError, one_line
from agent_magics.display.html import printable
from agent_magics.models.keys import protect_known_keys
from agent_magics.storage.reading import read, recordings_in


def record(arguments: argparse.Namespace) -> bool:
    protect_known_keys()
    path: Path = arguments.notebook
    has_outputs = bool(recordings_in(notebook := read_notebook(path)))
    target = path.with_suffix(".json")
    _check_replaceable(target)
    if arguments.out and (arguments.out / path.name).resolve() == path.resolve():
        raise UsageError(f"--out {arguments.out} would overwrite {path.name}. Choose another folder.")
    environment = environment_for(arguments) | ({APPROVE_VARIABLE: "yes"} if arguments.approve else {})
    if not has_consent_to_download(arguments):
        return False
    if arguments.out:
        lesson_folder.copy_data(notebook, path, arguments.out)
    work = asyncio.run(run_notebook(path.absolute(), Path(path.name), arguments, environment))
    problems = [
        f"Chat {number} ({log.title}) {problem}"
        for number, log in enumerate(work.logs, 1)
        if (problem := _cut_short(log)) and not work.problem
    ]
    problems += [] if work.logs or work.problem else ["The notebook ran no chat, or has record=off."]
    if problems or work.problem:
        print(printable("\n".join([*problems, f"{target} was not written."])), file=sys.stderr)
        return False
    save([Saved(log, log.day, ()) for log in work.logs], target)
    if arguments.out:
        lesson_folder.finish(arguments.out / path.name, target, work.logs)
        print(f"Wrote {target}. The folder {arguments.out} replays it, and can be handed out as it is.")
    else:
        print(f"Wrote {target}. To replay it, put this in the notebook's first cell: %agent_replay {target.name}")
    used = {answer.text for log in work.logs for answer in log.answers}
    for text in (text for text in arguments.answer if text not in used):
        print(printable(f"No question was left for --answer {text!r:.60}. Check the order of the answers."))
    if has_outputs and not arguments.out:
        print(f"{path.name} holds the outputs of another run. Clear them, or hand out the copy that --out makes.")
    return True


def _check_replaceable(target: Path) -> None:
    try:
        if target.exists():
            read(target)
    except RecordingError:
        raise UsageError(f"{target} is there already, and is no recording. Move or delete it first.") from None


def _cut_short(log: ChatLog) -> str:
    for one in (log, *(step for step in log.all_steps() if isinstance(step, ChatLog))):
        if one.stop_reason == "no_human":
            last = f" after “{one_line(one.messages[-1].content or 'a tool call', 60)}”" if one.messages else ""
            return (
                f"ended as no_human: it needed one more answer{last}. Add --approve for Run code and Run tool, "
                '--answer TEXT for a reply, --answer "" to go on, or --answer exit to end the chat.'
            )
        if not one.is_finished:
            return f"ended as {one.stop_reason}. {one.detail}".strip()
    return ""
