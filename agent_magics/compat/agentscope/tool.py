"""AgentScope's tools. The built-in ones, for code and files, all share one work dir in the sandbox."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.code_options import CodeOptions
from agent_magics.api.single_reply import run_code_alone, work_dir_of
from agent_magics.compat.agentscope import text_files
from agent_magics.compat.agentscope.histories import under_way
from agent_magics.compat.agentscope.message import ToolResponse, failure, saying
from agent_magics.compat.agentscope.skills import is_in_a_skill
from agent_magics.compat.agentscope.toolkit import Toolkit
from agent_magics.core import limits
from agent_magics.core.errors import Refused
from agent_magics.core.files import read_text
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.workdir import WorkDir

__all__ = [
    "ToolResponse",
    "Toolkit",
    "execute_python_code",
    "execute_shell_command",
    "insert_text_file",
    "view_text_file",
    "write_text_file",
]


@functools.cache
def _work_dir() -> Path:
    return WorkDir().path


def _runner(timeout: float = 60) -> BaseAgent:
    if not timeout > 0:
        raise ValueError("timeout must be a number of seconds above 0.")
    runner = BaseAgent("executor")
    reply = under_way.get()
    given = reply.code if reply and reply.code else CodeOptions()
    seconds = min(timeout, 300)  # the model chooses it
    runner.code = replace(given, work_dir=given.work_dir or _work_dir(), timeout=seconds, output_prefix="")
    return runner


def _sandboxed(block: CodeBlock, timeout: float) -> ToolResponse:
    result = run_code_alone(_runner(timeout), [block])
    return saying(f"exit code {result.exit_code}\n{result.output}")


async def execute_python_code(code: str, timeout: float = 60) -> ToolResponse:
    """Run Python code in a sandbox, and get what it prints.

    Args:
        code: A whole program.
        timeout: The most seconds that it may take.
    """
    return _sandboxed(CodeBlock(code, "python"), timeout)


async def execute_shell_command(command: str, timeout: float = 60) -> ToolResponse:
    """Run a shell command in a sandbox, and get what it prints.

    Args:
        command: The command line.
        timeout: The most seconds that it may take.
    """
    return _sandboxed(CodeBlock(command, "sh"), timeout)


def _on_file(work: Callable[..., str], *arguments: object) -> ToolResponse:
    """The model chooses the path, and the work dir refuses any that leads out."""
    try:
        return saying(work(work_dir_of(_runner()), *arguments))
    except Refused as refusal:
        return failure(str(refusal))


async def view_text_file(file_path: str, ranges: list[int] | None = None) -> ToolResponse:
    """Read a text file of the sandbox or of a skill, with its line numbers.

    Args:
        file_path: The file.
        ranges: The first and the last line to read, such as [1, 50]. -1 is the last line. By default, all.
    """
    if not is_in_a_skill(path := Path(file_path)):
        return _on_file(text_files.view, file_path, ranges)
    try:
        return saying(text_files.numbered(read_text(path, limits.MESSAGE_CHARS), ranges))
    except ValueError as error:
        return failure(str(error))


async def write_text_file(file_path: str, content: str, ranges: list[int] | None = None) -> ToolResponse:
    """Write a text file in the sandbox, or replace some of its lines.

    Args:
        file_path: The file.
        content: The new text.
        ranges: The first and the last line to replace, such as [3, 5]. By default, the whole file.
    """
    return _on_file(text_files.write, file_path, content, ranges)


async def insert_text_file(file_path: str, content: str, line_number: int) -> ToolResponse:
    """Add lines to a text file in the sandbox.

    Args:
        file_path: The file.
        content: The new lines.
        line_number: The number that the first of them will have, from 1.
    """
    return _on_file(text_files.insert, file_path, content, line_number)
