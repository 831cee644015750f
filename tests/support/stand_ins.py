"""Servers that refuse what each provider is documented, or reported, to refuse, and stream as it does."""

import json
import re

from tests.support.server import Server, delta, error, usage_of

KEY = "sk-stand-in-0123456789abcdef"
SIGNATURE = {"google": {"thought_signature": "opaque"}}
DETAILS = [{"type": "reasoning.text", "index": 0, "text": "Hmm. So.", "signature": "opaque"}]
ECHOED = {"deepseek": "reasoning_content", "openrouter": "reasoning_details", "ollama": "reasoning"}


def past_calls(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def json_mode(body):
    return body.get("response_format", {}).get("type")


def openai_rules(body):
    return {
        "Unsupported parameter: use the newer token limit": "max_tokens" in body,
        "This model only samples by default": "temperature" in body,
        "Function tools need another effort": "tools" in body and body.get("reasoning_effort") != "none",
    }


RULES = {
    "openai": openai_rules,
    "azure": openai_rules,
    "gemini": lambda body: {
        "A call lacks its signature": any(
            message["tool_calls"][0].get("extra_content") != SIGNATURE for message in past_calls(body)
        )
    },
    "dashscope": lambda body: {"Only streams": not body.get("stream"), "No schemas": json_mode(body) == "json_schema"},
    "ollama": lambda body: {
        "No such field": "max_completion_tokens" in body or "tool_choice" in body,
        "Reasoning must come back": any(message.get("reasoning") != "Hmm. So." for message in past_calls(body)),
    },
    "vllm": lambda body: {"Past arguments are parsed": not all(
        isinstance(json.loads(call["function"]["arguments"]), dict)
        for message in past_calls(body)
        for call in message["tool_calls"]
    )},
    "mistral": lambda body: {
        "No such field": "max_completion_tokens" in body,
        "extra_forbidden: stream_options": "stream_options" in body,
        "Ids are nine letters or digits": any(
            not re.fullmatch("[A-Za-z0-9]{9}", call["id"])
 for message in past_calls(body)
 for call in message["tool_calls"]
        ),
    },
    "deepseek": lambda body: {
        "No such field": "max_completion_tokens" in body or json_mode(body) == "json_schema",
        "Reasoning must come back": any(message.get("reasoning_content") != "Hmm. So." for message in past_calls(body)),
    },
    "openrouter": lambda body: {
        "Details must come back whole": any(message.get("reasoning_details") != DETAILS for message in past_calls(body))
    },
    "groq": lambda body: {"Schemas can't stream": json_mode(body) == "json_schema"},
}  # fmt: skip


class StandIn(Server):
    def __init__(self, provider):
        super().__init__()
        self.provider = provider

    def refusal(self, body, headers, path):
        given = headers["api-key"] if self.provider == "azure" else headers["Authorization"].removeprefix("Bearer ")
        if self.provider != "ollama" and given != KEY:
            return error(401, f"Incorrect API key provided: {given}")
        if body["model"] == "retired":
            return error(404, "The model `retired` does not exist", code="model_not_found")
        own = ECHOED.get(self.provider)
        broken = [why for why, is_broken in RULES[self.provider](body).items() if is_broken]
        for message in body["messages"]:
            broken += message.keys() - {"role", "content", "tool_calls", "tool_call_id", own}
        return error(400, broken[0]) if broken else super().refusal(body, headers, path)

    def chunks(self, reply):
        for piece in ("Hmm.", " So."):
            if self.provider == "mistral":
                yield delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": piece}]}])
            elif self.provider == "openrouter":
                yield delta(reasoning=piece, reasoning_details=[{"type": "reasoning.text", "index": 0, "text": piece}])
            else:
                yield delta(
                    **{"reasoning" if self.provider in ("ollama", "vllm", "groq") else "reasoning_content": piece}
                )
        if self.provider == "openrouter":
            yield delta(reasoning_details=[{"type": "reasoning.text", "index": 0, "signature": "opaque"}])
        if self.provider == "gemini" and "calls" in reply:
            for number, (name, arguments) in enumerate(reply["calls"]):
                call = {"id": "", "function": {"name": name, "arguments": arguments}}
                yield delta(tool_calls=[call | ({} if number else {"extra_content": SIGNATURE})])
            yield delta("stop") | {"usage": usage_of(reply)}
            return
        for chunk in super().chunks(reply):
            yield {"choices": [], "x_groq": chunk} if self.provider == "groq" and "usage" in chunk else chunk
