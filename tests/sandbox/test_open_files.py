"""A block's files end up as plain Python would leave them, or more whole."""

import contextlib
import gzip
import sqlite3
import zipfile

import pytest

from agent_magics.coding import CodeBlock, LocalCommandLineCodeExecutor

WRITES = {
    "class attribute": "class Log: file = open('out', 'w')\nLog.file.write('all')",
    "cycle": "ring = [open('out', 'w')]\nring.append(ring)\nring[0].write('all')",
    "own module": "open('own.py', 'w').write('file = open(\"out\", \"w\")')\nimport own\nown.file.write('all')",
    "library's module": "import json\njson.file = open('out', 'w')\njson.file.write('all')",
    "logging": "import logging.handlers as h, logging\n"
    "logging.root.addHandler(h.MemoryHandler(9, target=logging.FileHandler('out')))\nlogging.warning('all')",
    "finaliser": "import pathlib, sys, weakref\nweakref.finalize(sys, pathlib.Path('out').write_text, 'all');",
    "gzip": "import gzip\nclass Log: file = gzip.open('out.gz', 'wt')\nLog.file.write('all')",
    "zip": "import zipfile\nclass Log: file = zipfile.ZipFile('out.zip', 'w')\nLog.file.writestr('a', 'all')",
    "sqlite": "import sqlite3\nclass Log: db = sqlite3.connect('out.db')\n"
    "Log.db.executescript(\"pragma journal_mode=wal; create table t as select 'all'\");",
}


def text_of(path):
    if path.suffix == ".db":
        with contextlib.closing(sqlite3.connect(path)) as database:
            return database.execute("select * from t").fetchone()[0]
    read = {".gz": lambda: gzip.decompress(path.read_bytes()), ".zip": lambda: zipfile.Path(path, "a").read_bytes()}
    return read.get(path.suffix, path.read_bytes)().decode().strip()


@pytest.mark.parametrize("start", ["", "import numpy\n"], ids=["plain", "preloaded"])
@pytest.mark.parametrize("name", WRITES)
def test_what_a_block_leaves_open_is_whole(name, start):
    executor = LocalCommandLineCodeExecutor()
    assert executor.execute_code_blocks([CodeBlock(start + WRITES[name], "python")]).exit_code == 0
    [made] = executor.work_dir.glob("out*")
    assert text_of(made) == "all"
