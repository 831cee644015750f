"""The step in which an agent's model speaks."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_magics.agents import prompts
from agent_magics.agents.agent import BaseAgent
from agent_magics.agents.effects.approval import rules_for_calls
from agent_magics.agents.effects.model import ModelCall
from agent_magics.agents.turns.compaction import compacted
from agent_magics.agents.turns.figures import with_figures
from agent_magics.agents.turns.handoffs import HandedOff, with_handoffs_in_words
from agent_magics.agents.turns.stop_step import approve_own_tools
from agent_magics.agents.turns.tool_step import tool_step, tools_of
from agent_magics.agents.turns.turn import Turn
from agent_magics.agents.turns.until import may_end
from agent_magics.core import links
from agent_magics.core.errors import ModelError
from agent_magics.core.fences import fenced_lines
from agent_magics.core.history import HistoryItem
from agent_magics.core.ids import digest
from agent_magics.core.messages import Message, Reply
from agent_magics.core.redaction import clean
from agent_magics.core.scripts import UNSPACED
from agent_magics.models.config import tool_name
from agent_magics.models.prompt import Request
from agent_magics.tools import digests
from agent_magics.tools.toolsets import Tool

if TYPE_CHECKING:
    from agent_magics.agents.reply_schema import ReplySchema


def model_step(turn: Turn) -> Message | None:
    """An agent that runs its own tools stays in this step until its model answers in words."""
    agent = turn.agent
    if not agent.model_settings():
        return None
    while True:
        if turn.is_under_way and turn.received_calls and (results := approve_own_tools(turn) or tool_step(turn)):
            turn.set_aside(results)
            if results.handoff and turn.rules.team:
                raise HandedOff
            turn.filter_history()
        is_out_of_rounds = 0 < agent.own_tool_rounds <= _rounds_so_far(turn)
        message = turn.as_edited(_speak(turn, with_tools=not is_out_of_rounds))
        turn.regenerate = False
        if is_out_of_rounds:
            message = replace(message, content=message.content or "", tool_calls=(), parts=())
        if message.tool_calls and agent.own_tool_rounds:
            turn.set_aside(message)
        elif message.tool_calls or may_end(turn, message, is_last_try=is_out_of_rounds):
            return message


def _rounds_so_far(turn: Turn) -> int:
    return sum(bool(message.tool_results) for message in turn.own_work())


def _speak(turn: Turn, with_tools: bool) -> Message:
    agent, rules, schema = turn.agent, turn.rules, schema_of(turn.agent)
    tools = tools_of(turn)
    request = _request(turn, tools if with_tools else [], schema)
    call_for, compaction = _call_maker(turn, request, tools, with_tools), None
    if agent.compactor:
        request, compaction = compacted(turn, request, call_for)
    reply = call_for(request).reply()
    metadata: dict[str, Any] = {}
    if any(verdict.replaces_output for verdict in reply.verdicts):
        schema = None if schema and schema.problem_with(reply.content or "") else schema  # no model can mend that
    if schema and not reply.tool_calls:
        reply = _corrected(agent.name, reply, schema, request, call_for)
        metadata = {} if reply.tool_calls else schema.parse(reply.content or "")
    content = reply.content
    if content and rules.style != "pair" and not schema:
        names = {member.name for member in rules.members} | {item.message.name for item in request.history[-50:]}
        if (content := own_part(content, agent.name, names - {""})) != reply.content:
            metadata["raw"] = reply.content
    return Message(
        agent.name,
        content,
        "model",
        metadata=metadata,
        tool_calls=reply.tool_calls,
        origin=reply.usage.origin,
        reply=reply,
        verdicts=reply.verdicts,
        compaction=compaction,
        unread_links=_unread_links(turn, content or ""),
    )


def _unread_links(turn: Turn, text: str) -> tuple[str, ...]:
    if not (turn.context.log and "://" in text and any("read_page" in one.names for one in turn.agent.lazy_toolsets)):
        return ()
    read = {links.comparable(page) for result in turn.context.log.outermost.tool_results for page in result.pages}
    return tuple(address for address in links.addresses_in(text) if links.comparable(address) not in read)


def _request(turn: Turn, tools: Sequence[Tool], schema: ReplySchema | None) -> Request:
    agent, rules, history = turn.agent, turn.rules, turn.history.items
    history = with_figures(history) if agent.sees_figures else history
    history = with_handoffs_in_words(history, agent.name) if rules.team else history
    runners = [member for member in rules.participants if member.code and member is not agent]
    workspaces = [space for member in runners if (space := member.state.workspace)]
    offered = {tool.name: tool.schema for tool in tools if tool.schema}
    built_in = (name for toolset in agent.lazy_toolsets if toolset.has_fixed_tools for name in toolset.names)
    system = [agent.state.system_message]
    if any(runner.code and runner.code.is_for_notebook for runner in runners):
        system.append(prompts.ABOUT_NOTEBOOK)
    if rules.style != "pair":
        system.append(prompts.IN_COMPANY.format(name=agent.name))
    return Request(
        clean("\n\n".join(filter(None, system))),
        history,
        agent.name,
        rules.style,
        data_description=clean(
            "\n".join(dict.fromkeys(space.data_description for space in workspaces if space.data_description))
        ),
        previews=lambda: list(dict.fromkeys(preview for space in workspaces for preview in space.previews)),
        tools=list(offered.values()),
        built_in_tools=[*built_in, *["update_plan"] * agent.keeps_plan],
        schema=schema.json_schema if schema else None,
    )


def _call_maker(turn: Turn, request: Request, tools: Sequence[Tool], with_tools: bool) -> Callable[..., ModelCall]:
    """`ModelCall.of`, with all that the call is known by. The agents that may run its tool calls add their guards."""
    context, agent, system = turn.context, turn.agent, turn.agent.state.system_message
    lazy = sorted({name for toolset in agent.lazy_toolsets for name in toolset.names if with_tools})
    runners = [] if agent.own_tool_rounds else [one.name for one in turn.rules.participants]
    schema = request.schema and digest(json.dumps(request.schema, sort_keys=True), 8)
    options: dict[str, Any] = {"--assistant": prompts.ASSISTANT in system, "--schema": schema}
    options["--compact"] = agent.compactor.tokens if agent.compactor else 0
    options |= {flag: value for one in agent.lazy_toolsets for flag, value in one.definition(context).items()}
    return functools.partial(
        ModelCall.of,
        context,
        agent,
        turn.partner,
        oversight=turn.oversight | rules_for_calls(context, runners, turn.rules.participants),
        kind="reply",
        system=prompts.written_by_user(system),
        tools=[*map(tool_name, request.tools), *lazy],
        inputs=turn.rules.fingerprints,
        regenerate=turn.regenerate,
        definition=options | digests.of_tools(tools),
        with_lazy_tools=bool(lazy),
    )


def schema_of(agent: BaseAgent) -> ReplySchema | None:
    model = agent.model_settings()
    if not (model and model.response_format):
        return None
    from agent_magics.agents.reply_schema import ReplySchema  # it needs pydantic, which is slow to import

    return ReplySchema(model.response_format)


def _corrected(
    name: str, reply: Reply, schema: ReplySchema, request: Request, call_for: Callable[..., ModelCall]
) -> Reply:
    if not (problems := schema.problem_with(reply.content or "")):
        return reply
    added = [
        HistoryItem.written("assistant", reply.content, name),
        HistoryItem.written("user", prompts.WRONG_SHAPE.format(problems=problems), key="(correction)"),
    ]
    whole = request.uncompacted and [*request.uncompacted, *added]
    request = replace(request, history=[*request.history, *added], uncompacted=whole, is_correction=True)

    def fits(new: Reply) -> bool:
        return bool(new.tool_calls) or not schema.problem_with(new.content or "")

    reply = call_for(request, is_usable=fits).reply()
    if not fits(reply):
        fix = "Raise --max-tokens." if reply.truncated else "Simplify the schema, or use a stronger model."
        problems = schema.problem_with(reply.content or "")
        raise ModelError(f"{name}'s reply didn't fit the schema, twice ({problems}). {fix}")
    return reply


def own_part(text: str, speaker: str, names: Collection[str]) -> str:
    """The speaker's part of a reply. A model that sees `name: text` lines may go on writing them for others."""
    label = re.compile(
        rf"\**({'|'.join(map(re.escape, {speaker, *names}))})\**(?::\**(?: +|$|(?=[{UNSPACED}]))|：\** *)"
    )
    parts: list[tuple[str, list[str]]] = [(speaker, [])]
    in_code = fenced_lines(text)
    for number, line in enumerate(text.split("\n")):
        if number not in in_code and (found := label.match(line)):
            line = line[found.end() :]
            parts.append((found[1], []))
        parts[-1][1].append(line)
    if len(parts) == 1:
        return text
    said = [(name, words) for name, lines in parts if (words := "\n".join(lines).strip())]
    first = next((place for place, (name, _) in enumerate(said) if name == speaker), 0)
    end = next((place for place in range(first + 1, len(said)) if said[place][0] != speaker), len(said))
    return "\n".join(words for _, words in said[first:end])
