"""A scripted model that does whatever a request makes possible: it fills a schema, calls a tool, or writes a file."""

import json
import re
from typing import Any

from tests.support.server import text_of

_FILE = re.compile(r"\b[\w-]+\.(?:png|jpg|csv)\b")
_WRITE_FILES = """```python
from PIL import Image
for name in {names}:
    open(name, "w").write("a,b") if name.endswith(".csv") else Image.new("RGB", (8, 8)).save(name)
```"""


def filled(schema: dict[str, Any], root: dict[str, Any], items: int = 1) -> Any:
    """The simplest value that fits, with that many items in a list."""
    if "$ref" in schema:
        return filled(root["$defs"][schema["$ref"].rpartition("/")[2]], root, items)
    if choices := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
        return filled(choices[0], root, items)
    if "const" in schema or "enum" in schema:
        return schema["const"] if "const" in schema else schema["enum"][0]
    match schema.get("type"):
        case "object":
            return {name: filled(field, root, items) for name, field in schema.get("properties", {}).items()}
        case "array":
            return [filled(schema.get("items", {}), root, items)] * schema.get("minItems", items)
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
    return "1"


def reply_to(request: dict[str, Any]) -> dict[str, Any] | str:
    messages = request["messages"]
    last, has_spoken = text_of(messages[-1]["content"]), any(one["role"] == "assistant" for one in messages)
    if request.get("tools") and not any(one["role"] == "tool" for one in messages):
        tool = request["tools"][0]["function"]
        schema = tool.get("parameters") or {"type": "object"}
        return {"calls": [(tool["name"], json.dumps(filled(schema, schema)))]}
    if wanted := request.get("response_format"):
        schema = wanted.get("json_schema", {}).get("schema", {"type": "object"})
        return json.dumps(filled(schema, schema))
    if (names := sorted(set(_FILE.findall(last)))) and "exitcode" not in last:
        return _WRITE_FILES.format(names=names)
    return "That is all. TERMINATE" if has_spoken else "Here is a first answer."
