"""Empties what the package keeps on this computer: the journal, the reply cache and the document indexes."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.settings import Settings, usual_cache_folder
from agent_magics.models import key_rule
from agent_magics.storage import cache, journal


def forget(others: Sequence[Path]) -> bool:
    """Empties the stores in their usual folders, even if turned off, in the configured ones, and in `others`."""
    if missing := [folder for folder in others if not folder.is_dir()]:
        raise MissingFileError(f"There is no folder {missing[0]}. Check the name.")
    settings = Settings()
    try:
        for folder in dict.fromkeys(filter(None, [journal.usual_folder(), journal.folder(settings), *others])):
            print(f"The journal in {folder} is empty. Entries removed: {journal.Journal(folder).empty()}.")
        for folder in dict.fromkeys(filter(None, [usual_cache_folder(), cache.folder(settings), *others])):
            for path in [*folder.glob(f"{cache.FILE_NAME}*"), *folder.glob("indexes/*.sqlite3*")]:
                path.unlink(missing_ok=True)
            print(f"The reply cache and the document indexes in {folder} are empty.")
        key_rule.allowed_file().unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(
            f"Can't remove {error.filename}: {error.strerror}. Shut down your kernels, and run this again."
        ) from None
    return True
