"""Which of AgentScope's modules are here, and what to use in place of the others. This file imports nothing."""

_PARTS = ["agent", "formatter", "memory", "message", "model", "pipeline", "tool"]
MODULES = {
    "agentscope": "agent_magics.api.agentscope",
    **{f"agentscope.{part}": f"agent_magics.api.agentscope.{part}" for part in _PARTS},
}
LEFT_OUT = {
    "agentscope.rag": "To let an agent search documents, make it with `%%agent NAME --docs FOLDER`.",
}
