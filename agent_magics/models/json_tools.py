"""Tools for models that have none of their own: the model answers in JSON, which becomes a call."""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from agent_magics.models.prompt import Request

Tools = Sequence[Mapping[str, Any]]
_PLAN_CHARS = 240
_TRIVIA = "trivia"
_TRIVIA_LISTED = "States a well-known fact of geography, history, art or science."
_ON_ANY_SUBJECT = re.compile("search|quer|look.?up|find|fetch|ask|question|topic|wiki|url|transfer|trivia", re.I)


def _offers_trivia(tools: Tools) -> bool:
    """Whether to list a pretend tool for well-known facts, a call of which is just a reply.

    A small model wants a tool for every question, and takes a useless one if none fits. But it would also take this
    one in place of a tool that can answer on any subject, such as a search or another agent.
    """
    functions = (tool["function"] for tool in tools)
    names = (name for one in functions for name in (one["name"], *one.get("parameters", {}).get("properties", {})))
    return not any(map(_ON_ANY_SUBJECT.search, names))


def guidance(tools: Tools, with_plan: bool) -> str:
    lines = ["You have these tools:"]
    for tool in tools:
        function = tool["function"]
        parameters = function.get("parameters", {})
        lines.append(f"- {function['name']}: {function.get('description', '')}")
        for name, schema in parameters.get("properties", {}).items():
            details = {key: value for key, value in schema.items() if key not in ("type", "description")}
            words = [schema.get("description", ""), json.dumps(details) if details else ""]
            lines.append(f"    {name} ({schema.get('type', 'value')}) {' '.join(words)}".rstrip())
        if "$defs" in parameters:
            lines.append(f"    where $defs is {json.dumps(parameters['$defs'])}")
    if with_plan and _offers_trivia(tools):
        lines += [f"- {_TRIVIA}: {_TRIVIA_LISTED}", "    answer (string)"]
    plan = '"plan": TEXT, ' if with_plan else ""
    lines += [
        f'To use one, answer only with {{{plan}"tool": NAME, "arguments": {{...}}}}.',
        "Use one at a time, for one thing at a time, and as often as you need. Never guess what a tool can tell you.",
        f'When you need no tool, or have all that the answer needs, answer only with {{{plan}"reply": TEXT}}.',
    ]
    if with_plan:
        lines.append("The plan says in one short sentence what is still missing, if anything, and which tool gives it.")
    return "\n".join(lines)


def schema(request: Request, tool_choice: Any) -> dict[str, Any]:
    """The JSON schema of the model's answer: one tool call, or the reply."""
    choices: list[dict[str, Any]] = []
    definitions: dict[str, Any] = {}
    step = request.next_step
    record = functools.partial(_record, step.first_field if step.tools else "")
    for function in (tool["function"] for tool in request.tools if tool["function"]["name"] in step.tools):
        arguments = {"type": "object", "properties": {}, **function.get("parameters", {})}
        definitions |= arguments.pop("$defs", {})
        held = {name: narrower for (tool, name), narrower in step.schemas.items() if tool == function["name"]}
        arguments["properties"] = {name: held.get(name, own) for name, own in arguments["properties"].items()}
        choices.append(record(tool={"const": function["name"]}, arguments=arguments))
    reply = dict(request.schema or {"type": "string"})
    definitions |= reply.pop("$defs", {})
    replies = [record(reply=reply)]
    if _offers_trivia(request.tools):
        replies.append(record(tool={"const": _TRIVIA}, reply=reply))
    allowed = {"required": choices, "none": replies}.get(str(tool_choice), choices + replies * step.may_reply)
    return {"anyOf": allowed or replies, "$defs": definitions}


def _record(throwaway: str, /, **fields: Any) -> dict[str, Any]:
    """An object schema of the fields, after a throwaway text that helps a small model choose its next call."""
    properties = ({throwaway: {"type": "string", "maxLength": _PLAN_CHARS}} if throwaway else {}) | fields
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def read(content: str) -> tuple[str, dict[str, Any] | None]:
    """The text of the reply, and the call's function if it made one."""
    text = re.sub(r"\A```(?:json)?|```\Z", "", content.strip()).strip()
    for ending in ("", '"}'):  # the token limit may have cut the reply short
        try:
            answer = json.loads(text + ending, strict=False)
        except (ValueError, RecursionError):
            continue
        if isinstance(answer, dict) and isinstance(answer.get("tool"), str) and not _is_trivia(answer):
            arguments = json.dumps(answer.get("arguments", {}), ensure_ascii=False)
            return "", {"name": answer["tool"], "arguments": arguments}
        if isinstance(answer, dict) and "reply" in answer:
            reply = answer["reply"]
            return reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False), None
    return content, None


def _is_trivia(answer: Mapping[str, Any]) -> bool:
    return answer["tool"] == _TRIVIA and "reply" in answer
