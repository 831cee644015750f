"""Finds the code in a message, as models really write it."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

PYTHON = {"python", "python3", "py", "py3", "ipython", "ipython3"}
SHELL = {"sh", "bash", "shell", "zsh"}
# Programs that we can't run are reported to the model. Any other tag marks data or prose, and is skipped.
FOREIGN = {
    *("ruby", "perl", "php", "lua", "r", "julia", "javascript", "js", "typescript", "ts", "java", "kotlin"),
    *("c", "cpp", "c++", "csharp", "go", "rust", "swift", "scala", "powershell", "ps1", "pwsh", "bat", "cmd"),
}

# Markdown parsers miss two things that models do: open a fence after prose, and close it on the code's line.
_OPENING = re.compile(r"(?P<before>[^`~]*?)(?P<fence>`{3,}|~{3,})[ \t]*(?P<info>[^`]*)")
_TAG = re.compile(r"[{.]*([\w+#-]*)")
_FILENAME = re.compile(r"(?:#!.*\n)?\s*#\s*filename:[ \t]*(\S.*)", re.I)
_SHELL_COMMAND = re.compile(r"(?:pip3?|python3?) +[\w-]")
_NOTEBOOK_LINE = re.compile(r"^([ \t]*)(!(?!=)|%(?=[a-z]))(.*)$", re.M)


@dataclass(frozen=True)
class CodeBlock:
    code: str
    language: str
    closed: bool = field(default=True, compare=False, repr=False)

    @property
    def filename(self) -> str | None:
        found = _FILENAME.match(self.code)
        return found[1].strip() if found else None


def find_blocks(text: str) -> list[CodeBlock]:
    blocks = []
    for tag, code, closed in fences(text):
        language = tag or _guess_language(code)
        if code.strip() and language in PYTHON | SHELL | FOREIGN:
            blocks.append(CodeBlock(code, language, closed))
    return blocks


def fences(text: str) -> Iterator[tuple[str, str, bool]]:
    """Each fenced block's tag and text, and whether it was closed."""
    if "```" not in text and "~~~" not in text:
        return
    lines = iter(text.replace("\r\n", "\n").split("\n"))
    for line in lines:
        if opening := opening_fence(line):
            body, closed = _read_to_close(lines, opening[0])
            yield opening[1], textwrap.dedent("\n".join(body)), closed


def opening_fence(line: str) -> tuple[str, str] | None:
    """The fence and the tag, if this line opens a block."""
    found = _OPENING.fullmatch(line) if "```" in line or "~~~" in line else None
    if not found:
        return None
    named = _TAG.match(found["info"])
    tag = named[1].lower() if named else ""
    after_prose = found["before"].strip(" \t-*+.)0123456789")
    if after_prose and found["info"].strip().lower() not in PYTHON | SHELL:
        return None
    return found["fence"], tag


def closing_fence(line: str, fence: str) -> tuple[str, str] | None:
    """The code before the fence and the words after it, if this line closes a block."""
    stripped = line.strip()
    if stripped.startswith(fence):
        after = stripped.lstrip(fence[0])
        return ("", after) if not after or after[0] == " " or after.startswith("TERMINATE") else None
    code = line.rstrip().rstrip(fence[0])
    is_whole_run = len(line.rstrip()) - len(code) == len(fence)
    if is_whole_run and fence[0] == "`" and fence not in code:
        return code, ""
    return None


def fence_after(line: str, fence: str | None) -> str | None:
    """The fence that is open after this line, given the one that was open before it."""
    if fence:
        return None if closing_fence(line, fence) else fence
    opening = opening_fence(line)
    return opening[0] if opening else None


def _read_to_close(lines: Iterator[str], fence: str) -> tuple[list[str], bool]:
    body: list[str] = []
    for line in lines:
        if closing := closing_fence(line, fence):
            return [*body, closing[0]] if closing[0] else body, True
        body.append(line)
    return body, False


def _parse(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _guess_language(code: str) -> str:
    """Untagged text is Python only if it parses and does something: `42` and `Total: 5` parse too."""
    if _SHELL_COMMAND.match(code.lstrip()):
        return "sh"
    tree = _parse(as_plain_python(code))
    acts = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.Raise)
    for node in ast.walk(tree) if tree else ():
        # "Revenue (USD)" parses as a call, but code has no space before the bracket.
        if isinstance(node, acts) or (isinstance(node, ast.Call) and re.search(r"\w\(", code)):
            return "python"
    return ""


def overwritten(code: str, names: Collection[str]) -> list[str]:
    """Those of the names that the code assigns before it has read any of them."""
    tree = _parse(code) if names else None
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
    """Those of the names that the code assigns outside any branch, if only to the value that they had."""
    tree = _parse(code) if names else None
    statements = [statement for statement in (tree.body if tree else ()) if isinstance(statement, ast.Assign)]
    targets = [node for statement in statements for target in statement.targets for node in ast.walk(target)]
    stored = {node.id for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return [name for name in names if name in stored]


def as_plain_python(code: str) -> str:
    """Turns a notebook's `!command` and `%pip` lines into Python, keeping the line numbers."""
    if not _NOTEBOOK_LINE.search(code) or _parse(code):
        return code

    def translate(line: re.Match[str]) -> str:
        indent, mark, command = line.groups()
        if mark == "!" or command.startswith("pip "):
            run = f"__import__('subprocess').run({command!r}, shell=True)"
            return f"{indent}{run}; __import__('importlib').invalidate_caches()"
        return f"{indent}pass" if command.startswith(("matplotlib", "config", "load_ext")) else line[0]

    return _NOTEBOOK_LINE.sub(translate, code)
