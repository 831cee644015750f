"""Files that go with a message: pictures as pictures, and documents as their text."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from agent_magics import limits, pictures
from agent_magics.errors import UsageError
from agent_magics.files import read_bytes
from agent_magics.messages import ATTACHED, Attached, Carried
from agent_magics.search.reading import read_document


def from_paths(paths: Any, notice: Callable[[str], None]) -> Attached:
    """One path, or several."""
    listed = list(paths) if isinstance(paths, list | tuple) else [paths]
    if not all(isinstance(one, str | os.PathLike) for one in listed):
        raise UsageError(f"attach takes the paths of files, not {paths!r:.60}. A figure goes in the message's list.")
    files = (Path(one).expanduser() for one in listed)
    return from_files(((file.name, read_bytes(file, limits.DOCUMENT_BYTES)) for file in files), notice)


def from_files(files: Iterable[tuple[str, bytes]], notice: Callable[[str], None]) -> Attached:
    """Each is a name with its content."""
    seen, documents = [], []
    for name, data in files:
        if name.lower().endswith(pictures.SUFFIXES):
            seen.append(pictures.from_bytes(data, name))
            continue
        document = read_document(name, data)
        if len(document.text) > limits.INSERTED_CHARS:
            raise UsageError(
                f"{name} has over {limits.INSERTED_CHARS:,} characters, which is too long to attach. "
                "Let an agent search it with --docs, or give it to generated code with --files."
            )
        if document.gap:
            notice(document.gap)
        documents.append(Carried(ATTACHED, f"The file {name}:\n{document.text}"))
    return Attached(tuple(seen), tuple(documents))
