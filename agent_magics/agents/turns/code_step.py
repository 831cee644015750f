"""The step in which an agent runs the code that it has received."""

from __future__ import annotations

from collections.abc import Sequence

from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.code import Execution, TypedInstead, run_blocks
from agent_magics.agents.turns.turn import Turn
from agent_magics.core.history import HistoryItem
from agent_magics.core.messages import CodeRun, Message
from agent_magics.sandbox.blocks import CodeBlock, find_blocks
from agent_magics.tools import digests

_CUT_OFF = "The code block was cut off by the token limit, so nothing was run. Send a shorter program."
_EDITED = "The user changed the code before running it. This is what ran:"
_OPTIONS = ("--timeout", "--network", "--stateful", "--get")
_UNCLOSED = "The code block is cut off or has no closing fence, so nothing was run. Send it again, whole."


def pending_code(
    agent: BaseAgent, partner: BaseAgent | None, history: Sequence[HistoryItem]
) -> tuple[list[CodeBlock], Message | None]:
    """The newest blocks that are this agent's to run, and the message that holds them."""
    options = agent.code
    # A person who chats with one agent, or asks it about the notebook, takes over its code options.
    theirs = partner and partner.code
    if not options or (theirs and (theirs is options or theirs.is_for_notebook) and agent.model_settings()):
        return [], None
    most = options.last_n_messages
    for looked_at, item in enumerate(reversed(history)):
        message = item.message
        if looked_at == most or (most is None and (item.role != "user" or message.code)):
            break
        text = "" if message.code else message.content or ""  # what code printed is never run, whatever it looks like
        if blocks := options.find_blocks(text) if text else []:
            return blocks, message
    return [], None


def code_step(turn: Turn) -> Message | None:
    blocks, source = pending_code(turn.agent, turn.partner, turn.history.items)
    if turn.edited_code:
        blocks, source = find_blocks(turn.edited_code), Message(turn.agent.name, turn.edited_code, "human")
    return run_and_report(turn, blocks, source) if blocks else None


def run_and_report(turn: Turn, blocks: Sequence[CodeBlock], source: Message | None = None) -> Message:
    agent, workspace, was_truncated = turn.agent, turn.agent.state.workspace, source and source.truncated
    assert workspace
    options = {name: getattr(workspace.options, name.removeprefix("--")) for name in _OPTIONS}
    execution = Execution(
        context=turn.context,
        kind="code",
        **agent.effect_fields("code", turn.partner),
        history=turn.history.items,
        system=turn.edited_code,
        inputs=turn.rules.fingerprints,
        regenerate=turn.regenerate,
        definition=options | digests.of_guards(turn.oversight.guards),
        agent=agent,
        oversight=turn.oversight,
        blocks=blocks,
        edited=turn.edited_code,
        source=source,
        workspace=workspace,
        approval=turn.approval,
    )
    try:
        is_whole = all(block.closed for block in blocks)
        result = run_blocks(execution) if is_whole else CodeRun(1, (_CUT_OFF if was_truncated else _UNCLOSED,))
    except TypedInstead as typed:
        turn.is_last = False
        return Message(agent.name, typed.answer.text.strip(), "human").with_added(*typed.answer.attached)
    verdict = "execution failed" if result.exit_code else "execution succeeded"
    output = "".join(workspace.options.output_prefix + output for output in result.outputs)
    text = f"exitcode: {result.exit_code} ({verdict})\nCode output: {output}"
    if result.edited:
        text = f"{text.rstrip()}\n\n{_EDITED}\n{result.edited}"
    return Message(agent.name, text, "code", code=result, origin=result.origin, verdicts=result.verdicts)
