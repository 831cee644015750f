"""Where each library keeps its tutorials, and which of them need an outside service or a further package."""

from fnmatch import fnmatch
from typing import NamedTuple


class Library(NamedTuple):
    patterns: list[str]
    needs: dict[str, str]
    """By what they need, the patterns of the tutorials' names."""

    def need_of(self, name: str) -> str:
        name = name.removeprefix("agentchat_")
        return next(
            (need for need, names in self.needs.items() if any(fnmatch(name, one) for one in names.split())), ""
        )


_AUTOGEN = Library(
    ["website/docs/tutorial/*.ipynb", "website/docs/topics/**/*.ipynb", "notebook/*.ipynb"],
    {
        "a vector database or its package": "RetrieveChat* groupchat_RAG Async_human_input",
        "AutoGen's extra for AgentBuilder": "autobuild_* task_decomposition",
        "OpenAI's Assistants or image service": "oai_assistant_* oai_code_interpreter teachable_oai_assistants "
        "gpt_assistant_agent_function_call dalle_and_gpt4v image_generation_capability",
        "a provider's own package": "cloud-* local-ollama databricks_dbrx microsoft_fabric lmm_llava",
        "a web service, or files on the web": "MathChat agent_memory_using_zep agentops azr_ai_search "
        "function_call_with_composio memory_using_mem0 react stream surfer webcrawling_with_spider "
        "webscraping_with_apify lmm_gpt-4v groupchat_vis oai_chatgpt_gpt4 oai_completion",
        "Docker or Kubernetes": "jupyter-code-executor kubernetes-*",
        "chess": "nested_chats_chess*",
        "LLMLingua": "transform_messages_speaker_selection transforms-for-nonopenai-models",
        "another package": "agentoptimizer agenteval_cq_math custom_model group_chat_with_llamaindex_agents "
        "groupchat_finite_state_machine guidance huggingface_langchain langchain nestedchat_optiguide sql_spider "
        "video_transcript_translate_with_whisper websockets",
    },
)
_AGENTSCOPE = Library(
    ["docs/tutorial/en/src/*.py"],
    {
        "a provider's service for embeddings or speech": "task_embedding task_realtime task_tts",
        "a web service": "task_a2a task_mcp",
        "a vector database or its package": "task_rag task_long_term_memory",
        "a tokenizer's package and download": "task_prompt task_token",
        "another package": "task_eval_openjudge task_memory",
    },
)
LIBRARIES = {"autogen": _AUTOGEN, "agentscope": _AGENTSCOPE}
