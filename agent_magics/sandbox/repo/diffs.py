"""The change from one content of a file to another, with its unified diff."""

from __future__ import annotations

import difflib
import itertools
import json
import os
import re
from collections.abc import Iterator

from agent_magics.core import limits
from agent_magics.core.changes import Content, FileChange, Splice, version_of
from agent_magics.core.redaction import clean, without_assigned_keys
from agent_magics.core.text_deltas import shared_prefix
from agent_magics.sandbox.text_files import decoded, lines_of

_TESTS = re.compile(
    r"(.*/)?((tests?|testing|specs?|__tests__)/.*|test[_-][^/]*|tests?\.\w+|[^/]*[._-](test|spec)s?\.\w+|"
    r"conftest\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py)",
    re.I,
)


def change_between(path: str, old: Content | None, new: Content | None, command: str = "") -> FileChange:
    """`command` is the one that must pass. A file that it names counts as a test."""
    diff = unified(path, old, new)
    is_named = any(os.path.normpath(word.partition("::")[0]) == os.path.normpath(path) for word in _words(command))
    sets_up_tests = path.endswith((".toml", ".cfg", "package.json", "Makefile")) and "test" in diff
    splices = tuple(_splices(old.data if old else b"", new.data)) if new else ()
    is_test = bool(_TESTS.fullmatch(path)) or is_named or sets_up_tests
    return FileChange(path, version_of(old), version_of(new), splices, diff, is_test)


def _words(command: str) -> list[str]:
    return re.findall(r"[^\s\"';&|]+", command)


def _splices(old: bytes, new: bytes) -> Iterator[Splice]:
    before, after = old.splitlines(keepends=True), new.splitlines(keepends=True)
    starts = [0, *itertools.accumulate(map(len, before))]
    for tag, first, end, new_first, new_end in difflib.SequenceMatcher(None, before, after).get_opcodes():
        if tag != "equal":  # only the bytes that differ, since the rest of a line may hold a key
            gone, come = old[starts[first] : starts[end]], b"".join(after[new_first:new_end])
            head = _shared_start(gone, come)
            tail = _shared_start(gone[head:][::-1], come[head:][::-1])
            yield Splice(starts[first] + head, starts[end] - tail, come[head : len(come) - tail])


def _shared_start(one: bytes, other: bytes) -> int:
    return shared_prefix(one.decode("latin-1"), other.decode("latin-1"))


def unified(path: str, old: Content | None, new: Content | None) -> str:
    """As git writes it, with keys masked."""
    if old == new:
        return ""
    was, now = (name if path.isprintable() else json.dumps(name) for name in (f"a/{path}", f"b/{path}"))
    lines = [f"diff --git {was} {now}\n"]
    if not (old and new):
        lines += [f"{'new' if new else 'deleted'} file mode {one.mode}\n" for one in filter(None, [old, new])]
    elif old.mode != new.mode:
        lines += [f"old mode {old.mode}\n", f"new mode {new.mode}\n"]
    was, now = was if old else "/dev/null", now if new else "/dev/null"
    before, after = (one.data if one else b"" for one in (old, new))
    texts = [decoded(data) if len(data) <= limits.CHANGED_FILE_BYTES else None for data in (before, after)]
    if before != after and not (texts[0] and texts[1] and texts[0][0] != texts[1][0]):
        lines.append(f"Binary files {was} and {now} differ\n")
    elif texts[0] and texts[1]:
        hunks = difflib.unified_diff(lines_of(texts[0][0]), lines_of(texts[1][0]), was, now)
        lines += [line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n" for line in hunks]
    return masked("".join(lines))


def masked(text: str) -> str:
    return clean(without_assigned_keys(text))
