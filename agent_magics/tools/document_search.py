"""The tool `search_docs`, and the index that it keeps up to date."""

from __future__ import annotations

import contextlib
import functools
import sqlite3
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from agent_magics.core.errors import MissingFileError, UsageError, one_line
from agent_magics.core.events import Activity
from agent_magics.core.ids import digest
from agent_magics.core.parts import Passage, ToolResult
from agent_magics.models.background import in_thread
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.run import Run
from agent_magics.storage import cache
from agent_magics.tools.search import documents
from agent_magics.tools.search.index import FORMAT, Entry, Index
from agent_magics.tools.searching import Searcher, as_result
from agent_magics.tools.toolsets import LazyToolset, Tool, text_tool

_DESCRIPTION = (
    "Searches the user's documents, and returns the passages that fit best, each under its source. "
    "Use it for any question that they may answer, and name the source in your answer."
)
_NONE_FOUND = "No passage has any of these words. Try other words, or say that the documents don't tell."
_MOST_NAMED = 20
_SECONDS_BETWEEN_SAVES = 1.0


class DocumentSearch(LazyToolset):
    names = ("search_docs",)
    private_data = "documents"

    def __init__(self, paths: Sequence[str]) -> None:
        self._paths, self._home = tuple(paths), Path.cwd()
        self._key = self._home, self._paths
        shown = [Path(path).name if Path(path).is_absolute() else path for path in paths]  # hide private paths
        self.about = f"searches {one_line(', '.join(shown), 80)}"

    def tools(self, context: RunContext, taken: Collection[str]) -> Sequence[Tool]:
        self.searcher(context)  # report a missing file before any paid model call
        return [text_tool(self.names[0], _DESCRIPTION, "query", "The words to look for.", self._search)]

    def inputs(self, context: RunContext) -> Mapping[str, str]:
        def work_out(cancelled: threading.Event) -> dict[str, str]:
            return {given: documents.fingerprint(one, cancelled) for given, one in found.items() if one.documents}

        found, run = self._found(context.run), context.run
        return run.once(("fingerprints", self._key), lambda: run.wait(in_thread(work_out)))

    def searcher(self, context: RunContext) -> Searcher:
        """The run's searcher. The first call in a run indexes whatever has changed."""
        return context.run.once(("searcher", self._key), lambda: Searcher(context, self._updated_index(context)))

    def _search(self, context: RunContext, query: str) -> ToolResult:
        passages = self.searcher(context).find(context, query)
        return replace(
            as_result(passages, "" if passages else _NONE_FOUND), inputs=tuple(self.inputs(context).values())
        )

    def _found(self, run: Run) -> dict[str, documents.Found]:
        def look() -> dict[str, documents.Found]:
            return {given: found for given in self._paths if (found := documents.find(given, self._home))}

        return run.once(("documents", self._key), look)

    def _updated_index(self, context: RunContext) -> Index:
        run, found = context.run, self._found(context.run)
        files, path = documents.by_name(found.values()), self._index_path(run)
        if path:
            _delete_older_formats(path)
        if missing := [given for given in self._paths if given not in found]:
            if path and path.exists():  # still remove deleted documents from the index
                with contextlib.suppress(sqlite3.Error), Index(path) as index:
                    index.remove(index.entries().keys() - files.keys())
            raise MissingFileError(f"--docs names “{missing[0]}”, which isn't there. Check the name and the folder.")
        try:
            index = _update(context, run.session.keep_open((self._key, path), lambda: Index(path)), files)
        except (sqlite3.Error, OSError) as error:
            run.notice(f"The index {path} can't be used ({error}), so one in memory stands in. Delete that file.")
            index = _update(context, run.session.keep_open((self._key, None), Index), files)
        problems = [problem for one in found.values() for problem in one.problems]
        problems += [entry.problem for entry in index.entries().values() if entry.problem]
        if others := [name for one in found.values() for name in one.others]:
            problems.append(f"These are of a kind that can't be searched: {_listed(others, ', ')}.")
        if index.is_empty():
            raise UsageError(
                f"There is no text to search in {', '.join(self._paths)}. {_listed(problems, ' ')}".strip()
            )
        if problems:
            run.notice(f"The search leaves something out. {_listed(problems, ' ')}")
        return index

    def _index_path(self, run: Run) -> Path | None:
        folder = cache.folder(run.settings)
        return folder and folder / "indexes" / f"{digest(repr(self._key))}-{FORMAT}.sqlite3"


def _listed(items: Sequence[str], separator: str) -> str:
    more = [f"and {len(items) - _MOST_NAMED:,} more"] if items[_MOST_NAMED:] else []
    return separator.join([*items[:_MOST_NAMED], *more])


def _delete_older_formats(path: Path) -> None:
    """Deletes index files of older formats, which would otherwise keep deleted documents' text for ever."""
    for older in range(1, FORMAT):
        for file in path.parent.glob(f"{path.name.partition('-')[0]}-{older}.sqlite3*"):
            with contextlib.suppress(OSError):
                file.unlink()


def _update(context: RunContext, index: Index, files: Mapping[str, Path]) -> Index:
    """Brings the index up to date. Files are read on another thread, so that Stop works during a long one."""
    run, known = context.run, index.entries()
    digests = dict(zip(files, run.wait(in_thread(functools.partial(documents.digests, files.values()))), strict=True))
    current = {name for name, entry in known.items() if entry.digest and entry.digest == digests.get(name)}
    index.remove(known.keys() - current)
    changed = [name for name in files if name not in current]
    activity = Activity("", "Indexing documents", context.log, progress=(0, len(changed)), unit="file")
    unsaved, saved_at = [], time.monotonic()
    with run.busy(activity) if changed else contextlib.nullcontext():
        for done, name in enumerate(changed, 1):
            passages, problem = run.wait(in_thread(functools.partial(documents.passages_of, name, files[name])))
            unsaved.append((name, Entry(digests[name], problem), _heeding_stop(run, passages)))
            if done == len(changed) or time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES:
                index.put(unsaved)
                unsaved, saved_at = [], time.monotonic()
            activity.progress = done, len(changed)
            run.poll_screen()
    return index


def _heeding_stop(run: Run, passages: Iterable[tuple[Passage, str]]) -> Iterator[tuple[Passage, str]]:
    for passage in passages:
        run.poll_screen()
        yield passage
