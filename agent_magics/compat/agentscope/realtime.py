"""AgentScope's models for live speech, which are left out."""

from agent_magics.compat.agentscope.left_out import placeholder

DashScopeRealtimeModel = placeholder("agentscope.realtime.DashScopeRealtimeModel")
GeminiRealtimeModel = placeholder("agentscope.realtime.GeminiRealtimeModel")
OpenAIRealtimeModel = placeholder("agentscope.realtime.OpenAIRealtimeModel")
