"""Replies that must fit a schema."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import pydantic

from agent_magics.engine.tools import problems_in
from agent_magics.errors import UsageError


class Shape:
    """A pydantic model, or a `response_format` as OpenAI takes it, of which only the top level is checked."""

    def __init__(self, wanted: Any) -> None:
        self._model: type[pydantic.BaseModel] | None = None
        if isinstance(wanted, type) and issubclass(wanted, pydantic.BaseModel):
            self._model, self.schema = wanted, wanted.model_json_schema()
        elif isinstance(wanted, Mapping) and wanted.get("type") == "json_object":
            self.schema = {"type": "object"}
        elif isinstance(wanted, Mapping):
            self.schema = dict(wanted.get("json_schema", {}).get("schema") or wanted)
        else:
            raise UsageError(f"A schema must be a pydantic model class, not {wanted!r:.60}.")

    def parse(self, text: str) -> dict[str, Any]:
        """The fields. Raises ValueError with what is wrong, in words for the model."""
        starts = [place for place in (text.find("{"), text.find("[")) if place >= 0]
        try:  # models like to wrap JSON in a fence or a sentence
            start = text.find("{") if self.schema.get("type") == "object" else min(starts, default=0)
            value, _ = json.JSONDecoder(strict=False).raw_decode(text, max(start, 0))
        except (ValueError, RecursionError):
            raise ValueError("it isn't valid JSON") from None
        if self._model:
            try:
                value = self._model.model_validate_json(json.dumps(value)).model_dump()
            except pydantic.ValidationError as error:
                raise ValueError(problems_in(error)) from None
        fields = value if isinstance(value, dict) else {"value": value}
        if not self._model and (missing := [name for name in self.schema.get("required", ()) if name not in fields]):
            raise ValueError(f"it lacks {', '.join(missing)}")
        return fields

    def problem_with(self, text: str) -> str:
        try:
            self.parse(text)
        except ValueError as error:
            return str(error)
        return ""
