"""JupyterLab and Notebook in chromium."""

import contextlib
import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest

in_both_apps = pytest.mark.parametrize("app", ["JupyterLab", "Notebook 7"], ids=["JupyterLab", "Notebook_7"])
TIMEOUT = 120_000
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def write_notebook(path, *sources):
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": kernel}), path)
    return path


@contextlib.contextmanager
def jupyter_server(folder, environment):
    """Gives the server's address and token."""
    token, private = secrets.token_hex(8), Path(folder) / ".jupyter"
    places = ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR")
    path = os.pathsep.join([os.path.dirname(sys.executable), environment["PATH"]])
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--IdentityProvider.token={token}"),
        *("--LabApp.expose_app_in_browser=True", "--JupyterNotebookApp.expose_app_in_browser=True"),
        *("--LabApp.news_url=", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"),
        "--LabApp.extension_manager=readonly",
    ]
    settings = private / "lab" / "user-settings" / "@jupyterlab" / "apputils-extension"
    settings.mkdir(parents=True, exist_ok=True)
    (settings / "notification.jupyterlab-settings").write_text('{"fetchNews": "false"}')
    # Another test needs nbgrader installed, whose own extensions must stay out of these.
    (private / "labconfig").mkdir(exist_ok=True)
    (private / "labconfig" / "page_config.json").write_text('{"disabledExtensions": {"@jupyter/nbgrader": true}}')
    graders = ("formgrader", "assignment_list", "course_list", "validate_assignment")
    options += [f"--ServerApp.jpserver_extensions=nbgrader.server_extensions.{name}=False" for name in graders]
    with open(private / "log", "w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            cwd=folder,
            env={**environment, **dict.fromkeys(places, str(private)), "PATH": path},
            stdout=log,
            stderr=log,
        )
    try:
        info, deadline = private / f"jpserver-{server.pid}.json", time.monotonic() + 90
        while not (info.exists() and info.read_text().endswith("}")):
            assert server.poll() is None and time.monotonic() < deadline, (private / "log").read_text()
            time.sleep(0.1)
        yield f"http://127.0.0.1:{json.loads(info.read_text())['port']}", token
    finally:
        server.terminate()
        server.wait(30)


@contextlib.contextmanager
def chromium_page(executable, height=1300):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        page = browser.new_page(viewport={"width": 1100, "height": height})
        page.set_default_timeout(TIMEOUT)
        page.context.grant_permissions(["clipboard-read", "clipboard-write"])
        page.devtools = page.context.new_cdp_session(page)
        page.outside_requests, page.complaints = [], []
        page.on("console", lambda said: said.type in ("error", "warning") and page.complaints.append(said.text))
        page.on("pageerror", lambda error: page.complaints.append(str(error)))
        page.on("dialog", lambda dialog: dialog.accept())

        def refuse(route):
            page.outside_requests.append(route.request.url)
            route.abort()

        page.route(lambda url: not url.startswith(("http://127.0.0.1", "data:", "blob:")), refuse)
        yield page
        browser.close()


class Lab:
    def __init__(self, page, address, token):
        self.page, self.address, self.token = page, address, token
        self.app, self.was_reloaded = None, False

    def load(self, path):
        self.page.goto(f"{self.address}/{path}?token={self.token}&reset")
        self.page.wait_for_function("window.jupyterapp")
        self.page.evaluate("jupyterapp.restored.then(() => 1)")

    def open_in(self, app, name, kernel_status="idle"):
        self.name = name
        if app == "JupyterLab":
            if self.app != app:
                self.load("lab")
            self.open(name, starts=True)
        else:
            self.load(f"notebooks/{name}")
            self.page.wait_for_function("window.panel = jupyterapp.shell.currentWidget, panel?.sessionContext")
        self.app = app
        self.wait_for_kernel(kernel_status)

    def reload(self):
        app, self.app, self.was_reloaded = self.app, None, True
        self.open_in(app, self.name, "busy")

    def open(self, name, starts):
        options = {"path": name} | ({} if starts else {"kernelPreference": {"shouldStart": False, "canStart": False}})
        self.page.evaluate(
            """async options => {
                window.panel = await jupyterapp.commands.execute('docmanager:open', options);
                await panel.context.ready;
                jupyterapp.shell.collapseLeft();
            }""",
            options,
        )

    def wait_for_kernel(self, status):
        self.page.wait_for_function(f"panel.sessionContext.session?.kernel?.status == '{status}'")
        self.page.wait_for_timeout(700)  # the widget manager attaches a moment later

    def command(self, name, **arguments):
        self.page.evaluate("([name, given]) => { jupyterapp.commands.execute(name, given) }", [name, arguments])

    def run_all(self):
        self.command("notebook:run-all-cells")

    def run_cell(self, number):
        self.page.evaluate("number => { panel.content.deselectAll(); panel.content.activeCellIndex = number }", number)
        self.command("notebook:run-cell")

    def run_new_cell(self, source):
        self.page.evaluate(
            "source => { const all = panel.model.sharedModel; all.addCell({cell_type: 'code', source}) }", source
        )
        self.run_cell(len(self.sources()) - 1)

    def restart_kernel(self):
        self.page.evaluate("async () => { await panel.sessionContext.restartKernel() }")
        self.wait_for_kernel("idle")

    def sources(self):
        return self.page.evaluate("panel.model.sharedModel.cells.map(cell => cell.source)")

    def text_of_outputs(self):
        return "\n".join(self.page.locator(".jp-Notebook:visible .jp-Cell-outputArea").all_inner_texts())

    def reply_box(self):
        return self.page.locator(".agent-magics-box textarea:visible").last

    def has_keyboard(self):
        return self.reply_box().evaluate("box => box == document.activeElement")

    def await_box(self):
        """Until a reply box has taken the focus."""
        self.page.wait_for_function("document.activeElement.placeholder?.includes('reply')")

    def send(self, text):
        self.page.get_by_placeholder("Your reply").locator("visible=true").press_sequentially(text)
        self.button("Send").click()

    def await_focus(self, label):
        self.page.wait_for_function("label => document.activeElement.labels?.[0]?.textContent == label", arg=label)

    def await_question(self, text):
        """Until a new question stands below that text, and the reply box has the focus."""
        self.page.wait_for_function(
            """text => {
                const box = document.activeElement, outputs = box.closest(".jp-Cell-outputArea");
                const question = box.closest(".agent-magics-panel")?.querySelector(".agent-magics-question");
                if (box.placeholder != "Your reply" || !question || question.wasAwaited) return false;
                return question.wasAwaited = !question.dataset.answered && outputs.innerText.includes(text);
            }""",
            arg=text,
        )

    def compose(self, steps, result):
        """Types as a dead key or an input method does."""
        for text in steps:
            self.page.devtools.send(
                "Input.imeSetComposition", {"text": text, "selectionStart": len(text), "selectionEnd": len(text)}
            )
            self.page.wait_for_timeout(30)
        self.page.devtools.send("Input.insertText", {"text": result})

    def paste(self, text):
        self.page.evaluate("text => navigator.clipboard.writeText(text)", text)
        self.page.keyboard.press("Control+v")

    def scroller(self):
        return self.page.locator(".jp-Notebook:visible .jp-WindowedPanel-outer")

    def await_in_view(self, locator):
        """The element is looked up anew each time, since a card that is still streaming replaces its last part."""
        is_in_view = """element => {
            const own = element.getBoundingClientRect();
            const view = element.closest(".jp-WindowedPanel-outer")?.getBoundingClientRect();
            return view && own.top >= view.top && own.bottom <= view.bottom;
        }"""
        deadline = time.monotonic() + TIMEOUT / 1000
        while not locator.evaluate(is_in_view):
            assert time.monotonic() < deadline, f"{locator} never came into view"
            self.page.wait_for_timeout(20)

    def press_by_keyboard(self, label, stays=False):
        button = self.button(label).element_handle()
        for _ in range(12):
            self.page.keyboard.press("Tab")
            if button.evaluate("button => button == document.activeElement"):
                self.page.keyboard.press("Enter")
                return stays or button.wait_for_element_state("hidden")
        raise AssertionError(f"Tab never reaches {label}")

    def button(self, label):
        return self.page.locator("button.jupyter-button:visible").get_by_text(label, exact=True)

    def click(self, label):
        """Waits until the button has gone, so that the next click can't land on it."""
        button = self.button(label).last.element_handle()
        button.click()
        button.wait_for_element_state("hidden")

    def output(self, text):
        found = self.page.locator(".jp-OutputArea-output").get_by_text(text).first
        found.wait_for(state="attached")
        return found

    def save(self):
        self.page.evaluate("async () => { await panel.context.save() }")

    def close(self):
        self.page.evaluate(
            "async () => { await panel.sessionContext.shutdown(); panel.model.dirty = false; panel.dispose() }"
        )
