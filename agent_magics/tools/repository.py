"""`--repo`: tools that read, edit and run a copy of the user's folder.

Each result holds the changes that it made. So the copy can be made again from any chat's log, as for a fork.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from agent_magics.core.changes import LINK
from agent_magics.core.errors import Refused, UsageError, one_line, suggestion
from agent_magics.core.events import Activity
from agent_magics.core.parts import UNTIL, ToolResult
from agent_magics.models.background import in_thread
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.text_files import TextFile, decoded, lines_of, name_inside
from agent_magics.tools.commands import Commands, as_result, risk_of_command
from agent_magics.tools.own_tools import own_tool
from agent_magics.tools.toolsets import LazyToolset, Tool

if TYPE_CHECKING:
    from agent_magics.sandbox.repo.copy import Copy
    from agent_magics.sandbox.repo.snapshot import Snapshot

T = TypeVar("T")
_MOST_LISTED, _MOST_MATCHES, _CHARS_AT_ONCE, _MOST_INTRODUCED = 200, 50, 12_000, 30
_INSTRUCTIONS = "You work on a copy of a project. Read a file before you edit it, and change no more than is needed."
_UNTIL = "Your work is done only when this command passes: {command}\nMend the code, and leave the tests as they are."
_STILL_FAILS = "The work is not done, since {command} fails. Find the cause, and mend it with a tool."


class Repository(LazyToolset):
    names = ("list_files", "read_file", "search_files", "edit_file", "write_file", "run")
    private_data = "a repository"

    def __init__(self, folder: Path, until: str, commands: Commands) -> None:
        self.folder, self.until, self._commands = folder, until, commands
        self.about = f"works on a copy of {folder.name}" + f" until “{until}” passes" * bool(until)

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        self._snapshot(context)  # report a missing folder before any paid model call
        *on_files, run, until = self._tools
        is_repeatable = self._commands.is_repeatable(context)
        return [*on_files, replace(run, is_repeatable=is_repeatable), *([until] if self.until else [])]

    @functools.cached_property
    def _tools(self) -> list[Tool]:
        on_files = [own_tool(getattr(self, name)) for name in self.names[:-1]]
        until = Tool(UNTIL, action=lambda context, _: self._check(context), is_repeatable=True, risk=risk_of_command)
        return [*on_files, own_tool(self.run, risk=risk_of_command), until]

    def inputs(self, context: RunContext) -> Mapping[str, str]:
        return {"--repo": self._snapshot(context).fingerprint} if self.folder.is_dir() else {}

    def definition(self, context: RunContext) -> Mapping[str, Any]:
        return {**self.inputs(context), "--until": self.until}

    def instructions(self, context: RunContext) -> str:
        names = self._snapshot(context).files
        files = f"Its files at the start: {', '.join(sorted(names))}" if 0 < len(names) <= _MOST_INTRODUCED else ""
        return "\n".join(filter(None, [_INSTRUCTIONS, files, self.until and _UNTIL.format(command=self.until)]))

    def _snapshot(self, context: RunContext) -> Snapshot:
        from agent_magics.sandbox.repo.snapshot import Snapshot

        work = functools.partial(_waiting, context, f"Reading {self.folder.name}", lambda: Snapshot(self.folder))
        return context.run.once(("snapshot", self.folder), work)

    def copy(self, context: RunContext) -> Copy:
        """The copy of the outermost chat, which is made when it is first needed."""
        from agent_magics.sandbox.repo.copy import Copy

        assert context.log
        run, log, snapshot = context.run, context.log.outermost, self._snapshot(context)

        def make() -> Copy:
            changes = log.changes
            try:
                made = _waiting(context, f"Copying {self.folder.name}", lambda: Copy(snapshot, changes, self.until))
            except OSError as error:
                raise UsageError(f"Can't copy {self.folder} into the sandbox: {error.strerror}.") from None
            (context.branch.closing if context.branch.is_copy else run.closing).callback(made.remove)
            if made.outdated:
                names = one_line(", ".join(made.outdated), 200)
                run.notice(f"You have changed {names} since the chat did, so it goes on with your version.")
            return made

        return run.once(("copy", log.id, id(context.branch.closing)), make)

    def list_files(self, folder: str = "", *, context: RunContext) -> str:
        """Lists the project's files.

        Args:
            folder: Only those in this folder.
        """
        copy = self.copy(context)
        prefix = "" if (inside := name_inside(copy.work_dir, folder)) == "." else f"{inside}/"
        if not (names := sorted(name for name in copy.files if name.startswith(prefix))):
            return f"There are no files in {prefix or 'the project'}."
        if len(names) > _MOST_LISTED:
            tops = (name[len(prefix) :].partition("/") for name in names)
            names = list(dict.fromkeys(prefix + top + slash for top, slash, _ in tops))
        more = [f"(and {len(names) - _MOST_LISTED:,} more)"] if names[_MOST_LISTED:] else []
        return "\n".join([*names[:_MOST_LISTED], *more])

    def read_file(self, path: str, first_line: int = 1, *, context: RunContext) -> str:
        """Gives the text of a file.

        Args:
            path: The file's path in the project.
            first_line: Where to begin, in a long file.
        """
        lines = lines_of(self._text_file(context, path).text)
        first = max(first_line, 1) - 1
        sizes = itertools.accumulate(map(len, lines[first:]))
        end = first + max(sum(1 for _ in itertools.takewhile(lambda size: size <= _CHARS_AT_ONCE, sizes)), 1)
        text = "".join(lines[first:end]).replace("\r\n", "\n")
        if len(text) > _CHARS_AT_ONCE:
            text = f"{text[:_CHARS_AT_ONCE]}\n(The rest of this line is left out.)\n"
        if end < len(lines):
            return f"{text}(Lines {first + 1} to {end} of {len(lines)}. For more, give first_line={end + 1}.)"
        return text or f"(The file has {len(lines)} lines.)"

    def search_files(self, text: str, *, context: RunContext) -> str:
        """Finds the lines of the project that hold a text, in any letter case.

        Args:
            text: Plain text, and no pattern.
        """
        if not text.strip():
            raise Refused("give the text to look for.")
        matches = _matches(self.copy(context), text.casefold())
        found = _waiting(context, "Searching", lambda: list(itertools.islice(matches, _MOST_MATCHES + 1)))
        more = ["(There are more. Search for a longer text.)"] if found[_MOST_MATCHES:] else []
        return "\n".join([*found[:_MOST_MATCHES], *more]) or "No file holds that text."

    def edit_file(self, path: str, old: str, new: str, *, context: RunContext) -> ToolResult:
        """Replaces one piece of text in a file.

        Args:
            path: The file's path in the project.
            old: The text as it is now, exactly. It must be in the file only once.
            new: The text that takes its place.
        """
        return self._edited(context, self._text_file(context, path), lambda file: file.replace(old, new))

    def write_file(self, path: str, text: str, *, context: RunContext) -> ToolResult:
        """Makes a file, or replaces all of one.

        Args:
            path: The file's path in the project.
            text: Its whole text.
        """
        target = TextFile(self.copy(context).work_dir, path, may_be_new=True)
        return self._edited(context, target, lambda file: file.splice(0, len(file.text), text))

    def _text_file(self, context: RunContext, path: str) -> TextFile:
        copy = self.copy(context)
        try:
            return TextFile(copy.work_dir, path)
        except Refused as refusal:
            raise Refused(f"{refusal}{'' if path in copy.files else suggestion(path, copy.files)}") from None

    def _edited(self, context: RunContext, file: TextFile, edit: Callable[[TextFile], None]) -> ToolResult:
        copy = self.copy(context)
        if copy.leaves_out(file.name):
            raise Refused(f"{file.name} is no part of the project: git ignores it, or it is for keys or for git.")
        edit(file)
        changes, undone = _waiting(context, "Comparing", lambda: copy.collect([file.name]))
        if undone:
            return ToolResult("", "", f"Error: {_why_undone(undone)}", is_error=True, changes=changes)
        is_changed = any(change.path == file.name for change in changes)
        text = f"{file.name} is {'changed' if is_changed else 'as it was, since the new text is the same'}."
        return ToolResult("", "", text, changes=changes)

    def run(self, command: str, *, context: RunContext) -> ToolResult:
        """Runs a shell command in the project's folder, and gives what it prints.

        Args:
            command: The command line.
        """
        return self.run_in_copy(context, command)

    def run_in_copy(self, context: RunContext, command: str | list[str]) -> ToolResult:
        copy = self.copy(context)
        before = copy.stamps()
        result = as_result(self._commands.run(context, copy.executor, command))
        changes, undone = _waiting(context, "Comparing", lambda: copy.collect_since(before))
        text = f"{result.content}\n{_why_undone(undone)}" if undone else result.content
        return replace(result, content=text, changes=changes)

    def _check(self, context: RunContext) -> ToolResult:
        """It runs on just what Apply would give. What the command itself writes, such as a report, is undone."""
        copy = self.copy(context)
        removed, before = copy.remove_left_out(), copy.stamps()
        result = as_result(self._commands.run(context, copy.executor, self.until))
        copy.undo(copy.touched_since(before))
        copy.remove_left_out()
        verdict = _STILL_FAILS.format(command=self.until) if result.is_error else f"{self.until} passes."
        verdict += f" These are no part of the project, and were deleted first: {one_line(', '.join(removed))}" * bool(
            removed
        )
        return replace(result, content=f"{verdict}\n{result.content}", changes=copy.collect([])[0])


def _waiting(context: RunContext, status: str, work: Callable[[], T]) -> T:
    """Does the work on another thread, so that Stop is heard."""
    with context.run.busy(Activity("", status, context.log)):
        return context.run.wait(in_thread(lambda _: work()))


def _matches(copy: Copy, wanted: str) -> Iterator[str]:
    for name, (mode, data) in sorted(copy.files.items()):
        if mode != LINK and (found := decoded(data)) and wanted in found[0].casefold():
            lines = enumerate(lines_of(found[0]), 1)
            yield from (
                f"{name}:{number}: {line[:200].rstrip()}" for number, line in lines if wanted in line.casefold()
            )


def _why_undone(undone: Mapping[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, why in undone.items():
        names.setdefault(why, []).append(name)
    return " ".join(f"The change to {one_line(', '.join(own), 200)} was undone: {why}." for why, own in names.items())
