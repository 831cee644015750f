"""The work of the tools for text files. This source is run in the sandbox, so it imports none of the package."""

import sys
from collections.abc import Callable
from pathlib import Path


def _span(lines: list[str], ranges: list[int]) -> slice:
    numbers = [number + len(lines) + 1 if number < 0 else number for number in ranges]
    if len(numbers) != 2 or not 1 <= numbers[0] <= min(numbers[1], len(lines)):
        raise ValueError(f"ranges must be a first and a last line from 1 to {len(lines)}, not {ranges}.")
    return slice(numbers[0] - 1, numbers[1])


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n") if text else []


def _lines_to_edit(path: Path) -> list[str]:
    """Read as bytes, so that the lines that stay keep their endings."""
    return _lines(path.read_bytes().decode())


def numbered(text: str, ranges: list[int] | None) -> str:
    lines = [f"{number}: {line}" for number, line in enumerate(_lines(text), 1)]
    return "\n".join(lines[_span(lines, ranges)] if ranges else lines) or "(The file is empty.)"


def view(name: str, ranges: list[int] | None) -> str:
    return numbered(Path(name).read_text(encoding="utf-8"), ranges)


def write(name: str, content: str, ranges: list[int] | None) -> str:
    path = Path(name)
    if ranges and path.exists():
        lines = _lines_to_edit(path)
        lines[_span(lines, ranges)] = _lines(content)
        content = "".join(f"{line}\n" for line in lines)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return f"Wrote {name}, which now has {len(_lines(content))} lines."


def insert(name: str, content: str, line_number: int) -> str:
    lines = _lines_to_edit(Path(name))
    if not 1 <= line_number <= len(lines) + 1:
        raise ValueError(f"line_number must be from 1 to {len(lines) + 1}, not {line_number}.")
    lines[line_number - 1 : line_number - 1] = _lines(content) or [""]
    return write(name, "".join(f"{line}\n" for line in lines), None)


def report(work: Callable[..., str], *arguments: object) -> None:
    try:
        print(work(*arguments))
    except (OSError, ValueError) as error:
        sys.exit(str(error))
