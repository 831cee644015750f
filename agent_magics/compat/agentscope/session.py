"""Saves the states of agents and other objects, and loads them again.

A session's file is stored user data, in AgentScope's own layout: one JSON object with each state under its name.
`tests/data/agentscope/` keeps samples, which every release must open.
"""

from __future__ import annotations

import copy
import json
import os
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any

from agent_magics.api.session import notify
from agent_magics.compat.agentscope.module import StateModule
from agent_magics.core.errors import MissingFileError, UsageError, one_line
from agent_magics.core.files import write_atomically
from agent_magics.core.ids import new_id


class SessionBase(ABC):
    """The base of a store of your own for sessions."""

    @abstractmethod
    async def save_session_state(self, session_id: str, user_id: str = "", **modules: StateModule) -> None: ...

    @abstractmethod
    async def load_session_state(
        self, session_id: str, user_id: str = "", allow_not_exist: bool = True, **modules: StateModule
    ) -> None: ...


class _Damaged(UsageError):
    """The file is there, and holds no session."""


class JSONSession(SessionBase):
    """Keeps each session in a JSON file in `save_dir`."""

    def __init__(self, save_dir: str | os.PathLike[str] = "./") -> None:
        self.save_dir = save_dir

    def _path(self, session_id: str, user_id: str) -> Path:
        name = f"{user_id}_{session_id}" if user_id else str(session_id)
        if not name or set(name) & set("/\\\0"):
            raise UsageError(f"{name!r:.60} can't name a session's file. Use ids without slashes, and set save_dir.")
        return Path(self.save_dir, f"{name}.json").resolve()

    async def save_session_state(self, session_id: str, user_id: str = "", **modules: StateModule) -> None:
        """Replaces the session's file with the state of each object. If that fails, the old file stays whole."""
        path, states = self._path(session_id, user_id), _states_of(modules)
        try:
            text = json.dumps(states, ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise UsageError(
                f"The session wasn't saved ({one_line(error)}). Keep only plain data in messages and states."
            ) from None
        try:
            _read(path)
        except _Damaged:
            aside = path.rename(path.with_name(f"{path.name}.{new_id()}.damaged"))
            notify(f"{path.name} held no session that can be read. It is kept as {aside.name}.")
        # Half of a surrogate pair has no UTF-8, and this is also its escape in JSON.
        write_atomically(path, text.encode(errors="backslashreplace").decode())

    async def load_session_state(
        self, session_id: str, user_id: str = "", allow_not_exist: bool = True, **modules: StateModule
    ) -> None:
        """Gives each object the state that was saved under its name. If one doesn't fit, none is changed."""
        path, before = self._path(session_id, user_id), copy.deepcopy(_states_of(modules))
        if (states := _read(path)) is None:
            if allow_not_exist:
                return
            raise MissingFileError(f"There is no session file “{path}”. Check the ids and save_dir.")
        for name in (name for name in modules if name in states):
            try:
                modules[name].load_state_dict(states[name])
            except Exception as error:
                for earlier, state in before.items():
                    modules[earlier].load_state_dict(state)
                raise UsageError(f"Nothing was loaded, as {name} in {path} doesn't fit: {one_line(error)}") from error
            if isinstance(states[name], dict) and (unused := sorted(states[name].keys() - before[name].keys())):
                notify(f"{name} has no place for the saved {', '.join(unused)}. Saving it again will leave that out.")
        if missing := [name for name in modules if name not in states]:
            notify(f"{path.name} has no state for {', '.join(missing)}, only for {', '.join(states) or 'nothing'}.")


def _states_of(modules: dict[str, StateModule]) -> dict[str, Any]:
    for name, module in modules.items():
        if not hasattr(module, "state_dict"):
            raise UsageError(f"{name} is a {type(module).__name__}. A session holds agents and other StateModules.")
    return {name: module.state_dict() for name, module in modules.items()}


def _read(path: Path) -> dict[str, Any] | None:
    """None if there is no file."""
    try:
        states = json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except OSError as problem:
        raise UsageError(f"Can't read {path}: {problem.strerror}.") from None
    except (ValueError, RecursionError):
        states = None
    if not isinstance(states, dict):
        raise _Damaged(f"{path} is damaged, or is no session's file. Mend it, or use another session_id.")
    return states
