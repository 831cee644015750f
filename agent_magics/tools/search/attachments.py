"""Files that go with a message: pictures as pictures, and documents as their text."""

from __future__ import annotations

import io
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, BinaryIO

from agent_magics.core import limits, pictures
from agent_magics.core.errors import UsageError
from agent_magics.core.files import opened
from agent_magics.core.key_files import is_key_file
from agent_magics.core.messages import ATTACHED, PICTURE_NAME, Attached, Carried
from agent_magics.tools.search.documents import named_apart
from agent_magics.tools.search.readers.source import Source, for_attaching
from agent_magics.tools.search.reading import read_document


def from_paths(paths: Any, notice: Callable[[str], None]) -> Attached:
    """Reads the attachments at one path, or at several."""
    listed = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not all(isinstance(one, str | os.PathLike) for one in listed):
        raise UsageError(f"attach takes the paths of files, not {paths!r:.60}. A figure goes in the message's list.")
    each = []
    for name, path in named_apart({Path(one).expanduser(): 1 for one in listed}).items():
        with opened(path, limits.PICTURE_FILE_BYTES if _is_picture(path) else limits.DOCUMENT_BYTES) as file:
            each.append(_attached(name, path, file, notice))
    return joined(each)


def from_upload(name: str, data: bytes, notice: Callable[[str], None]) -> Attached:
    return _attached(name, Path(name), io.BytesIO(data), notice)


def joined(each: Iterable[Attached]) -> Attached:
    listed = list(each)
    return Attached(
        tuple(picture for one in listed for picture in one.pictures),
        tuple(document for one in listed for document in one.documents),
    )


def _is_picture(path: Path) -> bool:
    return path.suffix.lower() in pictures.SUFFIXES


def _attached(name: str, path: Path, file: BinaryIO, notice: Callable[[str], None]) -> Attached:
    if is_key_file(path):
        raise UsageError(
            f"{name} is named like a file of keys, so it is never sent to a model. "
            "Copy the part that you need, without any key, to a file with another name."
        )
    if _is_picture(path):
        pages = pictures.pages_of(file.read(limits.PICTURE_FILE_BYTES + 1), name, notice)
        names = [f"{name}, page {number}" if pages[1:] else name for number in range(1, len(pages) + 1)]
        return Attached(tuple(pages), tuple(Carried(PICTURE_NAME, one) for one in names))
    source = Source(name, file, for_attaching())
    document = read_document(source, path.suffix)
    source.expect(len(text := document.text))
    if document.gap:
        notice(document.gap)
    return Attached((), (Carried(ATTACHED, f"The file {name}:\n{text}"),))
