"""A scripted model that fills any schema, calls a tool once for each question, and never says the same twice."""

import itertools
import json
import re

from benchmarks.tutorials.model import filled

_ID = re.compile(r"<\w+ id=([\w-]+)")
_PATCH = {"op": "add", "path": "/note", "value": "1"}
_numbers = itertools.count(1)


def reply_to(request):
    messages, tools = request["messages"], [tool["function"] for tool in request.get("tools", ())]
    if tools and (request.get("tool_choice") == "required" or messages[-1]["role"] != "tool"):
        schema = tools[0]["parameters"]
        arguments = filled(schema, schema)
        if "json_doc_id" in arguments:  # as a real model does, it copies the id of what it changes from its prompt
            arguments |= {"json_doc_id": [*_ID.findall(str(messages)), "0"][0], "patches": [_PATCH]}
        return {"calls": [(tools[0]["name"], json.dumps(arguments))]}
    if wanted := request.get("response_format"):
        schema = wanted.get("json_schema", {}).get("schema", {"type": "object"})
        return json.dumps(filled(schema, schema, items=2))
    return f"This is answer {next(_numbers)}."


def vectors_for(request):
    return {"status": 200, "body": {"data": [{"embedding": [len(text) % 7, 1.0]} for text in request["input"]]}}
