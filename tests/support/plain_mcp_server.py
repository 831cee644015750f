"""An MCP server of the 2025 protocol, written without the package, so that it can have other servers' habits.

Its argument is JSON: each cursor's page, with "first" for the request that has none. It logs to heard.jsonl.
"""

import json
import os
import sys

pages = json.loads(sys.argv[1])


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def answer(method, parameters):
    if method == "initialize":
        about = {"name": "plain", "version": "1"}
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about}
    if method == "tools/list":
        page = pages[parameters.get("cursor", "first")]
        tools = [
            {"name": one, "inputSchema": {"type": "object"}} if isinstance(one, str) else one for one in page["tools"]
        ]
        return page | {"tools": tools}
    if parameters["name"] == "swap":
        pages["first"] = {"tools": ["added"]}
        send(method="notifications/tools/list_changed")
    told = {"tool": parameters["name"], "arguments": parameters.get("arguments"), "process": os.getpid()}
    return {"content": [{"type": "text", "text": json.dumps(told)}]}


for line in sys.stdin:
    with open("heard.jsonl", "a") as log:
        log.write(line)
    message = json.loads(line)
    parameters = message.get("params") or {}
    if parameters.get("name") == "freeze":
        sys.stdin.read()
    elif "id" in message and parameters.get("name") != "slow":
        try:
            send(id=message["id"], result=answer(message["method"], parameters))
        except KeyError:
            send(id=message["id"], error={"code": -32602 if "cursor" in parameters else -32601, "message": "Unknown"})
