"""The step in which an agent runs the code that it has received."""

from __future__ import annotations

from collections.abc import Sequence

from agent_magics.engine import earlier_wording
from agent_magics.engine.agent import Agent, History
from agent_magics.engine.doors.executor import run_blocks
from agent_magics.engine.stage import Turn, text_of
from agent_magics.messages import CodeRun, Message, message_of
from agent_magics.sandbox.blocks import CodeBlock, find_blocks

_CUT_OFF = "The code block was cut off by the token limit, so nothing was run. Send a shorter program."
_UNCLOSED = "The code block is cut off or has no closing fence, so nothing was run. Send it again, whole."


def pending_code(agent: Agent, partner: Agent | None, history: History) -> tuple[list[CodeBlock], Message | None]:
    """The newest blocks that are this agent's to run, and the message that holds them."""
    options = agent.code
    # A person who chats with one agent takes over its code options.
    if not options or (partner and partner.code is options and agent.llm_config is not False):
        return [], None
    most = options.last_n_messages
    for looked_at, entry in enumerate(reversed(history)):
        message = message_of(entry)
        if most is None and (entry.get("role") != "user" or (message and message.code)):
            break
        if looked_at == most:
            break
        # What code printed is never run, whatever it looks like.
        text = "" if message and message.code else entry.get("content") or ""
        if blocks := earlier_wording.blocks(text, find_blocks(text)):
            return blocks, message
    return [], None


def code_step(turn: Turn) -> Message | None:
    blocks, source = pending_code(turn.agent, turn.partner, turn.history)
    return run_and_report(turn, blocks, bool(source and source.truncated)) if blocks else None


def run_and_report(turn: Turn, blocks: Sequence[CodeBlock], was_truncated: bool = False) -> Message:
    agent = turn.agent
    assert agent.code
    if all(block.closed for block in blocks):
        outcome = run_blocks(turn, blocks)
    else:
        outcome = CodeRun(1, (_CUT_OFF if was_truncated else _UNCLOSED,)), "live"
    if isinstance(outcome, str):
        turn.is_last = False
        return Message(agent.name, text_of(outcome), "human")
    result, origin = outcome
    verdict = "execution failed" if result.exit_code else "execution succeeded"
    output = "".join(agent.code.output_prefix + output for output in result.outputs)
    text = f"exitcode: {result.exit_code} ({verdict})\nCode output: {output}"
    return Message(agent.name, text, "code", code=result, origin=origin)
