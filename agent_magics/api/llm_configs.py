"""Reads the `llm_config`, the config list and the cache that a program passes in."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from agent_magics.api.session import ignore, the_session
from agent_magics.core.errors import UsageError
from agent_magics.models.config import EditableConfig, parse
from agent_magics.models.config_files import CONFIG_LIST
from agent_magics.models.config_list import read_config_list
from agent_magics.storage.cache import CacheChoice

within_blocks: ContextVar[tuple[Mapping[str, Any], ...]] = ContextVar("llm_config", default=())
"""The configs whose `with` blocks are open. The innermost is for an agent that is given none."""


def config_list_from_json(
    env_or_file: str | os.PathLike[str] = CONFIG_LIST,
    file_location: str | os.PathLike[str] | None = "",
    filter_dict: Mapping[str, Any] | None = None,
) -> list[dict[str, Any]]:
    """Reads a list of models, for `llm_config={"config_list": ...}`.

    Args:
        env_or_file: A variable that holds the JSON or a path. If there is none of this name, a file.
        file_location: The folder of that file.
        filter_dict: Keeps only the entries that match, as `filter_config` does.
    """
    override = the_session().settings.get("override")
    return read_config_list(os.fspath(env_or_file), Path(file_location or ""), filter_dict, override)


def own_config(llm_config: Any) -> EditableConfig:
    """A copy, so that tools registered on one agent don't appear on all that share the dict."""
    config = EditableConfig(blocks[-1] if llm_config is None and (blocks := within_blocks.get()) else llm_config)
    ignore("llm_config", config.settings.unsupported_keys() if config.settings else ())
    return config


def model_from(spec: str | None, llm_config: Any, sampling: Mapping[str, Any], schema: Any) -> dict[str, Any]:
    """The `llm_config` that an agent's options amount to."""
    if spec is not None and llm_config is not None:
        raise UsageError("--model and --llm-config both name the model. Drop one.")
    given = {} if spec is None and llm_config is None else llm_config if spec is None else spec
    if isinstance(given, str):
        from agent_magics.models.endpoints import entry_for

        given = entry_for(given)
    if not (model := parse(given) if isinstance(given, Mapping | list) else None):
        raise UsageError(f"A model is a spec, a dict or a config list, not a {type(given).__name__}.")
    if schema is not None:
        from agent_magics.agents.reply_schema import ReplySchema

        ReplySchema(schema)
    return model.with_options(**sampling, response_format=schema).as_llm_config()


def choice_of(cache: Any) -> CacheChoice | None:
    """The cache that a `Cache`, or any object with `get` and `set`, stands for."""
    if isinstance(choice := getattr(cache, "choice", None), CacheChoice):
        return choice
    if callable(getattr(cache, "get", None)) and callable(getattr(cache, "set", None)):
        return CacheChoice("own", cache)
    ignore("A cache needs get and set", {"cache": cache})
    return None
