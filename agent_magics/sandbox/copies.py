"""The copies that `--files` puts into a work dir. They never overwrite somebody's work."""

from __future__ import annotations

import contextlib
import filecmp
import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from agent_magics.core.errors import UsageError
from agent_magics.core.files import write_atomically
from agent_magics.sandbox.workdir import WorkDir

FORMAT = 1
Made = dict[str, dict[str, list[int]]]
"""By each copy's name, the version that the "copy" and its "source" had when it was made."""


def copy_files(files: Mapping[str, Path], work_dir: WorkDir, *, goes_on: bool = False) -> None:
    """Copies files into the work dir. A resumed chat (`goes_on`) keeps an edited copy, unless its source changed."""
    if not files:
        return
    made: Made = work_dir.copies if work_dir.is_temporary else _read_record(work_dir)
    wanted = {name: source for name, source in files.items() if _needs_copy(name, source, work_dir, made, goes_on)}
    for name, source in wanted.items():
        try:
            with source.open("rb") as original, work_dir.create(name) as copy:
                shutil.copyfileobj(original, copy)
        except OSError as error:
            raise UsageError(f"Can't copy {source} into the work dir: {error.strerror}.") from None
        made[name] = {"copy": _version(work_dir.path / name), "source": _version(source.resolve())}
    if wanted and not work_dir.is_temporary:
        with contextlib.suppress(UsageError):  # without the record, a changed source is refused and not refreshed
            write_atomically(_record_of(work_dir), json.dumps({"format": FORMAT, "copies": made}))


def _needs_copy(name: str, source: Path, work_dir: WorkDir, made: Made, goes_on: bool) -> bool:
    target, then = work_dir.path / name, made.get(name, {})
    if source.resolve() == target:
        return False
    if not os.path.lexists(target):
        return True
    is_untouched, is_current = then.get("copy") == _version(target), then.get("source") == _version(source.resolve())
    if is_untouched:
        return True
    if goes_on and is_current:
        return False
    if work_dir.is_temporary:
        return True
    if target.is_file() and filecmp.cmp(source, target, shallow=False):
        return False
    raise UsageError(
        f"--files would replace {target} with {source.absolute()}, and the two differ. "
        f"Move or delete the first, or drop {name} from --files to work on the one that is there."
    )


def _version(path: Path) -> list[int]:
    status = path.lstat()
    return [status.st_size, status.st_mtime_ns, status.st_ino]


def _record_of(work_dir: WorkDir) -> Path:
    """The file that lists a work dir's copies. It is kept outside, where it adds no clutter and code can't reach it."""
    name = hashlib.sha256(os.fsencode(work_dir.path)).hexdigest()[:32]
    return platformdirs.user_cache_path("agent_magics") / "copies" / f"{name}.json"


def _read_record(work_dir: WorkDir) -> Made:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
        stored = json.loads(_record_of(work_dir).read_bytes())
        if stored["format"] == FORMAT:
            return dict(stored["copies"])
    return {}
