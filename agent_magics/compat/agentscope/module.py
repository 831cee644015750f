"""AgentScope's objects whose state can be saved as plain data."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from agent_magics.core.errors import UsageError


class MissingState(UsageError, KeyError):
    """A KeyError, as AgentScope raises, whose text is not put in quotes."""

    __str__ = Exception.__str__


class _Conversion(NamedTuple):
    to_json: Callable[[Any], Any] | None
    from_json: Callable[[Any], Any] | None


class StateModule:
    """Its state is the attributes that it registers, and every attribute that is itself a `StateModule`."""

    _registered_state: Mapping[str, _Conversion] = {}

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
        self._registered_state = {**self._registered_state, attr_name: _Conversion(custom_to_json, custom_from_json)}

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
