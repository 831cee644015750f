"""Scores search on the Cranfield collection, and times indexing: python -m benchmarks.search"""

import argparse
import contextlib
import math
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from xml.etree import ElementTree

import bm25s
import Stemmer

from agent_magics import configure
from agent_magics.api.calls import opened
from agent_magics.tools.document_search import DocumentSearch
from tests.support.documents import write_pdf

REPOSITORY = "https://github.com/oussbenk/cranfield-trec-dataset"
COMMIT = "1208e6edfb6cb2527b2c44398d3d8fefd3249144"


def fetch(repository: str) -> tuple[dict[str, str], list[str], dict[int, set[str]]]:
    """The abstracts by number, the questions, and for each question's place the abstracts that were judged to fit."""
    with tempfile.TemporaryDirectory() as clone:
        subprocess.run(["git", "clone", "--quiet", "--bare", repository, clone], check=True)
        documents, questions, judgements = (
            subprocess.check_output(["git", "-C", clone, "show", f"{COMMIT}:{name}"], text=True)
            for name in ("cran.all.1400.xml", "cran.qry.xml", "cranqrel.trec.txt")
        )
    texts = {one.findtext("docno"): one.findtext("text") for one in ElementTree.fromstring(f"<all>{documents}</all>")}
    fitting = defaultdict(set)
    for question, _, document, grade in map(str.split, judgements.splitlines()):
        if int(grade) > 0:
            fitting[int(question) - 1].add(document)
    asked = [title.text for title in ElementTree.fromstring(questions).iter("title")]
    return {number: " ".join(text.split()) for number, text in texts.items() if text.strip()}, asked, fitting


def ndcg_at_10(rankings: Iterable[list[str]], fitting: dict[int, set[str]]) -> float:
    def gain(hits: Iterable[bool]) -> float:
        return sum(hit / math.log2(rank + 2) for rank, hit in zip(range(10), hits, strict=False))

    return statistics.mean(
        gain(one in fitting[place] for one in ranking) / gain([True] * len(fitting[place]))
        for place, ranking in enumerate(rankings)
    )


def by_bm25s(texts: dict[str, str], questions: list[str]) -> Iterator[list[str]]:
    options = {"stopwords": "en", "stemmer": Stemmer.Stemmer("english"), "show_progress": False}
    retriever = bm25s.BM25(corpus=list(texts))
    retriever.index(bm25s.tokenize(list(texts.values()), **options), show_progress=False)
    found = retriever.retrieve(bm25s.tokenize(questions, **options), k=10, show_progress=False).documents
    return (list(row) for row in found)


def by_ours(folder: str, questions: list[str], embedder: str) -> Iterator[list[str]]:
    """An abstract ranks where its best passage does."""
    configure(embedder=embedder)
    with opened() as context:
        searcher = DocumentSearch([folder]).searcher(context)
        for question in questions:
            yield list(dict.fromkeys(Path(one.source).stem for one in searcher.find(context, question, 40)))


def seconds_to_index(path: str) -> float:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as cache, opened() as context:
        configure(embedder="off", cache=cache)
        began = time.perf_counter()
        DocumentSearch([path]).searcher(context)
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--repository", default=REPOSITORY, help="a clone of the collection, to need no network")
    texts, questions, fitting = fetch(parser.parse_args().repository)
    configure(cache="off", journal="off")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        os.mkdir("abstracts")
        for number, text in texts.items():
            Path("abstracts", f"{number}.txt").write_text(text, encoding="utf-8")
        print(f"| Search | nDCG@10 |\n|---|---|\n| bm25s | {ndcg_at_10(by_bm25s(texts, questions), fitting):.3f} |")
        for embedder in ("off", "local"):
            score = ndcg_at_10(by_ours("abstracts", questions, embedder), fitting)
            print(f"| `embedder={embedder}` | {score:.3f} |", flush=True)
        pages = list(texts.values())
        write_pdf("short.pdf", *pages[:1300:10])
        write_pdf("long.pdf", *pages[:1300])
        rounds = [[seconds_to_index(name) for name in ("short.pdf", "long.pdf")] for _ in range(5)]
        short, long = map(statistics.median, zip(*rounds, strict=True))
        print(f"\nIndexing 1,300 pages: {long:.2f} s. 130 pages: {short:.2f} s. Ratio: {long / short:.2f}")


main()
