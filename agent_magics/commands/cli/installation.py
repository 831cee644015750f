"""The commands about the package on this computer: its lessons, its settings and what it has stored."""

from __future__ import annotations

import argparse
import filecmp
import shutil

from agent_magics.core.errors import MissingFileError, UsageError
from agent_magics.core.files import lessons_folder
from agent_magics.core.settings import Settings, usual_cache_folder
from agent_magics.models import class_tokens, key_rule
from agent_magics.storage import cache, journal


def lessons(arguments: argparse.Namespace) -> bool:
    source, folder = lessons_folder(), arguments.folder
    patterns = ("*.ipynb", "*.json", "data/*.csv", "data/*.py", "data/*/*.md")
    files = sorted(path for pattern in patterns for path in source.glob(pattern))
    try:
        for path in files:
            target = folder / path.relative_to(source)
            target.parent.mkdir(parents=True, exist_ok=True)
            if not target.exists():
                shutil.copyfile(path, target)
            elif not filecmp.cmp(path, target, shallow=False):
                print(f"Kept your {target}. Delete it to get the original.")
    except OSError as error:
        raise UsageError(f"Can't write in {folder}: {error.strerror}. Choose another folder.") from None
    count = sum(path.suffix == ".ipynb" for path in files)
    print(f"{count} lessons are in {folder}. Open them with: jupyter lab {folder}")
    return True


def doctor(arguments: argparse.Namespace) -> bool:
    from agent_magics.api.status import status

    print(status().text)
    return True


def forget(arguments: argparse.Namespace) -> bool:
    """Empties the stores in their usual folders, even if turned off, in the configured ones, and in those named."""
    others = arguments.folders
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
        class_tokens.file().unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(
            f"Can't remove {error.filename}: {error.strerror}. Shut down your kernels, and run this again."
        ) from None
    return True
