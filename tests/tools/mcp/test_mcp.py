"""Real MCP servers: two public ones, and one of our own over stdio and HTTP."""

import json
import shlex
import subprocess
from pathlib import Path

import psutil
import pytest

from agent_magics import ConversableAgent, ScriptedModel, UsageError, replay
from agent_magics.tools.mcp.servers import label, servers_in
from tests.support.chats import ask, everything_stored
from tests.support.mcp_configs import TALK, shop, shop_over_http, write_servers
from tests.support.programs import SHOP, free_port, has_ended
from tests.support.server import call


def test_the_public_servers(use, server, tmp_path, capsys):
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com"]
    subprocess.run([*git, "init", "-q"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Plant the tree"], check=True)
    times = {"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Tokyo"}
    converted, log, wrong = use(
        '--mcp mcp-server-time --mcp "python -m mcp_server_git --repository ."',
        call("convert_time", **times),
        call("git_log", repo_path=str(tmp_path)),
        call("get_current_time", timezone="Mars/Olympus"),
    )
    assert "21:00" in converted.content and "Plant the tree" in log.content and wrong.is_error
    assert {"get_current_time", "git_status"} < set(server.offered())
    shown = capsys.readouterr().out
    assert "MCP, outside the sandbox: mcp-server-time, mcp_server_git" in shown
    assert "from the MCP server mcp-server-time, outside the sandbox" in shown


def test_one_session_starts_on_first_use_and_is_kept(cell, use):
    cell(f'%agent bot --mcp "{SHOP}"')
    assert not Path("started.txt").exists()
    counts = [use(f'--mcp "{SHOP}"', call("count"))[0].content for _ in range(2)]
    assert counts == [f"call {number} in process {Path('started.txt').read_text()}" for number in (1, 2)]


def test_results_of_every_kind(use, server):
    names = ["summed_up", "photo", "refuse", "stock", "nothing"]
    stock, summed, photo, refused, wrong, unknown = use(f'--mcp "{SHOP}"', call("stock", item="tea"), *map(call, names))
    assert json.loads(stock.content) == {"item": "tea", "left": 7} and not stock.has_effect
    assert summed.content == 'Two rows.\n{"rows": [1, 2]}' and summed.has_effect
    assert len(photo.attachments) == 1 and "audio/wav" in photo.content and "<picture>" in server.seen()
    assert refused.is_error and "The shop is shut." in refused.content
    assert wrong.is_error and "item" in wrong.content and "The tools are: count" in unknown.content


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_over_http(use, transport, path):
    port = free_port()
    options = f"--mcp http://127.0.0.1:{port}/{path}"
    with pytest.raises(UsageError, match=f"127.0.0.1:{port} can't be reached.*Check the address"):
        use(options)
    with shop_over_http(transport, port):
        first, second, photo, died = use(options, *map(call, ["count", "count", "photo", "die"]))
    assert (first.content[:6], second.content[:6], len(photo.attachments)) == ("call 1", "call 2", 1)
    assert died.is_error and "ended before it could answer" in died.content


def test_pages_and_clashing_names(cell, use, server, person):
    cell("def count(): return 'mine'")
    paged = shop(args=[*shop()["args"], "paged"])
    file = write_servers(north=shop(), south=shop(env={"SIDE": "south"}), paged=paged, off={"disabled": True})
    person += ["no"]
    mine, south, order = use(
        f"--tools count --mcp {file} --confirm order",
        call("count"),
        call("south__shop_environment"),
        call("north__order", item="tea"),
    )
    assert {"count", "north__count", "south__count", "page_0", "page_1", "page_2"} < set(server.offered())
    assert mine.content == "mine" and "SIDE=south" in south.content and order.note == "declined"


def test_a_server_gets_only_the_environment_that_it_is_given(cell, use, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-provider-0123456789")
    monkeypatch.setenv("SHOP_TOKEN", "shop-secret-0123456789")
    monkeypatch.setenv("OTHER", "private")
    file = write_servers(shop=shop(env={"TOKEN": "${SHOP_TOKEN}", "UNIT": "${NO_SUCH:-kg}"}))
    told = use(f"--mcp {file}", call("shop_environment"))[0].content
    assert "TOKEN=[key hidden]" in told and "UNIT=kg" in told and "OPENAI" not in told and "OTHER" not in told
    assert b"shop-secret" not in everything_stored(cell.ns["last_chat"].save("chat.json").parent)
    with pytest.raises(UsageError, match="a provider's key is never passed on"):
        use(f"--mcp {write_servers(shop=shop(env={'KEY': '${OPENAI_API_KEY}'}))}")


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        ({"command": "no-such-server"}, "there is no program 'no-such-server'. Install it"),
        ({"command": "python", "args": ["-m", "no_such"]}, "ended as soon as it had started .*No module named no_such"),
        ({"command": "python", "args": ["-c", "import time; time.sleep(600)"], "timeout": 1}, "didn't start within 1"),
        ({"command": "python", "cwd": "nowhere"}, "its folder .*nowhere isn't there"),
        ({"command": "python", "args": "-m x"}, 'with a list of "args"'),
        ({"command": "python", "env": {"A": "${NO_SUCH}"}}, "needs NO_SUCH"),
    ],
)
def test_a_server_that_cant_start_costs_no_model_call(use, server, entry, line):
    with pytest.raises(UsageError, match=line):
        use(f"--mcp {write_servers(bad=entry)}")
    assert server.count == 0


def test_a_server_that_dies_is_named_and_starts_again(use, capsys):
    _, died, again = use(f"--mcp {write_servers(shop=shop())}", *map(call, ["count", "die", "count"]))
    assert "shop ended before it could answer (its last words: The roof fell in.)" in died.content
    notes = capsys.readouterr().err
    assert again.content.startswith("call 1") and "The roof fell in" in notes and "started afresh" in notes


@pytest.mark.parametrize(("file", "started"), [("mine.py", "mine.py"), ("mine/__main__.py", "-m mine")])
def test_a_server_whose_script_is_edited_starts_again(use, file, started):
    Path("mine").mkdir()
    script = Path(shop()["args"][0]).read_text()
    for words in ("Ordered", "Asked for"):
        Path(file).write_text(script.replace("Ordered", words))
        assert use(f'--mcp "python {started}"', call("order", item="tea"))[0].content == f"{words} tea."


def test_a_replay_starts_no_server_whatever_its_command(cell, use, server, new_kernel, capsys):
    live = use(f'--mcp "{SHOP}"', call("order", item="tea"), call("stock", item="tea"), call("photo"))
    cell.ns["last_chat"].save("chat.json")
    new_kernel()
    replay("chat.json")
    assert use("--mcp missing.json") == live and server.count == 4 and Path("orders.txt").read_text() == "tea\n"
    assert "order" in str(cell.ns["last_chat"].request(1)["tools"])
    cell("%agent_replay off")
    assert 'unchanged: order({"item": "tea"}), photo({}).' in capsys.readouterr().out


@pytest.mark.kernel
def test_stop_works_while_a_server_hangs_and_the_server_ends_with_the_kernel(kernel, server):
    kernel.run(f'%agent me --no-model\n%agent bot --mcp "{SHOP}"')
    server.say(call("hang"))
    running = kernel.begin(TALK)
    kernel.until(Path("hanging.txt").exists)
    kernel.click("Stop")
    assert "Stopped (interrupted)" in kernel.finish(running).text
    kernel.manager.shutdown_kernel()
    assert has_ended(int(Path("hanging.txt").read_text()))


@pytest.mark.kernel
@pytest.mark.parametrize("launcher", [[], ["sh", "-c", '"$@"; true', "sh"]], ids=["alone", "under-a-launcher"])
def test_a_busy_server_and_its_helper_end_when_the_kernel_is_killed(kernel, server, launcher):
    file = write_servers(shop={"command": [*launcher, *shlex.split(SHOP)]})
    kernel.run(f"%agent me --no-model\n%agent bot --mcp {file}", "import os")
    kernel_process = psutil.Process(kernel.value("os.getpid()"))
    server.say(call("work_hard"))
    kernel.begin(TALK)
    kernel.until(Path("working.txt").exists)
    started = kernel_process.children(recursive=True)
    assert set(map(int, Path("working.txt").read_text().split())) < {process.pid for process in started}
    kernel_process.kill()
    assert all(has_ended(process.pid) for process in started)


def test_in_python():
    model = ScriptedModel([{"tool": "count"}, "Done."])
    assert ask(ConversableAgent("bot", llm_config=model, mcp=shop())) == "Done." and "call 1" in str(model.prompts[1])


@pytest.mark.parametrize(
    ("given", "name"),
    [
        ("npx -y @scope/server-files@1.2 /data", "server-files"),
        (r"TOKEN=abc C:\tools\python.exe shop.py --key abc", "shop"),
        ("https://user:abc@example.com/mcp?key=abc", "example.com"),
    ],
)
def test_a_servers_shown_name_holds_no_secret(given, name):
    assert label(given, Path()) == name == servers_in(given, Path())[0].name
