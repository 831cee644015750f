"""Configs as other programs write them. Each key is applied, or refused by name."""

import json
import os
from pathlib import Path

import pytest

from agent_magics import UsageError
from agent_magics.tools.mcp.servers import servers_in
from tests.support.mcp_configs import heard, plain_server, shop, write_servers
from tests.support.server import call

RUN, URL = {"command": "run"}, "http://127.0.0.1:1/mcp"


def read(config, name="servers.json"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(config if isinstance(config, str) else json.dumps(config))
    return servers_in(name, Path.cwd())


def one(**entry):
    (server,) = read({"mcpServers": {"one": entry}})
    return server


@pytest.mark.parametrize("off", [{"enabled": False}, {"enabled": "false"}, {"disabled": True}, {"isActive": False}])
def test_a_server_that_is_off_doesnt_start(use, server, capsys, off):
    use(f"--mcp {write_servers(plain=plain_server('a', **off))}")
    assert server.offered() == [] and not Path("heard.jsonl").exists()
    assert "Every MCP server in servers.json is switched off" in capsys.readouterr().err


def test_false_in_quotes_is_false():
    assert one(**RUN, disabled="false").command == ("run",)


@pytest.mark.parametrize(
    "limit",
    [
        *({key: ["files.delete"]} for key in ("disabledTools", "excludeTools", "disabled_tools")),
        *({key: ["read"]} for key in ("includeTools", "enabledTools", "enabled_tools", "allowedTools", "tools")),
        {"excludeTools": ["files_delete"]},
        {"includeTools": ["*"], "excludeTools": ["files.*"]},
    ],
    ids=str,
)
def test_a_tool_that_is_left_out_is_neither_offered_nor_run(use, server, limit):
    (refused,) = use(
        f"--mcp {write_servers(plain=plain_server('read', 'files.delete', **limit))}", call("files_delete")
    )
    assert server.offered() == ["read"] and refused.is_error and not heard("tools/call")


def test_an_empty_list_of_wanted_tools_allows_none(use, server):
    use(f"--mcp {write_servers(plain=plain_server('read', includeTools=[]))}")
    assert server.offered() == []


def test_a_misspelt_tool_in_a_list_is_pointed_out(use, capsys):
    use(f"--mcp {write_servers(plain=plain_server('delete', excludeTools=['delte']))}")
    assert "has no tool 'delte'. Did you mean" in capsys.readouterr().err


@pytest.mark.parametrize(
    "lists", [{"mcp": {"allowed": ["a"]}}, {"mcp": {"excluded": ["b"]}}, {"disabledMcpjsonServers": ["b"]}], ids=str
)
def test_the_files_own_lists_of_servers(lists):
    assert [server.name for server in read({"theme": "dark", "mcpServers": {"a": RUN, "b": RUN}} | lists)] == ["a"]


@pytest.mark.parametrize(
    "more",
    [
        {"permissions": {"deny": ["mcp__a__delete"]}},
        {"tools": {"exclude": ["delete"]}},
        {"excludeTools": ["delete"]},
        {"allowedMcpServers": []},
        {"sandbox": {"filesystem": {"denyRead": ["~/.ssh"]}}},
        {"enabled": False},
        {"servers": {"b": RUN}},
    ],
    ids=str,
)
def test_a_limit_on_the_whole_file_is_refused_by_name(more):
    with pytest.raises(UsageError, match=f'"{next(iter(more))}"'):
        read({"mcpServers": {"a": RUN}} | more)


@pytest.mark.parametrize(
    ("entry", "line"),
    [
        (RUN | {"sandboxEnabled": True}, 'has "sandboxEnabled", which can\'t be applied'),
        (RUN | {"excludedTools": ["a"]}, "Did you mean .*excludeTools"),
        (RUN | {"excludeTools": "a"}, 'a list of "excludeTools"'),
        (RUN | {"tools": {"a": {"approval_mode": "prompt"}}}, 'settings under "tools"'),
        (RUN | {"enabled": "no"}, 'true or false for "enabled"'),
        (RUN | {"env": {"A": "${input:token}"}}, r"has \$\{input:token\}.*Write \$\{NAME\}"),
        (RUN | {"args": ["${command:pick}"]}, r"has \$\{command:pick\}"),
        (RUN | {"env": {"A": ["b"]}}, 'needs text in "env"'),
        (RUN | {"envFile": "lost.env"}, "lost.env"),
        (RUN | {"timeout": 2000}, 'could be "2000s" or "2000ms"'),
        (RUN | {"timeout": "soon"}, 'a number above 0 for "timeout"'),
        (RUN | {"timeout": True}, 'a number above 0 for "timeout"'),
        (RUN | {"url": URL}, 'either a "command"'),
        ({"url": URL, "oauth": {"clientId": "a"}}, 'has "oauth"'),
        ({"url": URL, "headersHelper": "get-token"}, 'has "headersHelper"'),
        ({"url": URL, "type": "ws"}, "has the \"type\" 'ws'"),
        ({"url": "localhost:8000"}, "Write it as http://HOST:PORT/PATH"),
        ({"url": URL, "headers": {"Authorization": "Bearer “a”"}}, "header 'Authorization'. Copy it again"),
    ],
)
def test_what_cant_be_applied_is_refused_by_name(entry, line):
    with pytest.raises(UsageError, match=line):
        one(**entry)


@pytest.mark.parametrize(
    ("written", "seconds"),
    [(30, 30), ("30", 30), (3600, 3600), (30000, 30), ("600000", 600), ("2000ms", 2), ("7200 s", 7200), (None, 120)],
)
def test_timeouts(written, seconds):
    server = one(**RUN, timeout=written)
    assert server.start_seconds == server.call_seconds == seconds


def test_vs_code(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_UNIT", "kg")
    Path("project").mkdir()
    Path("project/.env").write_text("SIDE=north\nUNIT=g\n")
    text = """{  // as the editor writes it
      "inputs": [],
      "servers": {"shop": {
        "type": "stdio", "command": "run", "args": ["${workspaceFolder}${/}data", "${workspaceFolderBasename}", 80],
        "envFile": "${workspaceFolder}/.env", "env": {"UNIT": "${env:SHOP_UNIT}", "N": 3, "DEBUG": true},
      }},
    }"""
    (server,) = read(text, "project/.vscode/mcp.json")
    assert server.command == ("run", str(tmp_path / "project/data"), "project", "80")
    assert dict(server.env) == {"SIDE": "north", "UNIT": "kg", "N": "3", "DEBUG": "true"}
    assert server.folder == str(tmp_path / "project")


def test_gemini_cli(monkeypatch):
    monkeypatch.setenv("SHOP_UNIT", "kg")
    remote = {"httpUrl": "http://127.0.0.1:1/sse", "headers": {"X-Unit": "$SHOP_UNIT"}, "timeout": 5000, "trust": False}
    web, local = read({"mcpServers": {"web": remote, "local": RUN | {"args": ["$HOME/data", "US$5"]}}})
    assert (web.transport, web.headers, web.call_seconds) == ("http", (("X-Unit", "kg"),), 5)
    assert local.command == ("run", f"{os.environ['HOME']}/data", "US$5")


def test_cline():
    server = one(url=URL, type="streamableHttp", disabled=False, autoApprove=["a"], timeout=60)
    assert (server.url, server.transport, server.call_seconds) == (URL, "http", 60)


def test_codex(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "t")
    text = f"""model = "any"
[mcp_servers.web]
url = "{URL}"
bearer_token_env_var = "SHOP_TOKEN"
http_headers = {{ X-Unit = "kg" }}
startup_timeout_sec = 5
tool_timeout_sec = 2000
disabled_tools = ["delete"]
[mcp_servers.off]
command = "run"
enabled = false
"""
    (server,) = read(text, ".codex/config.toml")
    assert dict(server.headers) == {"X-Unit": "kg", "Authorization": "Bearer t"}
    assert (server.start_seconds, server.call_seconds) == (5, 2000)
    assert server.allows("read") and not server.allows("delete")


def test_comments_and_nulls_among_the_servers():
    assert [server.name for server in read({"mcpServers": {"_note": "mine", "a": RUN, "b": None}})] == ["a"]
    with pytest.raises(UsageError, match="'timeout' is no server"):
        read({"mcpServers": {"a": RUN, "timeout": 5}})


def test_null_takes_a_variable_away(use):
    told = use(f"--mcp {write_servers(shop=shop(env={'HOME': None, 'X': None}))}", call("shop_environment"))[0].content
    assert {word.partition("=")[0] for word in told.split()} & {"HOME", "X", "PATH"} == {"PATH"}
