"""Stands in for the keys that aren't set, since libraries refuse to start without one."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from agent_magics.api.capture import hosts
from agent_magics.api.capture.patches import Patches
from agent_magics.models.keys import PLACEHOLDER

_OTHER_LOGINS = {"anthropic": ("ANTHROPIC_AUTH_TOKEN",), "gemini": ("GOOGLE_GENAI_USE_VERTEXAI",)}
"""Variables that log in without a key, which a placeholder would overrule."""
_MODEL_KEYS = [name for provider in hosts.HOSTED for name in provider.keys]


def install(patches: Patches) -> None:
    def let_file_win(real: Any) -> Callable[..., Any]:
        def set_variables(dotenv: Any) -> Any:
            _remove(name for name, value in dotenv.dict().items() if value)
            return real(dotenv)

        return set_variables

    def without_placeholder(real: Any) -> Callable[..., Any]:
        """The hub's downloads go through a client of their own, which no hook sees."""
        return lambda token: (
            None if PLACEHOLDER in ((found := real(token)) or "") and not isinstance(token, str) else found
        )

    patches.when_imported(
        "dotenv.main", lambda main: patches.wrap(main.DotEnv, "set_as_environment_variables", let_file_win)
    )
    patches.when_imported(
        "huggingface_hub.utils._headers",
        lambda headers: patches.wrap(headers, "get_token_to_send", without_placeholder),
    )


def refresh(*, is_replaying: bool) -> None:
    """Sets a placeholder for each key that has no real value under any of its names."""
    for provider in hosts.HOSTED:
        is_logged_in = any(map(_is_real, _OTHER_LOGINS.get(provider.name, ())))
        _set(provider.keys, is_wanted=not (is_logged_in or (provider is hosts.HUGGING_FACE and _has_hub_login())))
    _set(hosts.TRACE_KEYS, is_wanted=True)
    for name in hosts.SERVICE_KEYS:
        _set((name,), is_wanted=is_replaying)


def remove_all() -> None:
    _remove([*_MODEL_KEYS, *hosts.TRACE_KEYS, *hosts.SERVICE_KEYS])


def has_no_model_key() -> bool:
    return not any(map(_is_real, _MODEL_KEYS))


def _set(names: tuple[str, ...], *, is_wanted: bool) -> None:
    if not is_wanted or any(map(_is_real, names)):
        _remove(names)
        return
    for name in (name for name in names if not _is_placeholder(name)):
        os.environ[name] = ("hf_" if names is hosts.HUGGING_FACE.keys else "") + PLACEHOLDER  # its library checks that
        os.unsetenv(name)  # it stays in `os.environ`, and programs that the kernel starts don't get it


def _remove(names: Iterable[str]) -> None:
    for name in names:
        if _is_placeholder(name):
            del os.environ[name]


def _is_real(name: str) -> bool:
    return bool(os.environ.get(name, "").strip()) and not _is_placeholder(name)


def _is_placeholder(name: str) -> bool:
    return PLACEHOLDER in os.environ.get(name, "")


def _has_hub_login() -> bool:
    with contextlib.suppress(OSError, RuntimeError):
        home = os.environ.get("HF_HOME") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
        return Path(os.environ.get("HF_TOKEN_PATH") or Path(home, "token")).expanduser().is_file()
    return False
