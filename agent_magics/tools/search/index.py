"""Passages in SQLite, found by their words with BM25 and, where they have vectors, by their meaning too."""

from __future__ import annotations

import array
import sqlite3
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from agent_magics.core.parts import Passage
from agent_magics.tools.search.words import searchable

FORMAT = 2
"""The index format, part of the file's name. An index in another format is simply rebuilt from its documents."""
_TABLES = """
CREATE TABLE IF NOT EXISTS documents (name TEXT PRIMARY KEY, digest TEXT, problem TEXT);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY AUTOINCREMENT, document TEXT, source TEXT, text TEXT);
CREATE INDEX IF NOT EXISTS of_document ON passages (document);
CREATE TABLE IF NOT EXISTS vectors (passage INTEGER, model TEXT, vector BLOB, PRIMARY KEY (passage, model));
CREATE VIRTUAL TABLE IF NOT EXISTS words USING fts5(
    text, tokenize="porter unicode61 remove_diacritics 2 categories 'L* N* M*'"
);
CREATE TRIGGER IF NOT EXISTS forget AFTER DELETE ON passages BEGIN
    DELETE FROM words WHERE rowid = old.id;
    DELETE FROM vectors WHERE passage = old.id;
END;
"""
# A write-ahead log needs shared memory, which computers that share a folder over NFS don't have.
_SETTINGS = "PRAGMA journal_mode = DELETE; PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON;"
_BUSY_SECONDS, _MOST_TERMS, _CANDIDATES = 30, 200, 100
_RANK_OFFSET = 60  # the usual constant of reciprocal rank fusion


class Entry(NamedTuple):
    digest: str
    problem: str
    """Why some or all of it couldn't be read."""


def _any_word_of(query: str) -> str:
    """An FTS5 query that matches any of the words. Each is quoted, so none is taken for an operator."""
    text = searchable(query[:5000])
    words = "".join(char if unicodedata.category(char)[0] in "LNM" else " " for char in text).split()
    return " OR ".join(f'"{word}"' for word in words[:_MOST_TERMS])


class Index:
    def __init__(self, path: Path | None = None) -> None:
        """Opens the index file, which several kernels may share. With no path, the index is in memory."""
        if path:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._database = sqlite3.connect(path or ":memory:", timeout=_BUSY_SECONDS, check_same_thread=False)
        try:
            self._database.executescript(f"{_SETTINGS} BEGIN; {_TABLES} COMMIT;")
        except sqlite3.Error:
            self._database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._database.close()

    def entries(self) -> dict[str, Entry]:
        return {name: Entry(*entry) for name, *entry in self._database.execute("SELECT * FROM documents")}

    def is_empty(self) -> bool:
        return not self._database.execute("SELECT 1 FROM passages LIMIT 1").fetchone()

    def put(self, documents: Sequence[tuple[str, Entry, Iterable[tuple[Passage, str]]]]) -> None:
        """Replaces documents in one transaction, since a commit waits for the disk. A passage has its text to index."""
        with self._database as database:
            self._delete([name for name, _, _ in documents])
            for name, entry, passages in documents:
                database.execute("INSERT INTO documents VALUES (?, ?, ?)", (name, *entry))
                for passage, searched in passages:
                    row = database.execute(
                        "INSERT INTO passages VALUES (NULL, ?, ?, ?)", (name, passage.source, passage.text)
                    )
                    words = row.lastrowid, searchable(searched)
                    database.execute("INSERT INTO words (rowid, text) VALUES (?, ?)", words)

    def remove(self, names: Collection[str]) -> None:
        """Removes documents, leaving none of their text in the file."""
        if names:
            with self._database:
                self._delete(names)

    def _delete(self, names: Collection[str]) -> None:
        self._database.executemany("DELETE FROM documents WHERE name = ?", zip(names))
        if self._database.executemany("DELETE FROM passages WHERE document = ?", zip(names)).rowcount > 0:
            # FTS5 only marks words as deleted, until its lists are merged.
            self._database.execute("INSERT INTO words (words) VALUES ('optimize')")

    def without_vectors(self, model: str) -> list[tuple[int, Passage]]:
        missing = "id NOT IN (SELECT passage FROM vectors WHERE model = ?)"
        rows = self._database.execute(f"SELECT id, source, text FROM passages WHERE {missing}", (model,))
        return [(number, Passage(source, text)) for number, source, text in rows]

    def put_vectors(self, model: str, ids: Sequence[int], vectors: Sequence[Sequence[float]]) -> None:
        rows = [(number, model, array.array("f", one).tobytes()) for number, one in zip(ids, vectors, strict=True)]
        with self._database as database:
            database.executemany("REPLACE INTO vectors VALUES (?, ?, ?)", rows)

    def ranker(self, model: str) -> Callable[[Sequence[float]], list[int]]:
        """Loads a model's vectors, and gives a function that lists the passages nearest to a vector."""
        import numpy

        rows = self._database.execute("SELECT passage, vector FROM vectors WHERE model = ?", (model,)).fetchall()
        ids = [number for number, _ in rows]
        vectors = numpy.array([numpy.frombuffer(vector, "f") for _, vector in rows], ndmin=2)
        vectors /= numpy.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
        return lambda vector: [ids[row] for row in (-(vectors @ vector)).argsort()[:_CANDIDATES]] if ids else []

    def search(self, query: str, most: int, by_meaning: Sequence[int] = ()) -> list[Passage]:
        """The best passages for a query. The BM25 ranking is merged with `by_meaning`, a ranking from `ranker`."""
        best = "SELECT rowid FROM words WHERE words MATCH ? ORDER BY rank LIMIT ?"
        words = _any_word_of(query)
        by_words = [row[0] for row in self._database.execute(best, (words, _CANDIDATES))] if words else []
        scores: Counter[int] = Counter()
        for ranking in (by_words, by_meaning):
            scores.update({number: 1 / (_RANK_OFFSET + rank) for rank, number in enumerate(ranking, 1)})
        one = "SELECT source, text FROM passages WHERE id = ?"
        return [
            Passage(*row) for number, _ in scores.most_common(most) for row in self._database.execute(one, (number,))
        ]
