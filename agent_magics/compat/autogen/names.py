"""All that `import autogen` gives. Each name is imported when it is first used."""

import importlib
from typing import Any

import agent_magics

_HOMES = {
    "caches": ["AbstractCache", "Cache", "InMemoryCache"],
    "client": ["OpenAIWrapper"],
    "code_config": ["CodeExecutor", "CodeExtractor"],
    "code_functions": ["Alias", "FunctionWithRequirements", "ImportFromModule", "with_requirements"],
    "code_utils": ["DEFAULT_MODEL", "FAST_MODEL"],
    "config_helpers": [
        *("config_list_from_dotenv", "config_list_from_models", "config_list_gpt4_gpt35", "config_list_openai_aoai"),
        *("get_config_list", "LLMConfig"),
    ],
}
_MODULE_OF = {
    **dict.fromkeys([*vars(agent_magics)["__all__"], "__version__"], "agent_magics"),
    **dict.fromkeys(agent_magics.coding.__all__, "agent_magics.coding"),
    **{name: f"{__package__}.{home}" for home, names in _HOMES.items() for name in names},
}
__all__ = [name for name in _MODULE_OF if name != "__version__"]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(name)
    return getattr(importlib.import_module(_MODULE_OF[name]), name)
