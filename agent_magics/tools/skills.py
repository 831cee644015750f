"""Agent Skills: folders of instructions, which a model is told of and reads when it needs them."""

from __future__ import annotations

import copy
import functools
import hashlib
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from agent_magics.core import limits
from agent_magics.core.chat_log import CallRecord
from agent_magics.core.errors import MissingFileError, Refused, UsageError, one_line, suggestion
from agent_magics.core.files import read_bytes, read_text
from agent_magics.core.key_files import is_key_file
from agent_magics.core.messages import Message
from agent_magics.core.parts import File, ToolResult
from agent_magics.core.redaction import clean
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.executor import Executor
from agent_magics.sandbox.text_files import decoded
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.tools.commands import Commands, as_result, risk_of_command
from agent_magics.tools.own_tools import own_tool
from agent_magics.tools.repository import Repository
from agent_magics.tools.toolsets import LazyToolset, Tool

FILE = "SKILL.md"
_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?\n)---[ \t]*\n?", re.S)
_INTERPRETERS = {".py": "python", ".sh": "bash", ".js": "node"}
_INSTRUCTIONS = "You have these skills. If one fits the task, call read_skill before anything else, and then follow it."
_MOST_LISTED = 50


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    folder: Path

    @classmethod
    def read(cls, folder: Path) -> Skill:
        text = re.sub("\r\n?", "\n", read_text(path := folder / FILE, limits.INSERTED_CHARS))
        found = _FRONT_MATTER.match(text)
        name, description = (_field(found[1] if found else "", key) for key in ("name", "description"))
        if not (found and name and description):
            raise UsageError(f"{path} must start with a `name:` and a `description:` line, between two lines of ---.")
        return cls(name.partition(" #")[0].strip(), description, text[found.end() :].strip(), folder)

    def holds(self, path: Path) -> bool:
        """Whether a model may read that file. Links are followed first, so that none leads out."""
        real, own = path.resolve(), self.folder.resolve()
        is_seen = real.is_relative_to(own) and not any(
            part.startswith((".", "__pycache__")) for part in real.parts[len(own.parts) :]
        )
        return is_seen and not is_key_file(path)

    @functools.cached_property
    def paths(self) -> dict[str, Path]:
        """Its other files, by their names."""
        found = (path for path in sorted(self.folder.rglob("*")) if path.is_file() and self.holds(path))
        return {name: path for path in found if (name := path.relative_to(self.folder).as_posix()) != FILE}

    @functools.cached_property
    def files(self) -> dict[str, bytes]:
        return {name: read_bytes(path, limits.SKILL_BYTES) for name, path in self.paths.items()}

    @property
    def scripts(self) -> list[str]:
        return [
            name for name in self.paths if PurePosixPath(name).suffix in _INTERPRETERS or name.startswith("scripts/")
        ]


def _field(front_matter: str, key: str) -> str:
    """A text in YAML, on one line. It may be quoted, or go on over indented lines.

    A YAML parser would refuse the many skills whose description has a colon and no quotes.
    """
    found = re.search(rf"^{key}:[ \t]*(?:[>|][+-]?(?=\s*\n))?(.*(?:\n(?:[ \t].*)?$)*)", front_matter, re.M)
    text = " ".join(found[1].split()) if found else ""
    if quoted := re.fullmatch(r"""(["'])(.*)\1(?: #.*)?""", text):
        return quoted[2].replace("''", "'") if quoted[1] == "'" else re.sub(r'\\(["\\])', r"\1", quoted[2])
    return text


def skills_in(folder: Path) -> dict[str, Skill]:
    """The folder is one skill, or has a folder for each."""
    if not folder.is_dir():
        raise MissingFileError(f"--skills: there is no folder {folder}. Check the name.")
    folders = [folder] if (folder / FILE).is_file() else sorted(path.parent for path in folder.glob(f"*/{FILE}"))
    if not 0 < len(folders) <= limits.SKILLS:
        raise UsageError(f"--skills: {folder} must have from 1 to {limits.SKILLS} folders, each with a file {FILE}.")
    found: dict[str, Skill] = {}
    for skill in map(Skill.read, folders):
        if (first := found.setdefault(skill.name, skill)) is not skill:
            raise UsageError(f"--skills: {first.folder} and {skill.folder} are both named {skill.name}. Rename one.")
    if sum(path.stat().st_size for skill in found.values() for path in skill.paths.values()) > limits.SKILL_BYTES:
        raise UsageError(f"--skills: the skills in {folder} have over {limits.SKILL_BYTES:,} bytes. Name fewer.")
    return found


def _with_choices(tool: Tool, names: list[str]) -> Tool:
    schema: Any = copy.deepcopy(tool.schema)
    schema["function"]["parameters"]["properties"]["name"]["enum"] = names
    return replace(tool, schema=schema)


class Skills(LazyToolset):
    names = ("read_skill", "run_skill_script")

    def __init__(self, folder: Path, commands: Commands, repository: Callable[[], Repository | None]) -> None:
        """Scripts run in the copy of the agent's repository, if it has one."""
        self._folder, self._commands, self._repository = folder, commands, repository
        self.about = f"has the skills in {folder.name}"

    def _skills(self, context: RunContext) -> dict[str, Skill]:
        return context.run.once(("skills", self._folder), functools.partial(skills_in, self._folder))

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        read, run = (_with_choices(tool, list(self._skills(context))) for tool in self._tools)
        if not any(skill.scripts for skill in self._skills(context).values()):
            return [read]
        return [read, replace(run, is_repeatable=bool(self._repository()) and self._commands.is_repeatable(context))]

    @functools.cached_property
    def _tools(self) -> tuple[Tool, Tool]:
        return own_tool(self.read_skill), own_tool(self.run_skill_script, risk=risk_of_command)

    def inputs(self, context: RunContext) -> Mapping[str, str]:
        def fingerprint() -> str:
            found = hashlib.sha256()
            for skill in self._skills(context).values():
                found.update(repr([skill.name, skill.description, skill.instructions, *skill.files]).encode())
                found.update(b"\0".join(data.replace(b"\r\n", b"\n") for data in skill.files.values()))
            return found.hexdigest()[:16]

        return (
            {"--skills": context.run.once(("skills' digest", self._folder), fingerprint)}
            if self._folder.is_dir()
            else {}
        )

    def definition(self, context: RunContext) -> Mapping[str, Any]:
        return self.inputs(context)

    def instructions(self, context: RunContext) -> str:
        lines = (f"- {skill.name}: {one_line(skill.description, 1024)}" for skill in self._skills(context).values())
        return clean("\n".join([_INSTRUCTIONS, *lines]))

    def _named(self, context: RunContext, name: str) -> Skill:
        if name not in (skills := self._skills(context)):
            raise Refused(f"there is no skill {name!r:.80}. The skills are: {one_line(', '.join(skills))}.")
        return skills[name]

    def read_skill(self, name: str, file: str = FILE, *, context: RunContext) -> str:
        """Gives a skill's instructions.

        Args:
            name: The skill's name.
            file: Another of its files, if its instructions name one.
        """
        skill = self._named(context, name)
        if (file := _plain(file or FILE)) == FILE:
            others = ", ".join([one for one in skill.files if one not in skill.scripts][:_MOST_LISTED])
            scripts = ", ".join(skill.scripts[:_MOST_LISTED])
            lists = [
                others and f"Its other files: {others}",
                scripts and f"Its scripts, for run_skill_script: {scripts}",
            ]
            return "\n\n".join(filter(None, [skill.instructions, *lists]))
        if file not in skill.files:
            raise Refused(f"{name} has no file {file!r:.80}.{suggestion(file, skill.files)}")
        if not (found := decoded(skill.files[file])):
            raise Refused(f"{file} is not a text file.")
        return found[0]

    def run_skill_script(
        self, name: str, script: str, arguments: Sequence[str] = (), *, context: RunContext
    ) -> ToolResult:
        """Runs one of a skill's scripts, and gives what it prints.

        Args:
            name: The skill's name.
            script: The script's path in the skill.
            arguments: Its arguments.
        """
        skill, script = self._named(context, name), _plain(script)
        if script not in skill.scripts:
            raise Refused(f"{name} has no script {script!r:.80}.{suggestion(script, skill.scripts)}")
        repository, interpreter = self._repository(), _INTERPRETERS.get(PurePosixPath(script).suffix)
        executor = repository.copy(context).executor if repository else _executor(context)
        folder = executor.hand_over(f"skill-{list(self._skills(context)).index(name)}", skill.files)
        command = [*filter(None, [interpreter]), os.fspath(folder / script), *arguments]
        if repository:
            return repository.run_in_copy(context, command)
        run = self._commands.run(context, executor, command, lists_files=True)
        assert context.log
        context.log.place_files(run.files, executor.work_dir.path)
        return replace(as_result(run), attachments=run.files)


def _plain(name: str) -> str:
    return PurePosixPath(name.replace("\\", "/")).as_posix()


def _executor(context: RunContext) -> Executor:
    """It works in the chat's work dir, so a script finds what `--files` or generated code has put there."""
    work_dirs = context.branch.work_dirs
    work_dir = next(iter(work_dirs.values()), None) or work_dirs.setdefault(None, WorkDir())

    def make() -> Executor:
        _bring_back_files(context, work_dir)
        return Executor(work_dir)

    return context.run.once(("skills' executor", work_dir), make)


def _bring_back_files(context: RunContext, work_dir: WorkDir) -> None:
    """Those that scripts made in a part of the chat that was replayed, or in the chat that it continues."""
    assert context.log
    log, newest = context.log.outermost, dict[str, File]()
    by_scripts = {one.name for result in log.tool_results for one in result.attachments if isinstance(one, File)}
    for step in (*log.earlier_messages, *log.all_steps()):
        if isinstance(step, Message):  # generated code may have changed them since
            newest |= {file.name: file for file in step.files if file.name in by_scripts}
        elif isinstance(step, CallRecord) and isinstance(step.outcome, ToolResult):
            newest |= {one.name: one for one in step.outcome.attachments if isinstance(one, File)}
    for name, file in newest.items():
        if file.data is not None:
            work_dir.restore(name, file.data)
        elif not (work_dir.path / name).exists():
            context.run.notice(f"{name} was too large to be kept, so later scripts don't find it.")
