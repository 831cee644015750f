"""Commands that a tool runs in the sandbox, and what isolates code on this machine."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass

from agent_magics.core.events import Activity
from agent_magics.core.messages import CodeRun
from agent_magics.core.parts import ToolCall, ToolResult
from agent_magics.models.background import in_thread
from agent_magics.runtime.context import RunContext
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.executor import Executor, Rules
from agent_magics.sandbox.selftest import Isolation, isolation
from agent_magics.tools.toolsets import Risk


def isolation_of(context: RunContext) -> Isolation:
    wanted = context.run.settings.get("sandbox")
    return Isolation("off") if wanted == "off" else isolation(wanted)


def warning_about(found: Isolation) -> str:
    """What a person must read before approving code, if nothing would isolate it."""
    if found.layer:
        return ""
    return (
        f"Nothing isolates code here ({found.why_not}). This code would run as you: it could read your files "
        "and keys, change or delete them, and use the network. Read it first."
    )


def rules_for(context: RunContext, network: bool, timeout: float) -> Rules:
    return Rules(isolation_of(context).layer or "off", network or context.run.settings.get("network") == "on", timeout)


def risk_of_command(context: RunContext, call: ToolCall) -> Risk | None:
    warning = warning_about(isolation_of(context))
    return Risk(warning, "To run commands unisolated: %agent_config sandbox=off") if warning else None


@dataclass(frozen=True)
class Commands:
    """An agent's `--timeout` and `--network`, as they apply to its tools."""

    timeout: float = 60
    network: bool = False

    def run(
        self, context: RunContext, executor: Executor, command: str | list[str], *, lists_files: bool = False
    ) -> CodeRun:
        """Runs a line for the shell, or a program with its arguments. Stop ends it."""
        rules = rules_for(context, self.network, self.timeout)
        activity = Activity("", "Running a command", context.log)

        def work(cancelled: threading.Event) -> CodeRun:
            return executor.run([_block(command)], rules, cancelled, lists_files=lists_files)

        with context.run.busy(activity):
            return context.run.wait(in_thread(work))

    def is_repeatable(self, context: RunContext) -> bool:
        """Whether a command can leave no trace outside its temporary folder."""
        rules = rules_for(context, self.network, self.timeout)
        return rules.layer != "off" and not rules.network


def _block(command: str | list[str]) -> CodeBlock:
    """Windows has no sh, so there Python starts its own shell."""
    if isinstance(command, str) and os.name != "nt":
        return CodeBlock(f":\n{command}", "sh")  # so that no first line is taken for a file's name
    call = f"subprocess.call({command!r}, shell={isinstance(command, str)})"
    return CodeBlock(f"import subprocess, sys\nsys.exit({call})", "python")


def as_result(run: CodeRun) -> ToolResult:
    text = f"exit code {run.exit_code}\n{run.output}".rstrip()
    notes = [*run.hints, *([] if run.isolated else ["ran without isolation"])]
    return ToolResult("", "", text, bool(run.exit_code), note=" ".join(notes), key=f"{run.exit_code}\n{run.output}")
