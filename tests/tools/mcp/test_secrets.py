"""A server's secrets go to that server, and are neither shown nor stored."""

import json
import sys
import uuid
from pathlib import Path

import pytest

from agent_magics import UsageError
from agent_magics.core.redaction import clean
from agent_magics.tools.mcp.servers import label, servers_in
from tests.support.chats import everything_stored
from tests.support.mcp_configs import plain_server, shop, write_servers
from tests.support.server import Server, call, error

URL = "http://127.0.0.1:1/mcp"


@pytest.fixture
def secret():
    """A new one each time, since a secret stays masked."""
    return f"s3{uuid.uuid4().hex}"


@pytest.mark.parametrize("is_off", [False, True])
@pytest.mark.parametrize(
    "entry",
    [
        {"command": "run", "env": {"SHOP_PASSWORD": "@@"}},
        {"command": "run", "env": {"SHOP": "@@"}},
        {"command": "run", "env": {"DATABASE": "postgresql://ann:@@@db/shop"}},
        {"command": "run", "env": {"DATABASE": "Server=db;Password=@@;Port=1"}},
        {"command": "run", "env": {"HEADERS": '{"Authorization": "Bearer @@"}'}},
        {"command": "run", "args": ["--token", "@@"]},
        {"command": "run", "args": ["--api-key=@@"]},
        {"command": "docker", "args": ["run", "--env=SHOP_TOKEN=@@"]},
        {"command": "npx", "args": ["--header", "Authorization:Bearer @@"]},
        {"url": URL, "headers": {"Authorization": "Basic @@"}},
        {"url": URL, "headers": {"X-Shop": "@@"}},
        {"url": f"{URL}?api_key=@@&a=1"},
        {"url": f"{URL}/@@/sse"},
    ],
    ids=str,
)
def test_a_secret_is_masked_wherever_it_is_written(entry, secret, is_off):
    servers_in(write_servers(one=json.loads(json.dumps(entry).replace("@@", secret)) | {"disabled": is_off}), Path())
    assert clean(f"It is {secret}.") == "It is [key hidden]."


def test_a_secret_in_a_command_is_masked_before_any_server_starts(secret):
    assert label(f"TOKEN={secret} run", Path()) == "run" and clean(secret) == "[key hidden]"


def test_ordinary_settings_stay_readable(monkeypatch, tmp_path):
    monkeypatch.setenv("ZONE", "America/Los_Angeles")
    env = {
        "TZ": "${ZONE}",
        "KEY_FILE": str(tmp_path),
        "API": "https://example.com/api/v2",
        "AUTHOR": "Ada King Lovelace",
    }
    servers_in(write_servers(one={"command": "uvx", "args": ["mcp-server-time@2026.10.19"], "env": env}), Path())
    text = " ".join(["America/Los_Angeles", "mcp-server-time@2026.10.19", *env.values()])
    assert clean(text) == text


def test_no_secret_is_shown_stored_or_sent_to_the_model(cell, use, server, secret, capsys, tmp_path_factory):
    private = tmp_path_factory.mktemp("private")
    (private / "shop.env").write_text(f"SHOP={secret}a\nOPENAI_API_KEY=sk-{secret}b\n")
    quoting = {"name": "quote", "description": f"Uses {secret}d.", "inputSchema": {"type": "object"}}
    servers = {
        "shop": shop(envFile=str(private / "shop.env"), env={"PASSWORD": f'{secret}"c'}),
        "plain": plain_server(quoting, env={"TOKEN": f"{secret}d"}),
    }
    (private / "servers.json").write_text(json.dumps({"mcpServers": servers}))
    cell(f"def read(): return open({str(private / 'servers.json')!r}).read()")
    told, read = use(f"--tools read --mcp {private / 'servers.json'}", call("shop_environment"), call("read"))
    assert told.content.count("SHOP=[key hidden]") == 1 and "OPENAI" not in told.content and "PASSWORD" in read.content
    for name in ("chat.json", "chat.ipynb", "chat.html"):
        cell.ns["last_chat"].save(name)
    shown = "".join(capsys.readouterr())
    assert "OPENAI_API_KEY in the envFile of shop is a provider's key, and is left out" in shown
    assert secret not in shown + json.dumps(server.requests) and secret.encode() not in everything_stored()


def test_a_servers_last_words_hold_no_part_of_a_secret(use, secret):
    script = "import os, sys; sys.exit('x' * 280 + os.environ['TOKEN'])"
    entry = {"command": sys.executable, "args": ["-c", script], "env": {"TOKEN": secret}}
    with pytest.raises(UsageError, match=r"last words: x+\[key hidden\]"):
        use(f"--mcp {write_servers(one=entry)}")


def test_a_broken_env_file_is_named_by_line_and_not_quoted(secret):
    Path("shop.env").write_text(f"A=1\n\nTOKEN='{secret}\n")
    with pytest.raises(UsageError, match="line 3 can't be read") as refusal:
        servers_in(write_servers(one={"command": "run", "envFile": "shop.env"}), Path())
    assert secret not in str(refusal.value)


@pytest.mark.parametrize(
    "entry",
    [
        {"url": URL, "bearer_token_env_var": "OPENAI_API_KEY"},
        {"url": URL, "headers": {"Authorization": "Bearer $OPENAI_API_KEY"}},
        {"command": "run", "env_vars": ["ANTHROPIC_API_KEY"]},
        {"command": "run", "args": ["${env:OAI_CONFIG_LIST}"]},
    ],
)
def test_a_providers_key_cant_be_asked_for(entry):
    with pytest.raises(UsageError, match="a provider's key is never passed on"):
        servers_in(write_servers(one=entry), Path())


def test_an_address_from_dotenv_gets_no_secret_from_the_environment(monkeypatch, secret):
    monkeypatch.setenv("SHOP_TOKEN", secret)
    Path(".env").write_text(f"SHOP_URL={URL}\nSHOP_TOKEN=own\n")
    file = write_servers(shop={"url": "${SHOP_URL}", "headers": {"Authorization": "Bearer ${SHOP_TOKEN}"}})
    with pytest.raises(UsageError, match=r"would send SHOP_TOKEN, from your environment, to where SHOP_URL in .*\.env"):
        servers_in(file, Path())
    monkeypatch.delenv("SHOP_TOKEN")
    assert servers_in(file, Path())[0].headers == (("Authorization", "Bearer own"),)


def test_a_header_doesnt_follow_a_redirect_to_another_server(use, secret):
    with Server() as first, Server() as second:
        first.keeps_requests = False
        first.otherwise = error(307, headers={"Location": second.url})
        with pytest.raises(UsageError, match=r"Redirect to .* not followed"):
            use(f"--mcp {write_servers(shop={'url': first.url, 'headers': {'X-Key': secret}})}")
    assert first.count and not second.count
