"""Reads and edits text files in a work dir. An edit keeps a file's line ends, encoding and mode."""

from __future__ import annotations

import codecs
import difflib
import itertools
import os
import re
import stat
from pathlib import Path

from agent_magics.core import limits
from agent_magics.core.errors import Refused, one_line
from agent_magics.core.redaction import MASK
from agent_magics.sandbox.workdir import WorkDir

_MARKED = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_LINE_END = re.compile(r"\r?\n")


def decoded(data: bytes) -> tuple[str, bytes, str] | None:
    """A file's text, its byte order mark and an encoding that gives the same bytes again. None if it isn't text."""
    mark = next((mark for mark in _MARKED if data.startswith(mark)), b"")
    for encoding in [_MARKED[mark]] if mark else ["utf-8", "cp1252", "latin-1"]:
        try:
            text = data[len(mark) :].decode(encoding)
        except UnicodeDecodeError:
            continue
        return None if "\0" in text else (text, mark, encoding)
    return None


def lines_of(text: str) -> list[str]:
    """The lines with their ends. Unlike `splitlines`, only a line feed ends one."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def name_inside(work_dir: WorkDir, path: str) -> str:
    """The name of what a model's path leads to, through any links."""
    try:
        return Path(os.path.realpath(work_dir.path / path.replace("\\", "/"))).relative_to(work_dir.path).as_posix()
    except (ValueError, OSError):
        raise Refused(f"{one_line(path, 200)} is outside the current folder. Give a path inside it.") from None


class TextFile:
    def __init__(self, work_dir: WorkDir, path: str, *, may_be_new: bool = False) -> None:
        self._work_dir, self.name = work_dir, name_inside(work_dir, path)
        self.text, self._mark, self._encoding = "", b"", "utf-8"
        self._mode: int | None = None
        try:
            with work_dir.open(self.name) as file:
                data, self._mode = (
                    file.read(limits.CHANGED_FILE_BYTES + 1),
                    stat.S_IMODE(os.fstat(file.fileno()).st_mode),
                )
        except OSError as error:
            if may_be_new and isinstance(error, FileNotFoundError):
                return
            raise Refused(f"there is no file {one_line(path, 200)}.") from None
        if len(data) > limits.CHANGED_FILE_BYTES:
            raise Refused(f"{self.name} has over {limits.CHANGED_FILE_BYTES:,} bytes. Use a command on it.")
        if not (found := decoded(data)):
            raise Refused(f"{self.name} is not a text file.")
        self.text, self._mark, self._encoding = found

    def replace(self, old: str, new: str) -> None:
        """Replaces the one place where `old` stands, whichever line ends it is given with."""
        if not old:
            raise Refused("old is empty. Give the text to replace, with a line next to it if it is to add something.")
        pattern = _LINE_END.pattern.join(map(re.escape, _LINE_END.split(old)))
        found = list(itertools.islice(re.finditer(rf"(?=((?<!\r){pattern}))", self.text), 6))  # overlapping ones too
        if not found:
            close = difflib.get_close_matches(old.strip().split("\n")[0][:200], self.text.splitlines()[:5000], n=1)
            hint = f" The nearest line is: {close[0][:200]}" if close else ""
            raise Refused(f"{self.name} doesn't have that text, so nothing was changed. Copy it exactly.{hint}")
        if found[1:]:
            lines = ", ".join(str(self.text.count("\n", 0, one.start()) + 1) for one in found[:5])
            raise Refused(
                f"that text is in {self.name} more than once (lines {lines}), so nothing was changed. "
                "Give more of the text around it."
            )
        self.splice(*found[0].span(1), new)

    def splice(self, start: int, end: int, new: str) -> None:
        """Saves the file with a new text in that span. Each new line ends as the one in its place did."""
        if new.count(MASK) > self.text.count(MASK, start, end):
            raise Refused(f"{MASK} stands for a key that you can't see. Leave that line as it is.")
        nearby = _LINE_END.findall(self.text, end)[:1] or _LINE_END.findall(self.text)[-1:] or ["\n"]
        ends = _LINE_END.findall(self.text, start, end) or nearby
        each = itertools.chain(ends, itertools.repeat(ends[-1]))
        text = self.text[:start] + _LINE_END.sub(lambda _: next(each), new) + self.text[end:]
        try:
            data = self._mark + text.encode(self._encoding)
            with self._work_dir.create(self.name, mode=self._mode) as file:
                file.write(data)
        except UnicodeEncodeError as error:
            letter = ascii(error.object[error.start])
            raise Refused(f"{self.name} is in {self._encoding}, which has no {letter}. Write it another way.") from None
        except OSError as error:
            raise Refused(f"can't write {self.name}: {error.strerror}.") from None
        self.text = text
