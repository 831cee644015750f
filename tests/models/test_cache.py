import shutil
import sqlite3
import stat
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from agent_magics import configure
from agent_magics.api.session import the_session
from agent_magics.core.messages import Reply, Usage
from agent_magics.storage import cache
from tests.support.chats import ask, said
from tests.support.kernel import Kernel


@pytest.fixture
def database(tmp_path):
    configure(cache=tmp_path / "cache")
    return tmp_path / "cache" / "replies.sqlite3"


def test_the_same_request_gets_the_same_reply_labelled(bot, server, database):
    first, second = (bot("a").initiate_chat(bot("b"), message="Go.", max_turns=2) for _ in range(2))
    assert said(first) == said(second) and server.count == 3 and second.messages[1].cached
    assert second.prompt(3) == server.requests[2]["messages"]
    assert stat.S_IMODE(database.stat().st_mode) == 0o600 and stat.S_IMODE(database.parent.stat().st_mode) == 0o700


@pytest.mark.parametrize("change", [{"cache_seed": None}, {"cache_seed": 2}, {"temperature": 1}, {"model": "other"}])
def test_another_request_is_asked_anew(bot, database, change):
    assert ask(bot("a")) == ask(bot("a")) != ask(bot("a", change))


def test_a_loop_gets_different_replies_and_the_same_ones_again(cell, database):
    loop = "replies = [a.generate_reply([{'content': 'Hi'}]) for _ in range(2)]"
    cell("%agent a")
    for _ in range(2):
        cell(loop)
        assert cell.ns["replies"] == ["reply 1", "reply 2"]


def test_fresh_skips_it(cell, database):
    cell("%agent a\n%agent b")
    summaries = [cell(f"%%initiate_chat a b --max-turns 1 {flag}\nGo.").summary for flag in ("", "", "--fresh")]
    assert summaries == ["reply 1", "reply 1", "reply 2"]


@pytest.mark.parametrize("trouble", ["corrupt", "not a folder", "PRAGMA query_only = 1", "PRAGMA max_page_count = 1"])
def test_trouble_costs_one_warning_not_the_chat(bot, server, database, trouble, capsys):
    if trouble == "corrupt":
        database.parent.mkdir()
        database.write_bytes(b"not a database" * 100)
    elif trouble == "not a folder":
        database.parent.touch()
    else:  # read-only, and full
        with cache.open_cache(the_session().settings, print).cache._database() as connection:
            connection.execute(trouble)
    server.say("long " * 5000)
    assert len(bot("a").initiate_chat(bot("b"), message="Go.", max_turns=2).messages) == 4
    assert capsys.readouterr().err.count("reply cache can't be used") == 1


def test_it_is_bounded_and_drops_the_oldest(tmp_path):
    store = cache.ReplyCache(tmp_path / "small", most_bytes=100_000)
    for number in range(401):
        store.put(str(number), cache.Cached(Reply("x" * 1000, Usage("m", 1, 1, 0)), 0, 0))
    assert store.get("400") and not store.get("0")
    with closing(sqlite3.connect(store.path)) as connection:
        assert connection.execute("SELECT sum(length(reply)) FROM replies").fetchone()[0] < 100_000


def test_a_format_1_cache_still_answers(plain, database):
    database.parent.mkdir()
    shutil.copy(Path(__file__).parents[1] / "data" / "cache-format-1.sqlite3", database)
    agent = plain("a", system_message="Be brief.", llm_config={"model": "m", "base_url": "http://127.0.0.1:9/v1"})
    assert ask(agent) == "Stored with format 1."


@pytest.mark.kernel
def test_eight_kernels_share_it(server, tmp_path):
    setup = "%load_ext agent_magics\n%agent_config cache=shared\n%agent a\n%agent b"
    with ExitStack() as stack:
        kernels = [stack.enter_context(Kernel()) for _ in range(8)]
        for kernel in kernels:
            kernel.start(setup)
        chats = [kernel.start(f"%%initiate_chat a b --max-turns 15\nNumber {n}") for n, kernel in enumerate(kernels)]
        for kernel, chat in zip(kernels, chats, strict=True):
            assert "29 model calls" in kernel.finish(chat).text and "Note" not in chat.text
        assert "0 model calls, 29 cached" in kernels[0].run("%%initiate_chat a b --max-turns 15\nNumber 7").text


def test_a_released_cache_leaves_the_write_ahead_log_that_nfs_cannot_share(database):
    database.parent.mkdir()
    with closing(sqlite3.connect(database)) as old:
        old.execute("PRAGMA journal_mode = WAL")
    cache.ReplyCache(database).put("key", cache.Cached(Reply("Hi.", Usage("m", 1, 1, 0.0)), 0, 0))
    with closing(sqlite3.connect(database)) as now:
        assert now.execute("PRAGMA journal_mode").fetchone() == ("delete",)
