"""AgentScope's objects whose state is plain data, and the sessions that save and load it.

A session's file is stored user data, in AgentScope's own layout: one JSON object with each state under its name.
`tests/data/agentscope/` keeps samples, which every release must open.
"""

from __future__ import annotations

import copy
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from agent_magics.api.session import notify
from agent_magics.core.errors import MissingFileError, UsageError, one_line
from agent_magics.core.files import write_atomically
from agent_magics.core.ids import new_id

_Conversion = Callable[[Any], Any] | None


class MissingState(UsageError, KeyError):
    """A KeyError, as AgentScope raises, whose text is not put in quotes."""

    __str__ = Exception.__str__


class StateModule:
    """Its state is the attributes that it registers, and every attribute that is itself a `StateModule`."""

    _registered_state: Mapping[str, tuple[_Conversion, _Conversion]] = {}
    """Each attribute's conversions to and from plain data."""

    def register_state(
        self,
        attr_name: str,
        custom_to_json: Callable[[Any], Any] | None = None,
        custom_from_json: Callable[[Any], Any] | None = None,
    ) -> None:
        """Makes an attribute part of its state.

        Args:
            attr_name: The attribute, which must be set already.
            custom_to_json: Turns its value into plain data, if it isn't that.
            custom_from_json: Turns that data back into its value.
        """
        if isinstance(value := getattr(self, attr_name), StateModule):
            raise UsageError(f"{attr_name} is a StateModule, and so is part of the state already. Don't register it.")
        try:
            json.dumps(None if custom_to_json else value)
        except (TypeError, ValueError):
            raise TypeError(f"{attr_name} can't be saved as JSON. Give custom_to_json and custom_from_json.") from None
        self._registered_state = {**self._registered_state, attr_name: (custom_to_json, custom_from_json)}

    def _inner_modules(self) -> dict[str, StateModule]:
        return {name: value for name, value in vars(self).items() if isinstance(value, StateModule)}

    def state_dict(self) -> dict[str, Any]:
        """Its state, as plain data."""
        state = {name: module.state_dict() for name, module in self._inner_modules().items()}
        for name, (to_json, _) in self._registered_state.items():
            state[name] = to_json(getattr(self, name)) if to_json else getattr(self, name)
        return state

    def load_state_dict(self, state_dict: dict[str, Any], strict: bool = True) -> None:
        """Takes on a saved state.

        Args:
            state_dict: What `state_dict()` gave.
            strict: Whether a part that is missing is an error. If not, that part stays as it is.
        """
        modules = self._inner_modules()
        if strict:
            self._require(state_dict, *modules, *self._registered_state)
        for name, module in modules.items():
            if name in state_dict:
                module.load_state_dict(state_dict[name], strict)
        for name, (_, from_json) in self._registered_state.items():
            if name in state_dict:
                setattr(self, name, from_json(state_dict[name]) if from_json else state_dict[name])

    def _require(self, state_dict: Mapping[str, Any], *names: str) -> None:
        if missing := [name for name in names if name not in state_dict]:
            raise MissingState(
                f"The saved state of this {type(self).__name__} has no {', '.join(missing)}. Load it into an object "
                "like the one that saved it, or call load_state_dict with strict=False."
            )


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
