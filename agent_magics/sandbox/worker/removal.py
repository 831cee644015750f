"""Removes a folder, whatever generated code has done to its depth or permissions."""

from __future__ import annotations

import os
import shutil
import subprocess


def remove_tree(folder: str) -> None:
    if os.name == "nt":
        shutil.rmtree(folder, ignore_errors=True)
        return
    # shutil.rmtree gives up on folders that are nested a thousand deep, or that their owner may not list.
    for command in (["chmod", "-R", "u+rwX", folder], ["rm", "-rf", folder]):
        subprocess.run(command, env={"PATH": os.defpath}, stderr=subprocess.DEVNULL, check=False)
