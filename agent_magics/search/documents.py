"""Finds the documents in the files and folders that a user names, and cuts each into passages."""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_magics import extras, limits
from agent_magics.errors import UsageError
from agent_magics.files import read_bytes
from agent_magics.parts import Passage
from agent_magics.redaction import clean
from agent_magics.search.reading import READERS, Unreadable, read_document

PASSAGE_BYTES = 1000
"""Bytes follow a model's tokens in any script, as characters don't."""
_NOT_DOCUMENTS = (".", "~$", "__pycache__", "__MACOSX", "node_modules", "Thumbs.db", "desktop.ini")


class Found(NamedTuple):
    documents: dict[str, Path]
    """By the names that their passages give."""
    others: list[str]
    """Files of a kind that can't be searched."""
    problems: list[str]


def find(given: str, home: Path) -> Found | None:
    """A file, a folder with all that is under it, or a pattern such as *.pdf. None if nothing is there."""
    path = home / Path(given).expanduser()
    roots = (
        [path]
        if os.path.exists(path)
        else [home / one for one in glob.glob(os.path.expanduser(given), root_dir=home, recursive=True)]
    )
    found = Found({}, [], [])
    for root in sorted(roots):
        for file in _files_under(root, found.problems):
            name = clean(file.relative_to(root.parent if file == root or roots[1:] else root).as_posix())
            if file.is_file() and (file == path or file.suffix.lower() in READERS):
                found.documents[name if name not in found.documents else clean(file.as_posix())] = file
            else:
                found.others.append(name)
            if len(found.documents) + len(found.others) > limits.DOCUMENTS:
                raise UsageError(f"{given} holds over {limits.DOCUMENTS:,} files. Give --docs a smaller folder.")
    return found if roots else None


def _files_under(root: Path, problems: list[str]) -> Iterator[Path]:
    def refused(error: OSError) -> None:
        problems.append(f"Can't read {error.filename}: {error.strerror}.")

    if not root.is_dir():
        yield root
        return
    seen: set[str] = set()
    for folder, inner, names in os.walk(root, onerror=refused, followlinks=True):
        seen.add(os.path.realpath(folder))
        wanted = (name for name in sorted(inner) if not name.startswith(_NOT_DOCUMENTS))
        inner[:] = [name for name in wanted if os.path.realpath(os.path.join(folder, name)) not in seen]
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith(_NOT_DOCUMENTS))


def named_apart(found: Mapping[str, Found]) -> dict[str, Path]:
    """All documents, each only once. Where two have one name, the later goes by its path as it was given."""
    names: dict[Path, str] = {}
    taken: set[str] = set()
    for given, one in found.items():
        for name, file in one.documents.items():
            longer = Path(given).as_posix() if Path(given).name == file.name else f"{Path(given).as_posix()}/{name}"
            taken.add(names.setdefault(file, next(one for one in (name, longer, str(file)) if one not in taken)))
    return {clean(name): file for file, name in names.items()}


def digest(file: Path) -> str:
    """The same on any machine, also after git has changed the line endings. Empty if the file can't be read."""
    with contextlib.suppress(OSError, UsageError):
        status = file.stat()
        return _digest(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return ""


@functools.lru_cache(maxsize=limits.DOCUMENTS)
def _digest(file: Path, *version: int) -> str:
    data = read_bytes(file, limits.DOCUMENT_BYTES)
    if file.suffix.lower() == ".ipynb":  # its outputs change whenever it is run, and aren't searched
        data = read_document(file.name, data).text.encode()
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:32]


def fingerprint(found: Found) -> str:
    return hashlib.sha256("".join(sorted(map(digest, found.documents.values()))).encode()).hexdigest()[:32]


def passages_of(name: str, file: Path) -> tuple[Sequence[tuple[Passage, str]], str]:
    """Each passage with the text by which it is found, and a sentence on whatever couldn't be read."""
    extras.require("docs", "--docs", "semantic_text_splitter")
    from semantic_text_splitter import TextSplitter

    try:
        document = read_document(name, read_bytes(file, limits.DOCUMENT_BYTES, Unreadable))
    except Unreadable as problem:
        return [], str(problem)
    passages = []
    for place, text in document.sections:
        chars = PASSAGE_BYTES * len(text) // len(text.encode())
        source, heading = ", ".join(filter(None, [name, place])), "" if file.suffix.lower() == ".pdf" else place
        for piece in TextSplitter(chars, overlap=chars // 8).chunks(text):
            passages.append((Passage(source, piece), f"{Path(name).stem}\n{heading}\n{piece}"))
    return passages, document.gap
