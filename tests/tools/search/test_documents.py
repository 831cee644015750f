"""--docs, on real files."""

import json
import shutil
from pathlib import Path

import pytest

from agent_magics import ModelError, UsageError, configure, replay
from agent_magics.core import limits
from agent_magics.tools.search import documents
from tests.support.chats import results
from tests.support.documents import write_pdf, write_word
from tests.support.server import call

TALK = "%%initiate_chat me bot --max-turns 1\nGo."


@pytest.fixture
def shelf():
    folder = Path("shelf")
    (folder / "more").mkdir(parents=True)
    write_pdf(folder / "Guide.PDF", "Welcome to the library.", "Late books cost two shillings for each day.")
    write_word(
        folder / "rules.docx", {"Noise": "Whisper, please.", "Pets": "Parrots wait outside."}, [["Lockers", "12"]]
    )
    notebook = {"cells": [{"cell_type": "markdown", "source": ["# Setup\n", "Install the kettle."]}]}
    texts = {
        "hours.md": "# Hours\n## Sunday\nWe open at noon.\n```\n# no heading\n```",
        "more/cafe.html": "<h2>Café</h2><p>Crème brûlée &amp; tea.</p><script>hidden()</script>",
        "more/lesson.ipynb": json.dumps(notebook),
        "zh.txt": "图书馆的停车场在地下二层。会员可以免费停车三小时。",
        "ja.txt": "自転車置き場は北口にあります。ｺﾋﾟｰ機は一階です。",
        "hi.txt": "किताबें पहली मंज़िल पर हैं।",
        ".hidden.txt": "unlisted",
    }
    for name, text in texts.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


@pytest.fixture
def read(monkeypatch):
    names, passages_of = [], documents.passages_of
    monkeypatch.setattr(documents, "passages_of", lambda name, *rest: names.append(name) or passages_of(name, *rest))
    return names


@pytest.mark.parametrize(
    ("query", "source", "text"),
    [
        ("What does a late book cost?", "Guide.PDF, page 2", "two shillings"),
        ("parrot", "rules.docx, Pets", "Parrots wait outside."),
        ("lockers", "rules.docx, Pets", "| Lockers | 12 |"),
        ("sunday", "hours.md, Hours › Sunday", "# no heading"),
        ("creme brulee", "more/cafe.html, Café", "Crème brûlée & tea."),
        ("kettles", "more/lesson.ipynb, Setup", "Install the kettle."),
        ("停车多久免费？", "zh.txt", "三小时"),
        ("コピー機はどこ", "ja.txt", "一階"),
        ("किताबें", "hi.txt", "मंज़िल"),
        ('noon" OR NEAR(* -', "hours.md, Hours › Sunday", "noon"),
    ],
)
def test_a_passage_names_its_file_and_its_page_or_heading(shelf, search, server, query, source, text):
    best = search(query).passages[0]
    assert best.source == source and text in best.text and f"[{source}]\n{best.text}" in server.seen()


@pytest.mark.parametrize("query", ["unlisted hidden", "?!"])
def test_finding_nothing(shelf, search, query):
    assert search(query).content.startswith("No passage")


def test_only_what_changed_is_indexed_again_also_in_a_new_kernel(shelf, search, read, new_kernel):
    configure(cache="cache")
    search("noon")
    new_kernel("%agent_config cache=cache")
    read.clear()
    (shelf / "hours.md").write_text("We open at dawn.")
    (shelf / "rules.docx").unlink()
    found = search("noon dawn parrot", "shelf --temperature 1").passages
    assert read == ["hours.md"] and [one.text for one in found] == ["We open at dawn."]


def test_a_damaged_index_loses_nothing(shelf, search, new_kernel, capsys):
    configure(cache="cache")
    search("noon")
    new_kernel("%agent_config cache=cache")
    next(Path("cache/indexes").glob("*.sqlite3")).write_text("damaged" * 1000)
    assert search("noon").passages and "one in memory stands in" in capsys.readouterr().err


def test_every_file_that_is_left_out_is_named_in_each_run(shelf, search, capsys):
    write_pdf(shelf / "scan.pdf", None)
    write_pdf(shelf / "half.pdf", "A page of real text, on otters.", None)
    write_pdf(shelf / "locked.pdf", "Hidden.", password="pass")
    write_pdf(shelf / "no-copying.pdf", "Badgers are allowed.", password="")
    files = {
        "cut.pdf": b"%PDF-1.4",
        "old.doc": b"\xd0\xcf\x11\xe0",
        "latin.txt": b"caf\xe9",
        "a.xlsx": b"",
        "none.md": b"",
    }
    for name, data in files.items():
        (shelf / name).write_bytes(data)
    for _ in range(2):
        assert len(search("otter badger").passages) == 2
        note = capsys.readouterr().err
        for line in ("scan.pdf is scanned", "half.pdf has little but a picture on page 2", "locked.pdf is encrypted"):
            assert line in note
        assert all(name in note for name in files)


def test_missing_empty_and_huge_folders_cost_no_model_call(shelf, search, server, monkeypatch):
    Path("empty").mkdir()
    monkeypatch.setattr(limits, "DOCUMENTS", 5)
    for docs, line in [("shelv", "isn't there"), ("empty", "no text to search"), ("shelf", "holds over 5 files")]:
        with pytest.raises(UsageError, match=line):
            search("noon", docs)
    assert server.count == 0


def test_patterns_namesakes_and_a_link_in_a_circle(shelf, search):
    shutil.copytree(shelf, "annex")
    (shelf / "loop").symlink_to(shelf.absolute())
    sources = {one.source.partition(",")[0] for one in search("noon", "shelf,annex/*.md,shelf/hours.md").passages}
    assert sources == {"shelf/hours.md", "annex/hours.md"}


def test_a_long_text_is_cut_into_passages_that_fit_a_small_model(search):
    Path("long.txt").write_text("Filler goes here. " * 2000 + "The needle is green. " + "填充的文字。" * 2000, "utf-8")
    found = search("needle filler", "long.txt").passages
    assert "needle is green" in found[0].text and len(found) == 5 and all(len(one.text) <= 1000 for one in found)


def test_a_replay_needs_no_documents_and_ends_if_they_changed(cell, shelf, search, server, read, capsys):
    live = search("noon")
    replay(cell.ns["last_chat"].save("chat.json"))
    read.clear()
    (shelf / "hours.md").write_bytes((shelf / "hours.md").read_bytes().replace(b"\n", b"\r\n"))
    assert search("") == live == search("", "absent") and not read and server.count == 2
    (shelf / "hours.md").write_text("Shut at noon.")
    cell("%agent bot --docs shelf")
    assert results(cell(TALK))[0].passages[0].text == "Shut at noon."
    assert "Replay ends here: the documents in shelf differ" in capsys.readouterr().err


def test_search_by_meaning_is_paid_for_once_and_within_the_budget(cell, shelf, search, server):
    def embed(body):
        vectors = [[float("Parrot" in text or "bird" in text), 0.1] for text in body["input"]]
        return {"status": 200, "body": {"data": [{"index": n, "embedding": one} for n, one in enumerate(vectors)]}}

    server.embed = embed
    assert not search("bird").passages
    configure(embedder="openai:vectors")
    assert search("bird").passages[0].text.startswith("Parrots") and len(server.embedded) == 2
    assert search("bird").passages and server.embedded[2:] == [["bird"]]
    configure(max_calls=1)
    server.say(call("search_docs", query="bird"))
    assert cell(TALK).stop_reason == "budget" and len(server.embedded) == 3


def test_a_model_that_gives_no_vectors(shelf, search):
    configure(embedder="openai:chatty")
    with pytest.raises(ModelError, match=r"The embedder chatty failed.*embedder=off"):
        search("bird")


@pytest.mark.parametrize("docs", [".", "./", "**/*.md"])
def test_the_current_folder_and_a_pattern_for_any_depth(shelf, search, monkeypatch, docs):
    monkeypatch.chdir(shelf)
    assert search("noon", docs).passages[0].source.startswith("hours.md")
