"""Small folders for `--repo`."""

import os
from pathlib import Path

BROKEN, MENDED = "def add(a, b):\n    return a - b\n", "def add(a, b):\n    return a + b\n"
CHECK = "from calc import add\nassert add(2, 3) == 5, 'wrong sum'\n"


def write(files, folder="project"):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return Path(folder).resolve()


def calculator():
    return write({"calc.py": BROKEN, "test_calc.py": CHECK})


def contents(folder):
    """Each file's bytes with its permissions, and each link's target."""
    found = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            name = path.relative_to(folder).as_posix()
            if path.is_symlink():
                found[name] = os.readlink(path)
            elif path.is_file():
                found[name] = path.read_bytes(), path.stat().st_mode & 0o777
    return found
