"""The whole request behind a message, for a person to read."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from agent_magics.core.errors import EARLIER_CELL_GONE
from agent_magics.core.messages import Reply
from agent_magics.display import html
from agent_magics.display.html import GREY, Card, escape
from agent_magics.display.markdown.rendering import highlighted
from agent_magics.models.prompt_pictures import text_of


def request_card(reply: Reply) -> Card:
    try:
        request = reply.whole_request()
        inner = "".join(_parts(request)) if request else html.quiet(EARLIER_CELL_GONE)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        inner = html.quiet("The recording of this request is damaged.", html.RED)
    return Card(html.framed(inner, GREY), "")


def _json(value: Any) -> str:
    return highlighted(json.dumps(value, indent=2, ensure_ascii=False), "json")


def _parts(request: dict[str, Any]) -> Iterator[str]:
    settings = (f"{name}: {value}" for name, value in request["settings"].items() if len(str(value)) < 80)
    yield f"<div><b>The request</b> {html.quiet(' · '.join(settings))}</div>"
    called: dict[str, str] = {}
    for turn in request["messages"]:
        result_of = f", the result of {called.get(turn['tool_call_id'], 'a call')}" if "tool_call_id" in turn else ""
        yield f"<div>{html.quiet(turn['role'] + result_of)}</div>"
        yield html.pre(text_of(turn["content"])) if turn.get("content") else ""
        for call in turn.get("tool_calls", ()):
            name = called[call["id"]] = call["function"]["name"]
            yield html.pre(f"Calls {name}({call['function']['arguments']})")
    for tool in (tool["function"] for tool in request["tools"] or ()):
        about = f"Tool <b>{escape(tool['name'])}</b> {escape(tool.get('description', ''))}"
        yield html.fold(about, _json(tool.get("parameters", {})))
    if request["schema"]:
        yield html.fold("The reply's schema", _json(request["schema"]))
    yield html.fold("All settings", _json(request["settings"]))
