"""Getting a model, from a hub on loopback that serves the real tiny one under any name that a test gives it."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pexpect
import pytest

from agent_magics import ModelError, configure
from agent_magics.models.local import room, servers, weights
from agent_magics.models.local.catalogue import MODELS, Published
from tests.support.browser import write_notebook
from tests.support.chats import ask
from tests.support.kernel import Kernel
from tests.support.programs import has_ended
from tests.support.provider_checks import agent
from tests.support.tiny_model import tiny_gguf, tiny_sources

pytestmark = [pytest.mark.model, pytest.mark.xdist_group("model"), pytest.mark.timeout(900)]
DEFAULT_FILE, MEDIUM_FILE = ("/".join(MODELS[name].gguf) for name in ("", "medium"))


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.lstrip("/").replace("/resolve/main/", "/")
        path = self.server.files.get(name)
        self.send_response(200 if path else 404)
        self.send_header("Content-Length", str(path.stat().st_size if path else 0))
        self.send_header("ETag", f'"{hashlib.sha1(name.encode()).hexdigest()}"')
        self.send_header("X-Repo-Commit", "0" * 40)
        self.end_headers()
        return name, path

    def do_GET(self):
        name, path = self.do_HEAD()
        if path:
            self.server.fetched.append(name)
            self.wfile.write(path.read_bytes())

    def log_message(self, *args):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as running:
        running.files, running.fetched, running.home, running.tiny = {}, [], tmp_path / "hub", tiny_gguf()
        running.sources = tiny_sources()
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{running.server_port}")
        monkeypatch.setenv("HF_HOME", str(running.home))
        monkeypatch.setattr(servers, "_servers", {})
        yield running
        stop_servers()
        running.shutdown()


def stop_servers():
    for server in servers._servers.values():
        server.stop()
    servers._servers.clear()


def reply_of(model):
    me = agent("me", False)
    return me.initiate_chat(agent("bot", {"model": model}, max_tokens=3), message="Hi", max_turns=1).messages[1].reply


def test_any_gguf_on_the_hub_is_fetched_once_with_its_size_said(hub, capsys):
    hub.files["some/one/q/model.gguf"] = hub.tiny
    assert reply_of("local:some/one/q/model.gguf").content and "145 MB" in capsys.readouterr().err
    stop_servers()
    assert reply_of("local:some/one/q/model.gguf").content and "download" not in capsys.readouterr().err
    assert hub.fetched == ["some/one/q/model.gguf"]


def test_a_file_of_that_path_wins_and_a_missing_one_is_named(hub, tmp_path):
    with pytest.raises(ModelError, match=r"some/one/model\.gguf.*no such file here either"):
        reply_of("local:some/one/model.gguf")
    (tmp_path / "some/one").mkdir(parents=True)
    (tmp_path / "some/one/model.gguf").symlink_to(hub.tiny)
    assert reply_of("local:some/one/model.gguf").content and not hub.fetched


def test_sources_that_it_fetched_are_deleted_and_no_others(hub):
    repository = MODELS["tiny"].repository
    hub.files |= {f"{repository}/{name}": path for name, path in hub.sources.items()}
    own = f"from huggingface_hub import hf_hub_download as get; print(get({repository!r}, 'tokenizer.json'))"
    users_file = subprocess.check_output([sys.executable, "-c", own], text=True).strip()
    assert reply_of("local:tiny").content and hub.fetched.count(f"{repository}/tokenizer.json") == 1
    large = [
        path for path in hub.home.rglob("*") if path.is_file() and not path.is_symlink() and path.stat().st_size > 1e6
    ]
    assert len(large) == 2 and os.path.realpath(users_file) in map(str, large)


def test_medium_takes_the_place_of_a_default_that_cannot_be_fetched_but_not_in_the_cache(hub, tmp_path, capsys):
    configure(cache=tmp_path / "cache")
    hub.files[MEDIUM_FILE] = hub.tiny
    assert reply_of("local").usage.model == "local:medium" and "answers in place of local" in capsys.readouterr().err
    assert reply_of("local").usage.origin == reply_of("local:medium").usage.origin == "cached"
    stop_servers()
    hub.files[DEFAULT_FILE] = hub.tiny
    assert (reply := reply_of("local")).usage.model == "local" and reply.usage.origin == "live"


def test_with_no_model_to_be_had_both_reasons_are_given(hub):
    with pytest.raises(
        ModelError, match=r"Can't get SmolLM3-3B.*it answered 404.*medium can't take its place.*local:FILE.gguf"
    ):
        ask(agent("bot", {"model": "local"}))


@pytest.mark.kernel
def test_a_person_who_is_there_is_asked_first_and_only_once_for_a_batch(hub):
    hub.files[DEFAULT_FILE] = hub.tiny
    chat = "%%initiate_chat me bot --max-turns 1 --each rows --answer Unused\nSay {{item}}"
    with Kernel() as kernel:
        kernel.run(
            "%load_ext agent_magics\n%agent bot --model local --max-tokens 2\n%agent me --no-model\nrows = [1, 2, 3]"
        )
        declined = kernel.start(chat)
        kernel.widget(description="Download")
        assert "145 MB" in str(kernel.shown())
        kernel.click("Cancel")
        assert "not downloaded" in kernel.finish(declined).text and declined.traceback is None and not hub.fetched
        agreed = kernel.start(chat)
        kernel.click("Download")
        assert "3 model calls" in kernel.finish(agreed).text and hub.fetched == [DEFAULT_FILE]


@pytest.mark.parametrize(("typed", "exit_code", "fetched"), [("no", 1, []), ("", 0, [DEFAULT_FILE])])
def test_the_command_line_asks_a_person_at_a_terminal(hub, tmp_path, typed, exit_code, fetched):
    hub.files[DEFAULT_FILE] = hub.tiny
    arguments = ["-m", "agent_magics", "run", str(write_notebook(tmp_path / "a.ipynb", "1")), "--replay=off"]
    terminal = pexpect.spawn(sys.executable, [*arguments, "--model=local"], timeout=120)
    terminal.expect("145 MB.*Download it now")
    terminal.sendline(typed)
    terminal.read()
    assert (terminal.wait(), hub.fetched) == (exit_code, fetched)


@pytest.mark.parametrize(
    ("needs", "cause"),
    [({"memory_beyond_weights": 10**15}, "of memory.*local:small"), ({"converted_size": 10**15}, "of disk.*HF_HOME")],
)
def test_nothing_is_fetched_without_the_room(monkeypatch, needs, cause):
    monkeypatch.setattr(weights, "_size", lambda file: 1)
    monkeypatch.setattr(room, "free_memory", lambda: 10**16 if "converted_size" in needs else 10**9)
    with pytest.raises(ModelError, match=cause):
        weights.fetch(Published("Huge", None, "some/one", "Q8_0", **needs), lambda *news: None)


def test_a_containers_limit_counts_as_its_memory(monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("1000000\n")
    monkeypatch.setattr(room, "_CONTAINER_LIMITS", [tmp_path / "memory.max"])
    assert room.free_memory() == 1_000_000


def test_the_models_process_ends_with_its_kernel(hub, tmp_path):
    script = f"""
import agent_magics, os
from agent_magics.models.local import servers
agent_magics.AssistantAgent("a", llm_config={{"model": {json.dumps(f"local:{hub.tiny}")}, "max_tokens": 1}}).generate_reply([{{"content": "Hi"}}])
print(*[server.process.pid for server in servers._servers.values()], flush=True)
os._exit(0)"""  # noqa: E501
    host = int(subprocess.check_output([sys.executable, "-c", script]))
    assert has_ended(host)
