"""JupyterLab and Notebook 7, in chromium. After each test, the console and the server's log must be clean."""

import os
import re
import shutil

import pytest

from tests.support.browser import Lab, chromium_page, jupyter_server, write_notebook
from tests.support.server import Server

AGENTS = "%load_ext agent_magics\n%agent bot\n%agent me --user --code\n%agent idle --no-model"
# Jupyter says these of its own accord, with or without a chat.
JUPYTERS_OWN = re.compile(
    r"is not trusted|websocket_ping_timeout|Connection lost, reconnecting|reading '(kernel|schema)'"
    r"|Canceled future for|Kernel does not exist|404 \(Not Found\)|404 GET /api/kernels|Replacing stale connection"
    r"|without encryption|Menu entry for command|Y\.Doc|\.woff2|403 \(Forbidden\)|Plugin @jupyter.* to activate"
    r"|/\.~\w+\.ipynb doesn't exist"  # it listed the folder just as a save removed its backup
    r"|Item with index \d+ did not appear"  # after Run All, it gave up scrolling from a running chat to the last cell
)
# A reloaded page says this when the kernel closes a widget that the page has not fetched yet.
UNKNOWN_WIDGET = "Comm not found"
BUSY_KERNEL_RESTARTS = re.compile(
    r".*in (?:message handler:|zmqstream callback)\nTraceback.*\n(?: .*\n)*.*Socket operation on non-socket"
    r"|.*Got events for closed stream.*"
)


def pytest_collection_modifyitems(items):
    for item in items:
        if "start" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(scope="module")
def shared(tmp_path_factory, chromium):
    folder = tmp_path_factory.mktemp("lab")
    with Server() as server:
        settings = {"OPENAI_BASE_URL": server.url, "AGENT_MAGICS_MODEL": "m", "AGENT_MAGICS_CACHE": "off"}
        settings["AGENT_MAGICS_JOURNAL"] = str(folder / ".journal")
        with jupyter_server(folder, os.environ | settings) as (address, token), chromium_page(chromium, 900) as page:
            yield Lab(page, address, token), server, folder


@pytest.fixture
def app():
    return "JupyterLab"


@pytest.fixture
def start(shared, app, request):
    lab, lab.server, folder = shared
    log = folder / ".jupyter" / "log"
    logged = len(log.read_text())
    shutil.rmtree(folder / ".journal", ignore_errors=True)
    lab.was_reloaded = False
    lab.page.complaints.clear()
    lab.page.outside_requests.clear()

    def run(replies, *cells, runs_all=True):
        lab.server.script.clear()
        lab.server.requests.clear()
        lab.server.say(*replies)
        lab.path = write_notebook(folder / f"{re.sub(r'[^a-zA-Z0-9]', '_', request.node.name)}.ipynb", AGENTS, *cells)
        lab.open_in(app, lab.path.name)
        if runs_all:
            lab.run_all()
        return lab

    yield run
    lab.page.wait_for_timeout(300)
    print(lab.text_of_outputs())  # pytest shows it if the test has failed
    written = BUSY_KERNEL_RESTARTS.sub("", log.read_text()[logged:])
    if "Address already in use" in written:  # another test took a port that Jupyter had chosen, and it started anew
        written = ""
    lines = [line for line in written.splitlines() if line and not line.startswith(("[I ", " "))]
    complaints = [line for line in (*lab.page.complaints, *lines) if not JUPYTERS_OWN.search(line)]
    complaints = [line for line in complaints if not (lab.was_reloaded and line.startswith(UNKNOWN_WIDGET))]
    lab.close()
    assert not complaints + lab.page.outside_requests, "\n".join({one[:160]: 0 for one in complaints})
