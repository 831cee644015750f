"""Short names for files, which tell them apart without showing where on the computer they are."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from agent_magics.core.redaction import clean


def named_apart(depths: Mapping[Path, int]) -> dict[str, Path]:
    """Names each file by the last `depth` parts of its path, adding folders until the names differ."""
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
