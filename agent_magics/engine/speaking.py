"""The step in which an agent's model speaks."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from agent_magics.engine import earlier_wording, gate, prompts
from agent_magics.engine.agent import Agent
from agent_magics.engine.doors.model import Call, ask_model
from agent_magics.engine.stage import Turn, calls_in
from agent_magics.errors import ModelError
from agent_magics.fences import fenced_lines
from agent_magics.messages import Message, Reply
from agent_magics.models.prompt import Request
from agent_magics.redaction import clean
from agent_magics.scripts import UNSPACED

if TYPE_CHECKING:
    from agent_magics.engine.structured import Shape


def model_step(turn: Turn) -> Message | None:
    agent = turn.agent
    if agent.llm_config is False:
        return None
    rounds = 0
    while True:
        if turn.is_under_way and (calls := calls_in(turn.received)):
            from agent_magics.engine.tools.running import run_calls

            turn.set_aside(gate.approve_own_tools(turn) or run_calls(agent.name, agent.function_map, calls))
            rounds += 1
        is_out_of_rounds = 0 < agent.own_tool_rounds <= rounds
        message = _speak(turn, with_tools=not is_out_of_rounds)
        turn.again = False
        if is_out_of_rounds:
            return replace(message, content=message.content or "", tool_calls=())
        if not (message.tool_calls and agent.own_tool_rounds):
            return message
        turn.set_aside(message)


def _speak(turn: Turn, with_tools: bool) -> Message:
    agent, stage = turn.agent, turn.stage
    config = agent.llm_config or {}
    shape = shape_of(agent)
    runners = [member for member in stage.members if member.code and member is not agent]
    workspaces = [space for member in runners if (space := member.state.workspace)]
    system = [agent.state.system_message]
    if stage.style != "pair":
        system.append(prompts.IN_COMPANY.format(name=agent.name))
    request = Request(
        clean("\n\n".join(filter(None, system))),
        turn.history,
        agent.name,
        stage.style,
        briefing=clean("\n".join(dict.fromkeys(space.briefing for space in workspaces if space.briefing))),
        previews=lambda: list(dict.fromkeys(preview for space in workspaces for preview in space.previews)),
        tools=config.get("tools") or () if with_tools else (),
        schema=shape.schema if shape else None,
    )
    call = Call(
        agent, request, "reply", clean(agent.state.system_message), stage.fingerprints(), turn.again, turn.partner
    )
    reply = ask_model(call)
    metadata: dict[str, Any] = {}
    if shape and shape.problem_with(reply.content or "") and (accepted := earlier_wording.accepted_fields(reply)):
        metadata = accepted
    elif shape and not reply.tool_calls:
        reply = _corrected(reply, shape, call)
        metadata = {} if reply.tool_calls else shape.parse(reply.content or "")
    content = reply.content
    if content and stage.style != "pair" and not shape:
        names = {member.name for member in stage.members} | {str(entry.get("name", "")) for entry in turn.history[-50:]}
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
    )


def shape_of(agent: Agent) -> Shape | None:
    config = agent.llm_config or {}
    entries = [config, *(config.get("config_list") or ())]
    wanted = next((entry["response_format"] for entry in entries if entry.get("response_format")), None)
    if wanted is None or wanted == {"type": "text"}:
        return None
    from agent_magics.engine.structured import Shape

    return Shape(wanted)


def _corrected(reply: Reply, shape: Shape, call: Call) -> Reply:
    problems = shape.problem_with(reply.content or "")
    if not problems:
        return reply
    mistake: list[dict[str, Any]] = [
        {"role": "assistant", "content": reply.content, "name": call.agent.name},
        {"role": "user", "content": prompts.WRONG_SHAPE.format(problems=problems)},
    ]
    request = replace(call.request, turns=[*call.request.turns, *mistake], is_correction=True)
    reply = ask_model(replace(call, request=request, is_usable=lambda new: not shape.problem_with(new.content or "")))
    if not reply.tool_calls and (problems := shape.problem_with(reply.content or "")):
        fix = "Raise --max-tokens." if reply.truncated else "Simplify the schema, or use a stronger model."
        raise ModelError(f"{call.agent.name}'s reply didn't fit the schema, twice ({problems}). {fix}")
    return reply


def own_part(text: str, speaker: str, names: Collection[str]) -> str:
    """A model that sees `name: text` lines may go on writing them for others."""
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
