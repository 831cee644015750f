"""What --docs keeps out of its index, its labels and the model's sight."""

import contextlib
import sqlite3
from pathlib import Path

import pytest

from agent_magics import UsageError, configure


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def index_bytes():
    return b"".join(file.read_bytes() for file in Path("cache/indexes").iterdir())


@pytest.fixture(autouse=True)
def shelf():
    configure(cache="cache")
    write({"shelf/hours.md": "We open at noon."})


@pytest.mark.parametrize("docs", ["shelf", "shelf/*", "shelf/hours.md,shelf/OAI_CONFIG_LIST,shelf/.env"])
def test_a_key_file_is_never_indexed(search, docs):
    write(dict.fromkeys(["shelf/OAI_CONFIG_LIST", "shelf/.env", "shelf/api_key.txt"], "noon zebrafish"))
    Path("shelf/link.txt").symlink_to(".env")
    search("noon", docs)
    assert b"zebrafish" not in index_bytes()


def test_a_key_file_that_is_named_alone_is_refused_with_the_cause(search):
    write({".env": "A=b"})
    with pytest.raises(UsageError, match=r"\.env is named like a file of keys"):
        search("noon", ".env")


@pytest.mark.parametrize("docs", ["lib/*/*.md", "lib/a,lib/b", "{0}/lib/a/report.md,{0}/lib/b/report.md", "{0}/lib/**"])
def test_namesakes_are_both_labelled_by_their_folder(search, docs):
    write(dict.fromkeys(["lib/a/report.md", "lib/b/report.md"], "noon"))
    sources = sorted(one.source.removeprefix("lib/") for one in search("noon", docs.format(Path.cwd())).passages)
    assert sources == ["a/report.md", "b/report.md"]


def test_namesakes_in_folders_of_one_name(search):
    write(dict.fromkeys(["2023/may/report.md", "2024/may/report.md"], "noon"))
    assert {one.source for one in search("noon", "*/may/*.md").passages} == {"2023/may/report.md", "2024/may/report.md"}


@pytest.mark.parametrize("change", [Path.unlink, lambda file: file.write_text("Other words.")], ids=["gone", "edited"])
def test_a_documents_old_text_leaves_the_index_file(search, change):
    write({"shelf/diary.md": " ".join(f"{number}zebrafish" for number in range(5000))})
    search("noon")
    assert b"zebrafish" in index_bytes()
    change(Path("shelf/diary.md"))
    search("noon")
    assert b"zebrafish" not in index_bytes()


def test_the_text_leaves_also_when_the_file_that_docs_names_is_gone(search):
    write({"diary.md": "zebrafish"})
    search("noon", "diary.md")
    Path("diary.md").unlink()
    with pytest.raises(UsageError, match="isn't there"):
        search("noon", "diary.md")
    assert b"zebrafish" not in index_bytes()


def test_an_index_of_the_older_format_is_deleted(search):
    search("noon")
    [index] = Path("cache/indexes").iterdir()
    write({str(index).replace("-2.sqlite3", f"-1.sqlite3{end}"): "zebrafish" for end in ("", "-wal")})
    search("noon")
    assert list(Path("cache/indexes").iterdir()) == [index]


def test_the_index_has_no_write_ahead_log(search):
    search("noon")
    with contextlib.closing(sqlite3.connect(next(Path("cache/indexes").glob("*.sqlite3")))) as database:
        assert database.execute("PRAGMA journal_mode").fetchone() == ("delete",)
