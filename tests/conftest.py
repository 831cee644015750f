import asyncio
import builtins
import os
import shutil
import sys
from pathlib import Path

import hypothesis
import pytest

import agent_magics
from agent_magics.api import session
from agent_magics.models import client
from agent_magics.models.keys import KEY_VARIABLES
from agent_magics.runtime.session import Session
from agent_magics.sandbox.selftest import Isolation
from agent_magics.tools import commands
from tests.support.kernel import Kernel
from tests.support.programs import installed
from tests.support.server import Server

hypothesis.settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(hypothesis.HealthCheck)
)
hypothesis.settings.load_profile("seeded")

# Downloaded models outlive a test's private cache folder.
os.environ.setdefault("HF_HOME", str(Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "huggingface"))
for name in list(os.environ):
    is_address = name.endswith(("_BASE_URL", "_ENDPOINT")) and not name.startswith("HF_")
    if name.startswith("AGENT_MAGICS_") or is_address or name in (*KEY_VARIABLES, "OAI_CONFIG_LIST", "OLLAMA_HOST"):
        del os.environ[name]
os.environ["AGENT_MAGICS_THREADS"] = "1"  # on a busy machine, two are far slower


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", b"127.0.0.1", "localhost", None):
        raise PermissionError(f"a test tried to reach {arguments[0]}")


sys.addaudithook(only_loopback)


@pytest.fixture(scope="session", autouse=True)
def private_cache_folder(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def clean_slate(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AGENT_MAGICS_CACHE", "off")
    monkeypatch.setenv("AGENT_MAGICS_JOURNAL", str(tmp_path_factory.mktemp("journal")))
    monkeypatch.setattr(session, "_session", Session())
    monkeypatch.setattr(client, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(asyncio, "run", asyncio.run)
    yield
    session.the_session().close()


@pytest.fixture
def server(monkeypatch):
    """It is also the default model, here and in any kernel that the test starts."""
    with Server() as running:
        monkeypatch.setenv("OPENAI_BASE_URL", running.url)
        monkeypatch.setenv("AGENT_MAGICS_MODEL", "m")
        yield running


@pytest.fixture
def bot(server):
    def make(name, config=None, **options):
        defaults = {"system_message": f"You are {name}.", "human_input_mode": "NEVER"}
        return agent_magics.ConversableAgent(name, llm_config=server.config(**config or {}), **defaults | options)

    return make


@pytest.fixture
def plain():
    return lambda name, **options: agent_magics.ConversableAgent(name, **{"human_input_mode": "NEVER"} | options)


@pytest.fixture
def person(monkeypatch):
    """A list of what the person types. When it is empty, nobody is there."""

    class Typist(list):
        prompts = ()

    def answer(prompt=""):
        typist.prompts += (prompt,)
        if not typist:
            raise EOFError
        return typist.pop(0)

    typist = Typist()
    monkeypatch.setattr(builtins, "input", answer)
    return typist


@pytest.fixture
def cell(server, person, monkeypatch):
    """Runs a cell in a real IPython shell, in this process. `cell.ns` is its namespace."""
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))

    def run(source):
        shell.run_cell(source, store_history=True).raise_error()
        return shell.user_ns.get("last_chat")

    run.ns, run.shell = shell.user_ns, shell
    run("%load_ext agent_magics")
    yield run
    InteractiveShell.clear_instance()


@pytest.fixture
def new_kernel(cell, monkeypatch):
    """All that the `cell` fixture's kernel knows of chats is gone, and then some cells define its agents again."""

    def run(*cells):
        session.the_session().close()
        monkeypatch.setattr(session, "_session", Session())
        for name in [name for name, value in cell.ns.items() if isinstance(value, agent_magics.Agent)]:
            del cell.ns[name]
        for source in cells:
            cell(source)

    return run


@pytest.fixture
def unisolated(monkeypatch):
    """A computer with no sandbox."""
    monkeypatch.setattr(commands, "isolation", lambda wanted: Isolation(None, "no such sandbox"))


@pytest.fixture
def kernel(server):
    with Kernel() as running:
        running.run("%load_ext agent_magics")
        yield running


@pytest.fixture(scope="session")
def chromium():
    return shutil.which("chromium-browser") or installed("chromium", "apt-get install chromium")
