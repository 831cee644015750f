"""Finds the code in a message, as models really write it."""

from __future__ import annotations

import ast
import re
from collections.abc import Collection
from dataclasses import dataclass, field

from agent_magics.core.fences import PYTHON, SHELL, find_fences, is_python, parse_python

# Programs that we can't run are reported to the model. Any other tag marks data or prose, and is skipped.
FOREIGN = {
    *("ruby", "perl", "php", "lua", "r", "julia", "javascript", "js", "typescript", "ts", "java", "kotlin"),
    *("c", "cpp", "c++", "csharp", "go", "rust", "swift", "scala", "powershell", "ps1", "pwsh", "bat", "cmd"),
}

_FILENAME = re.compile(r"(?:#!.*\n)?\s*#\s*filename:[ \t]*(\S.*)", re.I)
_SHELL_COMMAND = re.compile(r"(?:pip3?|python3?) +[\w-]")
_NOTEBOOK_LINE = re.compile(r"^([ \t]*)(!(?!=)|%(?=[a-z]))(.*)$", re.M)


@dataclass(frozen=True)
class CodeBlock:
    """One program from a message.

    Args:
        code: Its text.
        language: Such as "python" or "sh".
        closed: Whether its closing fence was there.

    Example:
        >>> CodeBlock("print(1)", "python")
    """

    code: str
    language: str
    closed: bool = field(default=True, compare=False, repr=False)

    @property
    def filename(self) -> str | None:
        """What a first line `# filename: NAME` says, if there is one."""
        found = _FILENAME.match(self.code)
        return found[1].strip() if found else None


@dataclass(frozen=True)
class CompletedBlock(CodeBlock):
    """A block that answers a question about the notebook, with all that it needs to run alone."""

    results: tuple[str, ...] = ()
    """The names of the variables to show once it has run."""
    seed: str = ""
    """What the seeds in it were made from, if it draws at random."""


def find_blocks(text: str) -> list[CodeBlock]:
    blocks = []
    for tag, code, closed, *_ in find_fences(text):
        language = tag or guess_language(code)
        if code.strip() and language in PYTHON | SHELL | FOREIGN:
            blocks.append(CodeBlock(code, language, closed))
    return blocks


def guess_language(code: str) -> str:
    if _SHELL_COMMAND.match(code.lstrip()):
        return "sh"
    return "python" if is_python(as_plain_python(code)) else ""


def overwritten(code: str, names: Collection[str]) -> list[str]:
    """The names that the code overwrites before it has read any of `names`."""
    tree = parse_python(code) if names else None
    found = []
    for statement in tree.body if tree else ():
        if any(
            isinstance(node, ast.Name) and node.id in names and isinstance(node.ctx, ast.Load)
            for node in ast.walk(statement)
        ):
            break
        if isinstance(statement, ast.Assign):
            found += [target.id for target in statement.targets if isinstance(target, ast.Name) and target.id in names]
    return found


def assigned(code: str, names: Collection[str]) -> list[str]:
    """The names in `names` that the code assigns at its top level, even if the value doesn't change."""
    tree = parse_python(code) if names else None
    statements = [statement for statement in (tree.body if tree else ()) if isinstance(statement, ast.Assign)]
    targets = [node for statement in statements for target in statement.targets for node in ast.walk(target)]
    stored = {node.id for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return [name for name in names if name in stored]


def as_plain_python(code: str) -> str:
    """Turns a notebook's `!command` and `%pip` lines into Python, keeping the line numbers."""
    if not _NOTEBOOK_LINE.search(code) or parse_python(code):
        return code

    def translate(line: re.Match[str]) -> str:
        indent, mark, command = line.groups()
        if mark == "!" or command.startswith("pip "):
            run = f"__import__('subprocess').run({command!r}, shell=True)"
            return f"{indent}{run}; __import__('importlib').invalidate_caches()"
        return f"{indent}pass" if command.startswith(("matplotlib", "config", "load_ext")) else line[0]

    return _NOTEBOOK_LINE.sub(translate, code)
