"""Finds and names the documents in the files and folders that a user gives, and reads each as passages."""

from __future__ import annotations

import contextlib
import functools
import glob
import hashlib
import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from agent_magics.core import limits
from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.files import opened, read_bytes
from agent_magics.core.key_files import is_key_file
from agent_magics.core.parts import Passage
from agent_magics.core.redaction import clean
from agent_magics.tools.search import passages
from agent_magics.tools.search.readers.source import Source, Unreadable, for_search
from agent_magics.tools.search.reading import READERS, read_document

_NOT_DOCUMENTS = (".", "~$", "__pycache__", "__MACOSX", "node_modules", "Thumbs.db", "desktop.ini")


class Found(NamedTuple):
    documents: dict[Path, int]
    """Each document, with the number of trailing path parts that make up its name."""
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
    root_of: dict[Path, Path] = {}
    for root in sorted(roots):
        for file in _files_under(root, found.problems):
            root_of.setdefault(file, root)
            if len(root_of) > limits.DOCUMENTS:
                raise UsageError(f"{given} holds over {limits.DOCUMENTS:,} files. Give --docs a smaller folder.")
    for file, root in root_of.items():
        name = file.relative_to(root if len(roots) == 1 and file != root else root.parent)
        is_file = os.path.isfile(file)
        if is_file and is_key_file(file):
            found.problems.append(
                f"{clean(name.as_posix())} is named like a file of keys, so it is never searched. "
                "If it holds no secret, rename it."
            )
        elif is_file and (file == path or file.suffix.lower() in READERS):
            found.documents[file] = len(name.parts)
        else:
            found.others.append(clean(name.as_posix()))
    return found if roots else None


def _files_under(root: Path, problems: list[str]) -> Iterator[Path]:
    def refused(error: OSError) -> None:
        problems.append(f"Can't read the folder {Path(error.filename).name}: {error.strerror}.")

    if not root.is_dir():
        yield root
        return
    seen: set[str] = set()
    for folder, inner, names in os.walk(root, onerror=refused, followlinks=True):
        seen.add(os.path.realpath(folder))
        wanted = (name for name in sorted(inner) if not name.startswith(_NOT_DOCUMENTS))
        inner[:] = [name for name in wanted if os.path.realpath(os.path.join(folder, name)) not in seen]
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith(_NOT_DOCUMENTS))


def by_name(found: Iterable[Found]) -> dict[str, Path]:
    """All documents, each only once, by the names that their passages give."""
    first: dict[str, tuple[Path, int]] = {}
    for file, depth in (document for one in found for document in one.documents.items()):
        first.setdefault(os.path.realpath(file), (file, depth))
    return named_apart(dict(first.values()))


def named_apart(depths: Mapping[Path, int]) -> dict[str, Path]:
    """Names each file by the last `depth` parts of its path, adding folders until the names differ.

    A whole path would show a model where on the computer the file is.
    """
    parts = {file: Path(os.path.abspath(file)).parts[1:] for file in depths}
    depths = dict(depths)
    while True:
        names = {file: clean("/".join(parts[file][-depth:])) for file, depth in depths.items()}
        counts = Counter(names.values())
        alike = [file for file, name in names.items() if counts[name] > 1 and depths[file] < len(parts[file])]
        if not alike:
            break
        depths |= {file: depths[file] + 1 for file in alike}
    seen: Counter[str] = Counter()
    named = {}
    for file, name in names.items():  # on two drives, whole paths can be alike
        seen[name] += 1
        named[name if seen[name] == 1 else f"{name} ({seen[name]})"] = file
    return named


def digests(files: Iterable[Path], cancelled: threading.Event) -> list[str]:
    return [digest(file) for file in files if not cancelled.is_set()]


def digest(file: Path) -> str:
    """A document's hash, equal on any machine whatever its line endings. Empty if the file can't be read."""
    with contextlib.suppress(OSError, UsageError):
        status = file.stat()
        return _digest(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    return ""


@functools.lru_cache(maxsize=limits.DOCUMENTS)
def _digest(file: Path, *version: int) -> str:
    if file.suffix.lower() == ".ipynb":  # its outputs change whenever it is run, and aren't searched
        with opened(file, limits.DOCUMENT_BYTES) as stream:
            data = read_document(Source(file.name, stream, for_search())).text.encode()
    else:
        data = read_bytes(file, limits.DOCUMENT_BYTES)
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()[:32]


def fingerprint(found: Found, cancelled: threading.Event) -> str:
    return hashlib.sha256("".join(sorted(digests(found.documents, cancelled))).encode()).hexdigest()[:32]


def passages_of(name: str, file: Path, cancelled: threading.Event) -> tuple[Sequence[tuple[Passage, str]], str]:
    """A document's passages, each with its text to index, and a note on anything that wasn't read."""
    try:
        with opened(file, limits.DOCUMENT_BYTES, Unreadable, name) as stream:
            source = Source(name, stream, for_search(), cancelled)
            document = read_document(source, file.suffix)
    except (Unreadable, MissingFileError) as problem:
        return [], str(problem)
    return [one for section in document.sections for one in passages.cut(name, section, source.check)], document.gap
