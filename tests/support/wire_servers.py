"""Strict stand-ins for OpenAI's Responses API and Anthropic's Messages API. They take the same scripts as Server."""

import json
import re

from tests.support.server import PROMPT_TOKENS, Server, error, usage_of

THOUGHT, SEAL = "Hmm. So.", "sealed"
CACHED, CACHE_WRITTEN = 4, 2


def pieces(text):
    return re.findall(r"\S+\s*|\s+", text)


def has_open_object(schema):
    if isinstance(schema, list):
        return any(map(has_open_object, schema))
    is_open = isinstance(schema, dict) and schema.get("type") == "object" and schema.get("additionalProperties", True)
    return is_open or (isinstance(schema, dict) and any(map(has_open_object, schema.values())))


class WireServer(Server):
    path = ""

    def refusal(self, body, headers, path):
        if path != self.path:
            return error(404, "No such route")
        if body["model"] == "retired":
            return error(404, "model: retired")
        return next((error(400, why) for why, is_broken in self.rules(body, headers).items() if is_broken), None)

    def events(self, body, reply):
        for number, event in enumerate(self.stream(body, reply)):
            yield f"event: {event['type']}\ndata: {json.dumps(self.numbered(event, number))}"

    def numbered(self, event, number):
        return event


class ResponsesServer(WireServer):
    path, wire = "/v1/responses", "responses"
    FIELDS = frozenset(
        {
            "model",
            "input",
            "stream",
            "store",
            "include",
            "tools",
            "tool_choice",
            "parallel_tool_calls",
            "text",
            "reasoning",
            "temperature",
            "top_p",
            "max_output_tokens",
            "user",
        }
    )

    def rules(self, body, headers):
        items = body["input"]
        kinds = "".join(
            {"reasoning": "r", "function_call": "c", "function_call_output": "o"}.get(item["type"]) or item["role"][0]
            for item in items
        )
        calls, outputs = (
            [item["call_id"] for item in items if item["type"] == f"function_call{end}"] for end in ("", "_output")
        )
        return {
            f"Unknown parameter: {body.keys() - self.FIELDS}": body.keys() - self.FIELDS,
            "No key": not (headers["Authorization"] or "").startswith("Bearer "),
            "It would be stored": body.get("store") is not False,
            "max_output_tokens is below minimum value": body.get("max_output_tokens", 16) < 16,
            f"A call lacks its reasoning item, or the order is wrong: {kinds}": not re.fullmatch(
                r"s?u((ra?c+o+)*au)*(ra?c+o+)*", kinds
            ),
            "Item not found": any(
                item.get("encrypted_content") != SEAL for item in items if item["type"] == "reasoning"
            ),
            "No tool output found": sorted(calls) != sorted(outputs),
            "A tool is malformed": any(
                tool.keys() - {"description"} != {"type", "name", "parameters", "strict"}
                for tool in body.get("tools", ())
            ),
        }

    def numbered(self, event, number):
        return event | {"sequence_number": number}

    def stream(self, body, reply):
        start = {"id": "resp", "object": "response", "created_at": 1, "model": body["model"], "output": []}
        start |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        yield {"type": "response.created", "response": start | {"status": "in_progress"}}
        sealed = {"encrypted_content": SEAL} if "reasoning.encrypted_content" in body.get("include", ()) else {}
        items = [{"type": "reasoning", "id": "rs", "summary": [{"type": "summary_text", "text": THOUGHT}], **sealed}]
        if "text" in reply:
            content = [{"type": "output_text", "text": reply["text"], "annotations": []}]
            items.append(
                {"type": "message", "id": "msg", "role": "assistant", "status": "completed", "content": content}
            )
        for index, (name, arguments) in enumerate(reply.get("calls", ())):
            call = {"id": f"fc_{index}", "call_id": f"call_{reply['number']}_{index}", "name": name}
            items.append({"type": "function_call", "arguments": arguments, **call})
        for index, item in enumerate(items):
            yield from self.item_events(item, {"output_index": index})
        if reply.get("then") == "error":
            failure = {"code": "server_error", "message": "upstream broke"}
            yield {"type": "response.failed", "response": start | {"status": "failed", "error": failure}}
        if "then" in reply:
            return
        usage = {
            "input_tokens": PROMPT_TOKENS,
            "output_tokens": usage_of(reply)["completion_tokens"],
            "total_tokens": 0,
        }
        usage["input_tokens_details"] = {"cached_tokens": CACHED, "cache_write_tokens": CACHE_WRITTEN}
        usage["output_tokens_details"] = {"reasoning_tokens": 0}
        reason = {"length": "max_output_tokens", "content_filter": "content_filter"}.get(reply.get("finish"))
        status = "incomplete" if reason else "completed"
        end = {"status": status, "output": items, "usage": usage, "incomplete_details": reason and {"reason": reason}}
        yield {"type": f"response.{status}", "response": start | end}

    def item_events(self, item, place):
        yield {"type": "response.output_item.added", "item": item | {"encrypted_content": "unfinished"}, **place}
        at = {"item_id": item["id"], **place}
        if item["type"] == "reasoning":
            kind, text, at = "reasoning_summary_text", THOUGHT, at | {"summary_index": 0}
        elif item["type"] == "message":
            kind, text, at = "output_text", item["content"][0]["text"], at | {"content_index": 0, "logprobs": []}
        else:
            kind, text = "function_call_arguments", item["arguments"]
        for piece in pieces(text):
            yield {"type": f"response.{kind}.delta", "delta": piece, **at}
        yield {"type": "response.output_item.done", "item": item, **place}


class AnthropicServer(WireServer):
    path, wire = "/v1/messages", "anthropic"
    FIELDS = frozenset(
        {
            "model",
            "messages",
            "system",
            "stream",
            "max_tokens",
            "cache_control",
            "tools",
            "tool_choice",
            "thinking",
            "output_config",
            "stop_sequences",
            "metadata",
        }
    )

    def rules(self, body, headers):
        messages, extra = body["messages"], sorted(body.keys() - self.FIELDS)
        blocks = [block for message in messages for block in message["content"]]
        ids = [
            [
                block.get("id") or block["tool_use_id"]
                for block in message["content"]
                if block["type"].startswith("tool_")
            ]
            for message in messages
        ]
        first_blocks = [message["content"][0] for message, used in zip(messages, ids, strict=True) if used][::2]
        schema = body.get("output_config", {}).get("format", {}).get("schema")
        return {
            f"`{(extra or [''])[0]}` is deprecated for this model.": extra,
            "No key or version": not (headers["X-Api-Key"] and headers["Anthropic-Version"])
            or headers["Authorization"],
            "max_tokens: Field required": "max_tokens" not in body,
            "They must alternate": not re.fullmatch("u(au)*", "".join(message["role"][0] for message in messages)),
            "Text blocks must be non-empty": any(
                not block["text"].strip() for block in blocks if block["type"] == "text"
            ),
            "A tool_use lacks its tool_result": any(
                sorted(ids[n]) != sorted(ids[n + 1]) for n in range(1, len(ids), 2)
            ),
            "A signed block was changed": any(
                block != {"type": "thinking", "thinking": THOUGHT, "signature": SEAL} for block in first_blocks
            ),
            "An object must be closed, and have no limits": has_open_object(schema) or "minimum" in json.dumps(schema),
        }

    def stream(self, body, reply):
        usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": 1}
        if "cache_control" in body:
            usage |= {"cache_read_input_tokens": CACHED, "cache_creation_input_tokens": CACHE_WRITTEN}
            usage["input_tokens"] -= CACHED + CACHE_WRITTEN
        message = {"id": "msg", "type": "message", "role": "assistant", "model": body["model"], "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage}}
        thoughts = [{"type": "thinking_delta", "thinking": piece} for piece in pieces(THOUGHT)]
        blocks = [
            (
                {"type": "thinking", "thinking": "", "signature": ""},
                [*thoughts, {"type": "signature_delta", "signature": SEAL}],
            )
        ]
        if "text" in reply:
            blocks.append(
                (
                    {"type": "text", "text": ""},
                    [{"type": "text_delta", "text": piece} for piece in pieces(reply["text"])],
                )
            )
        for index, (name, arguments) in enumerate(reply.get("calls", ())):
            call = {"type": "tool_use", "id": f"toolu_{reply['number']}_{index}", "name": name, "input": {}}
            blocks.append(
                (
                    call,
                    [
                        {"type": "input_json_delta", "partial_json": piece}
                        for piece in ("", arguments[:3], arguments[3:])
                    ],
                )
            )
        for index, (block, deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
            yield {"type": "ping"}
        if reply.get("then") == "error":
            yield {"type": "error", "error": {"type": "overloaded_error", "message": "upstream broke"}}
        if "then" in reply:
            return
        usual = "tool_use" if "calls" in reply else "end_turn"
        reason = {"length": "max_tokens", "content_filter": "refusal"}.get(reply.get("finish"), usual)
        written = {"output_tokens": usage_of(reply)["completion_tokens"], "input_tokens": None}
        yield {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": written}
        yield {"type": "message_stop"}
