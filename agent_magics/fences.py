"""Finds fenced blocks as models really write them, which Markdown's own rules would miss or cut short."""

from __future__ import annotations

import ast
import re
import textwrap
import warnings
from collections.abc import Iterator
from typing import NamedTuple

PYTHON = {"python", "python3", "py", "py3", "ipython", "ipython3"}
SHELL = {"sh", "bash", "shell", "zsh"}

_RUN = re.compile(r"`{3,}|~{3,}")
_TAG = re.compile(r"[ \t]*[{.]*([\w+#-]*)")
_BULLETS = " \t-*+.)0123456789"
_ATTRIBUTE = re.compile(r"[\w-]+=\S*(\s|$)")
_ANOTHER_TAG = re.compile(r"[a-z][\w+#-]*\s*|(?i:python|bash)\s*")
# What may follow a fence that ends a line of code: punctuation, a stop word, or a token of the chat template.
_MARKER = re.compile(r"[^\w'\"`]*(?:(?:[A-Z_]{3,}|<[^<>\s]+>)[^\w'\"`]*)?")
_PYTHON_STRING = re.compile(
    r"""\#.*|'''(?:\\[\s\S]|[^\\])*?'''|\"\"\"(?:\\[\s\S]|[^\\])*?\"\"\"|'''|\"\"\"|"""
    r"""'(?:\\.|[^'\\\n])*+'|"(?:\\.|[^"\\\n])*+"|\n"""
)
_HERE_DOCUMENT = re.compile(r"""(?<!<)<<-?[ \t]*['"]?(\w+)""")
_LONGEST_LOOKAHEAD = 100  # strings that never end, after which no more are looked for


class Fence(NamedTuple):
    tag: str
    code: str
    closed: bool
    start: int
    """Where its opening backticks stand in the text."""
    end: int
    """Just past its closing ones."""


def find_fences(text: str) -> Iterator[Fence]:
    position = 0
    while run := _RUN.search(text, position):
        line_start = max(text.rfind("\n", position, run.start()) + 1, position)
        before, line_end = text[line_start : run.start()], _line_end(text, run.end())
        fence = _on_one_line(text, run, line_end) or _on_several_lines(text, run, before, line_end)
        if fence:
            yield fence
        position = fence.end if fence else line_end


def fenced_lines(text: str) -> set[int]:
    """The numbers, from 0, of the lines that begin inside a block."""
    inside: set[int] = set()
    line = position = 0
    for fence in find_fences(text):
        first = line + text.count("\n", position, fence.start)
        line, position = first + text.count("\n", fence.start, fence.end), fence.end
        inside.update(range(first + 1, line + 1))
    return inside


def well_formed(text: str) -> str:
    """The same text, with each block of code written so that a Markdown renderer shows just what would run."""
    parts, position = [], 0
    for fence in find_fences(text):
        if not _is_markdown(text, fence) and (fence.tag in PYTHON | SHELL or is_python(fence.code)):
            parts += [text[position : fence.start], f"\n\n{fenced(fence.code, fence.tag)}\n"]
            position = fence.end
    return "".join(parts) + text[position:]


def fenced(code: str, tag: str = "") -> str:
    run = "`" * max([3, *(len(inner) + 1 for inner in re.findall("`+", code))])
    return f"{run}{tag}\n{code}\n{run}"


def _is_markdown(text: str, fence: Fence) -> bool:
    before = text[text.rfind("\n", 0, fence.start) + 1 : fence.start]
    first, *rest = text[fence.start : _line_end(text, fence.end)].split("\n")
    ends_alone = bool(rest) and (not fence.closed or _RUN.fullmatch(rest[-1].strip()) is not None)
    return ends_alone and not before.strip(_BULLETS) and len(first.split()) == 1 and not _RUN.search(fence.code)


def _line_end(text: str, position: int) -> int:
    end = text.find("\n", position)
    return len(text) if end < 0 else end


def _tag_and_rest(info: str) -> tuple[str, str]:
    named = _TAG.match(info)
    assert named
    return named[1].lower(), info[named.end() :].lstrip("}").strip()


def _on_one_line(text: str, run: re.Match[str], line_end: int) -> Fence | None:
    """Only with a tag, since other text between two fences on one line is a quotation."""
    end = text.find(run[0], run.end(), line_end)
    if end < 0:
        return None
    tag, code = _tag_and_rest(text[run.end() : end])
    is_mention = code.endswith(("(", ",", " or", " and")) or code in ("or", "and")  # as in "use ```sh or ```python"
    is_code = is_python(code) if tag in PYTHON else tag in (*SHELL, "json") and code and not is_mention
    return Fence(tag, code, True, run.start(), end + len(run[0])) if is_code else None


def _on_several_lines(text: str, run: re.Match[str], before: str, line_end: int) -> Fence | None:
    info = text[run.end() : line_end]
    tag, rest = _tag_and_rest(info)
    if "`" in info:
        return None
    if prose := before.strip(_BULLETS):
        is_announced = prose.endswith((":", "：")) and run[0][0] == "`"
        if rest or not (tag in (*PYTHON, *SHELL, "json") or is_announced):
            return None
    code_end, end = _closing(text, line_end + 1, run[0], tag)
    code = textwrap.dedent(text[line_end + 1 : code_end].replace("\r\n", "\n"))
    if tag in PYTHON and rest and not _ATTRIBUTE.match(rest) and (is_python(rest) or rest.endswith(":")):
        code = f"{rest}\n{text[line_end + 1 : code_end]}".replace("\r\n", "\n").rstrip("\n")
    return Fence(tag, code, end is not None, run.start(), len(text) if end is None else end)


def _closing(text: str, start: int, run: str, tag: str) -> tuple[int, int | None]:
    """Where the code ends, and where the fence that closes it does, if there is one."""
    for line_start, unquoted, line_end in _lines(text, start, tag):
        found = text.rfind(run, unquoted, line_end)
        if found < 0:
            continue
        line = text[line_start:line_end]
        if unquoted == line_start and line.lstrip().startswith(run):
            after = line.lstrip().lstrip(run[0])
            if not _ANOTHER_TAG.fullmatch(after):
                return max(line_start - 1 - (text[line_start - 2] == "\r"), start), line_end - len(after)
        elif _ends_line_of_code(text[unquoted:found], run, text[found + len(run) : line_end]):
            return found, found + len(run)
    return len(text), None


def _ends_line_of_code(before: str, run: str, after: str) -> bool:
    is_whole_run = run[0] == "`" and run not in before and not before.endswith("`")
    return is_whole_run and _MARKER.fullmatch(after) is not None


def _lines(text: str, start: int, tag: str) -> Iterator[tuple[int, int, int]]:
    """Each line's start, the end of its last string, and its end. A string or here-document joins its lines."""
    unended = 0
    while start < len(text):
        unquoted, end = start, _line_end(text, start)
        if unended < _LONGEST_LOOKAHEAD and (tag in PYTHON or not tag) and not text[start:end].lstrip().startswith("`"):
            for found in _PYTHON_STRING.finditer(text, start):
                if found[0] == "\n" or found[0][0] == "#":
                    break
                unended += found[0] in ("'''", '"""')
                unquoted = found.end()
            end = _line_end(text, unquoted)
        elif unended < _LONGEST_LOOKAHEAD and tag in SHELL and (here := _HERE_DOCUMENT.search(text, start, end)):
            last = re.compile(rf"^[ \t]*{here[1]}\b", re.M).search(text, end)
            unended += last is None
            unquoted, end = (last.end(), _line_end(text, last.end())) if last else (start, end)
        yield start, unquoted, end
        start = end + 1


def parse_python(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def is_python(code: str) -> bool:
    """Only if it parses and does something: `42` and `Total: 5` parse too."""
    tree = parse_python(code)
    acts = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef, ast.Assign, ast.Raise)
    # "Revenue (USD)" parses as a call, but code has no space before the bracket.
    calls = (ast.Call,) if re.search(r"\w\(", code) else ()
    return any(isinstance(node, (*acts, *calls)) for node in (ast.walk(tree) if tree else ()))
