"""Which of our modules stands for each of classic AutoGen's, and what to use for the names that are left out."""

_CONTRIB = "agentchat.contrib"
_CAPABILITIES = f"{_CONTRIB}.capabilities"
_STANDS_FOR = {
    "names": [
        *("", "agentchat", "agentchat.agent", "agentchat.assistant_agent", "agentchat.chat"),
        *("agentchat.conversable_agent", "agentchat.groupchat", "agentchat.user_proxy_agent"),
        *("oai", "oai.client", "oai.openai_utils", "llm_config"),
        *("cache", "cache.abstract_cache_base", "cache.cache", "cache.in_memory_cache"),
        *("coding", "coding.base", "coding.func_with_reqs", "coding.markdown_code_extractor"),
        *("coding.docker_commandline_code_executor", "coding.local_commandline_code_executor"),
    ],
    "code_utils": ["code_utils"],
    "runtime_logging": ["runtime_logging"],
    "contrib": [_CONTRIB, _CAPABILITIES],
    "contrib.multimodal": [
        *(f"{_CONTRIB}.img_utils", f"{_CONTRIB}.multimodal_conversable_agent"),
        f"{_CAPABILITIES}.vision_capability",
    ],
    "contrib.retrieval": [
        f"{_CONTRIB}.retrieve_assistant_agent",
        f"{_CONTRIB}.retrieve_user_proxy_agent",
        "retrieve_utils",
    ],
    "contrib.society_of_mind": [f"{_CONTRIB}.society_of_mind_agent"],
    "contrib.teachability": [f"{_CAPABILITIES}.teachability"],
    "contrib.transforms": [
        f"{_CAPABILITIES}.{part}" for part in ("agent_capability", "transform_messages", "transforms")
    ],
}
MODULES = {
    f"autogen.{theirs}".removesuffix("."): f"agent_magics.compat.autogen.{ours}"
    for ours, listed in _STANDS_FOR.items()
    for theirs in listed
}

_SWARM_NAMES = ("SwarmAgent", "SwarmResult", "initiate_swarm_chat", "register_hand_off", "AfterWork", "OnCondition")
_INSTEAD = {
    "Give the agent handoff=[...], or use a GroupChat. See docs/tools.md.": [
        *(f"{package}{name}" for package in ("", "agentchat.") for name in _SWARM_NAMES),
        *("agentchat.group", "agentchat.initiate_group_chat", "agentchat.run_group_chat", f"{_CONTRIB}.swarm_agent"),
    ],
    "Define the agents yourself, or ask a model for their roles with response_format.": [f"{_CONTRIB}.agent_builder"],
    "Score chats with --check. See docs/experiments.md.": [f"{_CONTRIB}.agent_eval", f"{_CONTRIB}.agent_optimizer"],
    "Use AssistantAgent, with docs= for files and a UserProxyAgent for code.": [f"{_CONTRIB}.gpt_assistant_agent"],
    "Use a UserProxyAgent, which runs Python in the sandbox.": [f"{_CONTRIB}.math_user_proxy_agent", "math_utils"],
    "Use MultimodalConversableAgent, with a model that sees.": [f"{_CONTRIB}.llava_agent"],
    "Give the agent web=True. See docs/long-work.md.": [f"{_CONTRIB}.web_surfer", "browser_utils"],
    "Give RetrieveUserProxyAgent a docs_path. It needs no database.": [f"{_CONTRIB}.vectordb", "retrieve_utils"],
    "Use compact=TOKENS, MessageTokenLimiter, or a class of your own with apply_transform.": [
        *(f"{_CAPABILITIES}.text_compressors", f"{_CAPABILITIES}.transforms", "token_count_utils"),
    ],
    "Write a tool that returns a picture. See docs/documents.md.": [f"{_CAPABILITIES}.generate_images"],
    "Use LocalCommandLineCodeExecutor or, to keep variables between blocks, %%agent --stateful.": [
        *("coding.jupyter", "coding.kubernetes"),
    ],
    "Use OpenAIWrapper, with the provider's name as api_type. See docs/providers.md.": [
        *("oai", "Completion", "ChatCompletion", "code_utils.generate_code"),
    ],
    "Wrap your client in agent_magics.ScriptedModel(function).": ["ModelClient", "oai.ModelClient"],
    "Use Cache.disk(), or an object of your own with get and set.": ["cache"],
    "Use agent_magics.listen(function).": ["io", "logger", "runtime_logging", "events"],
    "A result's widget() draws who spoke to whom.": ["graph_utils"],
    "Pass plain functions, or LangChain's or smolagents' tools, in tools=.": ["function_utils", "tools", "interop"],
    "Give the agent mcp=. See docs/mcp.md.": ["mcp"],
}
LEFT_OUT = {f"autogen.{name}": advice for advice, names in _INSTEAD.items() for name in names}
