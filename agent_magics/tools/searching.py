"""One search of an index: by words and, if the setting `embedder` names a model, by meaning too."""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from agent_magics.core import extras
from agent_magics.core.events import Activity
from agent_magics.core.messages import Usage
from agent_magics.core.parts import Passage, ToolResult
from agent_magics.models.embeddings import BATCH, Embedder
from agent_magics.runtime.context import RunContext
from agent_magics.runtime.effects import Effect, perform
from agent_magics.tools.search.index import Index

MOST_PASSAGES = 5


class Searcher:
    """Searches an index. It loads the vectors once, so a changed index needs a new Searcher."""

    def __init__(self, context: RunContext, index: Index) -> None:
        self._index = index
        self._by_meaning: tuple[Embedder, Callable[[Sequence[float]], list[int]]] | None = None
        if (spec := context.run.settings.get("embedder")) != "off" and not index.is_empty():
            extras.require("docs", "The setting embedder", "numpy")
            embedder = Embedder.named(spec, context.run, context.run.settings.get("price"))
            self._add_vectors(context, embedder)
            self._by_meaning = embedder, index.ranker(embedder.name)

    def _add_vectors(self, context: RunContext, embedder: Embedder) -> None:
        """Embeds passages that lack a vector. Each batch is stored at once, so Stop or the budget wastes nothing."""
        missing = self._index.without_vectors(embedder.name)
        with context.run.busy(Activity("", "Working out what passages mean", context.log, unit="passage")) as activity:
            for start in range(0, len(missing), BATCH):
                activity.progress, batch = (start, len(missing)), missing[start : start + BATCH]
                vectors = _embed(context, embedder, [f"{one.source}\n{one.text}" for _, one in batch])
                self._index.put_vectors(embedder.name, [number for number, _ in batch], vectors)

    def find(self, context: RunContext, query: str, most: int = MOST_PASSAGES) -> list[Passage]:
        if not self._by_meaning:
            return self._index.search(query, most)
        embedder, nearest = self._by_meaning
        return self._index.search(query, most, nearest(_embed(context, embedder, [query])[0]))


@dataclass(kw_only=True, eq=False)
class _Embedding(Effect[tuple[list[list[float]], Usage]]):
    """An embedding request. Only its usage is recorded, since a recording holds the tool call around it."""

    embedder: Embedder
    texts: Sequence[str]

    def authorise(self) -> None:
        if not self.embedder.is_free:
            self.context.run.cell.spending.admit_call(self.context.run.settings, is_free=False)

    def run(self) -> tuple[list[list[float]], Usage]:
        with self.context.run.busy(Activity("The embedder", "is working")) as activity:
            return self.embedder.embed(self.texts, activity)

    def keep(self, outcome: tuple[list[list[float]], Usage]) -> None:
        if not self.embedder.is_free:
            self.context.run.cell.spending.count(outcome[1])
            self.context.add_side_call(self.name, outcome[1], self._started, time.time() - self._started)

    def resumed(self) -> None:
        return None


def _embed(context: RunContext, embedder: Embedder, texts: Sequence[str]) -> list[list[float]]:
    return perform(_Embedding(context=context, kind="side_call", name="search", embedder=embedder, texts=texts))[0]


def as_result(passages: Sequence[Passage], heading: str = "") -> ToolResult:
    text = "\n\n".join(filter(None, [heading, *(f"[{one.source}]\n{one.text}" for one in passages)]))
    return ToolResult("", "", text, passages=tuple(passages), note=heading if passages else "")
