"""Replies that must fit a schema."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from typing import Any

import pydantic

from agent_magics.core import json_text
from agent_magics.core.errors import UsageError
from agent_magics.tools.arguments import problems_in


class ReplySchema:
    """A pydantic model, or a `response_format` as OpenAI takes it, of which only the top level is checked."""

    def __init__(self, wanted: Any) -> None:
        self._model: type[pydantic.BaseModel] | None = None
        if isinstance(wanted, type) and issubclass(wanted, pydantic.BaseModel):
            self._model, self.json_schema = wanted, wanted.model_json_schema()
        elif isinstance(wanted, Mapping) and wanted.get("type") == "json_object":
            self.json_schema = {"type": "object"}
        elif isinstance(wanted, Mapping):
            self.json_schema = dict(wanted.get("json_schema", {}).get("schema") or wanted)
        else:
            raise UsageError(f"A schema must be a pydantic model class, not {wanted!r:.60}.")

    def parse(self, text: str) -> dict[str, Any]:
        """The fields. Raises ValueError with what is wrong, in words for the model."""
        answers, are_in_sentences = json_text.answers_in(
            text, "{" if self.json_schema.get("type") == "object" else "{["
        )
        if not answers:
            try:  # a schema may ask for a bare number or string
                answers = [json.JSONDecoder(strict=False).raw_decode(text.lstrip())[0]]
            except (ValueError, RecursionError):
                raise ValueError("it isn't valid JSON") from None
        fitting = []
        for answer in answers:
            with contextlib.suppress(ValueError):
                fitting.append(self._fields(answer))
        if are_in_sentences and any(fields != fitting[0] for fields in fitting):
            raise ValueError("it holds more than one answer")
        return fitting[0] if fitting else self._fields(answers[0])

    def _fields(self, value: Any) -> dict[str, Any]:
        if self._model:
            try:
                value = self._model.model_validate_json(json.dumps(value)).model_dump()
            except pydantic.ValidationError as error:
                raise ValueError(problems_in(error)) from None
        fields = value if isinstance(value, dict) else {"value": value}
        if not self._model and (
            missing := [name for name in self.json_schema.get("required", ()) if name not in fields]
        ):
            raise ValueError(f"it lacks {', '.join(missing)}")
        return fields

    def problem_with(self, text: str) -> str:
        try:
            self.parse(text)
        except ValueError as error:
            return str(error)
        return ""
