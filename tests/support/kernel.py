"""A real kernel, with as much of a front end as it takes to see outputs and press buttons."""

import contextlib
import json
import queue
import subprocess
import time
from dataclasses import dataclass, field

from agent_magics.commands.cli.kernels import ThisInterpreter, private_address
from agent_magics.storage import MIME_TYPE

WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass
class Execution:
    outputs: list = field(default_factory=list)
    metadata: list = field(default_factory=list)
    traceback: list | None = None
    has_begun: bool = False
    is_done: bool = False
    bytes_sent: int = 0

    @property
    def text(self):
        return "\n".join(output.get("text/plain", "") for output in self.outputs)

    @property
    def html(self):
        return "\n".join(output.get("text/html", "") for output in self.outputs)

    @property
    def recordings(self):
        return [output[MIME_TYPE] for output in self.outputs if MIME_TYPE in output]


class Kernel:
    def __init__(self):
        self._cleanup = contextlib.ExitStack()
        self.manager = ThisInterpreter(**self._cleanup.enter_context(private_address()))
        self.manager.start_kernel(stderr=subprocess.DEVNULL)
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(120)
        self.widgets, self._executions, self._displays, self._pressed = {}, {}, {}, set()

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
        self._cleanup.close()

    def start(self, code, attended=True, cell_id=None):
        content = {"code": code, "silent": False, "allow_stdin": attended, "stop_on_error": True}
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell_id} if cell_id else {})
        self.client.shell_channel.send(request)
        return self._executions.setdefault(request["header"]["msg_id"], Execution())

    def begin(self, code, attended=True):
        """A kernel drops the cells that arrive just after a failure."""
        while True:
            execution = self.start(code, attended)
            self.until(lambda execution=execution: execution.has_begun or execution.is_done)
            if execution.has_begun:
                return execution

    def idle(self, seconds):
        end = time.monotonic() + seconds
        self.until(lambda: time.monotonic() > end)

    def all_text(self):
        return "".join(execution.text for execution in self._executions.values())

    def new_cell(self):
        """The text of the next cell that the kernel asks the front end to add."""
        while not (payload := self.client.get_shell_msg(timeout=30)["content"].get("payload")):
            pass
        return payload[0]["text"]

    def finish(self, execution):
        self.until(lambda: execution.is_done)
        return execution

    def run(self, *cells, attended=True):
        for code in cells:
            execution = self.finish(self.begin(code, attended))
            assert execution.traceback is None, "\n".join(execution.traceback)
        return execution

    def value(self, expression):
        return json.loads(self.run(f"print(__import__('json').dumps({expression}))").text)

    def until(self, condition, seconds=120):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline, "the kernel " + (
                "never got there" if self.manager.is_alive() else "died"
            )
            with contextlib.suppress(queue.Empty):
                self._receive(self.client.get_iopub_msg(timeout=0.02))
        return found

    def _receive(self, message):
        kind, content = message["msg_type"], message["content"]
        execution = self._executions.get(message["parent_header"].get("msg_id"), Execution())
        execution.bytes_sent += len(json.dumps(content))
        if kind.endswith("display_data"):
            execution.metadata.append(content["metadata"])
        display_id = content.get("transient", {}).get("display_id")
        if kind in ("comm_open", "comm_msg") and (kind == "comm_open" or content["comm_id"] in self.widgets):
            self.widgets.setdefault(content["comm_id"], {}).update(content["data"].get("state", {}))
        elif kind == "comm_close":
            self.widgets.pop(content["comm_id"], None)
        elif kind in ("display_data", "execute_result"):
            execution.outputs.append(self._displays.setdefault(display_id or object(), dict(content["data"])))
        elif kind == "update_display_data":
            self._displays[display_id].clear()
            self._displays[display_id].update(content["data"])
        elif kind == "stream":
            execution.outputs.append({"text/plain": content["text"]})
        elif kind == "execute_input":
            execution.has_begun = True
        elif kind == "error":
            execution.traceback = content["traceback"]
        elif kind == "status" and content["execution_state"] == "idle":
            execution.is_done = True

    def shown(self):
        """The widgets that a person would see."""
        found = [output[WIDGET]["model_id"] for output in self._displays.values() if WIDGET in output]
        for comm in found:
            found += [child.removeprefix("IPY_MODEL_") for child in self.widgets.get(comm, {}).get("children", ())]
        return {comm: self.widgets[comm] for comm in found if comm in self.widgets and comm not in self._pressed}

    def widget(self, **traits):
        return self.until(
            lambda: next((comm for comm, state in self.shown().items() if traits.items() <= state.items()), None)
        )

    def _tell(self, comm, data):
        self.client.shell_channel.send(self.client.session.msg("comm_msg", {"comm_id": comm, "data": data}))

    def click(self, label):
        button = self.widget(description=label)
        self._pressed.update(self.shown())  # or the next click could land on this question, before it has gone
        self.press(button)

    def press(self, button):
        self._tell(button, {"method": "custom", "content": {"event": "click"}})

    def type(self, text, **traits):
        self._tell(self.widget(_model_name="TextareaModel", **traits), {"method": "update", "state": {"value": text}})

    def send(self, text):
        self.type(text)
        self.click("Send")

    def type_at_prompt(self, text):
        prompt = self.client.get_stdin_msg(timeout=60)["content"]["prompt"]
        self.client.input(text)
        return prompt
