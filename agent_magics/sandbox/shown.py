"""Reads what a block displayed. Generated code can write anything there."""

from __future__ import annotations

import base64
import contextlib
import json
from collections.abc import Callable

from agent_magics.core import limits
from agent_magics.core.messages import Shown
from agent_magics.core.redaction import holds_key
from agent_magics.sandbox.workdir import WorkDir
from agent_magics.sandbox.worker.showing import MEDIA_TYPES

FILE_NAME = "shown.jsonl"
MOST_SHOWN = 50
TOO_MUCH = (
    f"Some of what the code displayed is shown only as text: the limit is {MOST_SHOWN} things and "
    f"{limits.EMBEDDED_BYTES_PER_RESULT // 10**6} MB. Ask for less, or for a picture."
)


def collect_shown(folder: WorkDir, as_reported: Callable[[str], str]) -> tuple[tuple[Shown, ...], bool]:
    """What the code displayed, and whether all of it fit the limits. Empties the file for the next run."""
    most = limits.EMBEDDED_BYTES_PER_RESULT * 4 // 3
    try:
        with folder.open(FILE_NAME) as file:
            *lines, rest = file.read(most).split(b"\n", MOST_SHOWN)
        folder.write(FILE_NAME, b"")
    except OSError:
        return (), True
    shown = []
    for line in lines:
        with contextlib.suppress(ValueError, TypeError, RecursionError):
            text, media_type, encoded = json.loads(line)
            if isinstance(text, str) and media_type in MEDIA_TYPES and not holds_key(data := base64.b64decode(encoded)):
                shown.append(Shown(as_reported(text), media_type, data))
    return tuple(shown), not rest
