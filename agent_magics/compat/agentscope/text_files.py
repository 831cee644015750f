"""AgentScope's tools for text files name lines by their numbers. The edits themselves are those of `--repo`."""

from __future__ import annotations

from agent_magics.core.errors import Refused
from agent_magics.sandbox.text_files import TextFile, lines_of
from agent_magics.sandbox.workdir import WorkDir


def _span(lines: list[str], ranges: list[int]) -> slice:
    numbers = [number + len(lines) + 1 if number < 0 else number for number in ranges]
    if len(numbers) != 2 or not 1 <= numbers[0] <= min(numbers[1], len(lines)):
        raise Refused(f"ranges must be a first and a last line from 1 to {len(lines)}, not {ranges}.")
    return slice(numbers[0] - 1, numbers[1])


def numbered(text: str, ranges: list[int] | None) -> str:
    lines = [f"{number}: {line}".rstrip("\r\n") for number, line in enumerate(lines_of(text), 1)]
    return "\n".join(lines[_span(lines, ranges)] if ranges else lines) or "(The file is empty.)"


def view(work_dir: WorkDir, name: str, ranges: list[int] | None) -> str:
    return numbered(TextFile(work_dir, name).text, ranges)


def write(work_dir: WorkDir, name: str, content: str, ranges: list[int] | None) -> str:
    file = TextFile(work_dir, name, may_be_new=True)
    if ranges and file.text:
        return _put_lines(file, name, _span(lines_of(file.text), ranges), content)
    file.splice(0, len(file.text), content)
    return _report(file, name)


def insert(work_dir: WorkDir, name: str, content: str, line_number: int) -> str:
    file = TextFile(work_dir, name)
    if not 1 <= line_number <= (last := len(lines_of(file.text)) + 1):
        raise Refused(f"line_number must be from 1 to {last}, not {line_number}.")
    return _put_lines(file, name, slice(line_number - 1, line_number - 1), content or "\n")


def _put_lines(file: TextFile, name: str, span: slice, content: str) -> str:
    lines = lines_of(file.text)
    before, whole = "".join(lines[: span.start]), content and content.removesuffix("\n") + "\n"
    gap = "\n" if before and not before.endswith("\n") else ""
    file.splice(len(before), len(before) + sum(map(len, lines[span])), gap + whole)
    return _report(file, name)


def _report(file: TextFile, name: str) -> str:
    return f"Wrote {name}, which now has {len(lines_of(file.text))} lines."
