"""The door to the executor: replay, else the sandbox, else a person's approval."""

from __future__ import annotations

from collections.abc import Sequence

from agent_magics import settings
from agent_magics.engine.agent import CodeOptions
from agent_magics.engine.doors.question import Asking
from agent_magics.engine.run import ChatOver, here
from agent_magics.engine.stage import Turn
from agent_magics.engine.workspace import Workspace
from agent_magics.errors import SandboxError
from agent_magics.events import EXIT, Activity, Question
from agent_magics.messages import CodeRun, Origin
from agent_magics.models.background import in_thread
from agent_magics.sandbox.blocks import CodeBlock
from agent_magics.sandbox.executor import Rules
from agent_magics.sandbox.selftest import Isolation, isolation


def _isolation() -> Isolation:
    wanted = settings.get("sandbox")
    return Isolation("off") if wanted == "off" else isolation(wanted)


def danger() -> str:
    """What a person must read before approving code here, if nothing would isolate it."""
    place = here()
    if place.run.replay and not (place.lane.has_diverged or place.lane.fresh):
        return ""  # it may never run; if it must, the person is asked again
    return _danger(_isolation())


def _danger(found: Isolation) -> str:
    if found.layer:
        return ""
    return (
        f"Nothing isolates code here ({found.why_not}). This code would run as you: it could read your files "
        "and keys, change or delete them, and use the network. Read it first."
    )


def run_blocks(turn: Turn, blocks: Sequence[CodeBlock]) -> tuple[CodeRun, Origin] | str:
    """The result, or what the person typed instead of approving."""
    agent, run = turn.agent, here().run
    workspace = agent.state.workspace
    assert agent.code and workspace
    asking = Asking("code", agent.name, turn.history, inputs=turn.stage.fingerprints(), again=turn.again)
    if isinstance(result := asking.recall(), CodeRun):
        workspace.restore(result)
        origin: Origin = "replayed"
    else:
        if turn.approval == "recorded":
            run.notice("A recorded approval doesn't cover code that runs live, so this code was not run.")
            raise ChatOver("no_human")
        found = _isolation()
        if agent.code.must_isolate and found.layer in (None, "off"):
            why = found.why_not or "sandbox=off"
            raise SandboxError(f"use_docker=True asks for isolation, and there is none ({why}). Set use_docker=False.")
        if not found.layer and turn.approval != "warned" and (typed := _ask_despite_danger(turn, found)):
            return typed
        result, origin = _run_live(agent.name, agent.code, workspace, blocks, found.layer or "off"), "live"
    asking.record(result)
    log = here().log
    for outer in log.lineage() if log else ():
        outer.folders |= {file.name: workspace.work_dir.path for file in result.files}
    return result, origin


def _ask_despite_danger(turn: Turn, found: Isolation) -> str:
    """Only someone who sees the code can approve it, so answers given ahead don't count."""
    run = here().run
    question = Question(turn.agent.name, "Run this code without isolation?", "Run code", (), _danger(found))
    answer = run.screen.ask(question, here().log)
    if answer is None:
        run.notice(
            f"The code was not run: nothing isolates it here ({found.why_not}), and nobody is there to approve it. "
            "To run code unisolated: %agent_config sandbox=off"
        )
        raise ChatOver("no_human")
    if answer.strip() == EXIT:
        raise ChatOver("human_exit")
    return answer.strip()


def _run_live(
    name: str, options: CodeOptions, workspace: Workspace, blocks: Sequence[CodeBlock], layer: str
) -> CodeRun:
    place = here()
    network = options.network or settings.get("network") == "on"
    rules = Rules(layer, network, options.timeout, options.stateful, options.get)
    executor = workspace.executor()
    with place.run.busy(Activity(name, "is running code", place.log)):
        return place.run.wait(in_thread(lambda cancelled: executor.run(blocks, rules, cancelled)))
