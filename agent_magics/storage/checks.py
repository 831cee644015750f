"""What the reader refuses, since a recording is untrusted data. Each raises ValueError."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TypeVar

from agent_magics.core import limits
from agent_magics.core.messages import Shown
from agent_magics.core.parts import File
from agent_magics.core.trials import VARIED_OPTIONS
from agent_magics.sandbox.workdir import is_inside_name

T = TypeVar("T")


def json_value(text: str, kind: type[T]) -> T:
    value = json.loads(text)
    json.dumps(value, ensure_ascii=False).encode()  # refuses lone surrogates
    if not isinstance(value, kind):
        raise ValueError(f"a {kind.__name__} is expected")
    return value


def provider_fields(text: str) -> None:
    """Validates a reply's provider fields. They are sent back to a model, so they must not set a role or content."""
    fields = json_value(text or '{"message": {}, "calls": {}}', dict)
    calls = fields.get("calls")
    parts = [fields.get("message"), *(calls.values() if isinstance(calls, dict) else [None])]
    if not all(isinstance(part, dict) and part.keys().isdisjoint(("role", "content")) for part in parts):
        raise ValueError("a reply's provider fields are malformed")


def made_files(files: Sequence[File]) -> None:
    for file in files:
        if not is_inside_name(file.name):
            raise ValueError(f"the file {file.name!r} would lie outside the work dir")
    few_enough(files)


def few_enough(files: Sequence[File | Shown]) -> None:
    if sum(len(file.data or b"") for file in files) > limits.EMBEDDED_BYTES_PER_RESULT:
        raise ValueError("a code result has more files than any is recorded with")


def varied_options(models: dict[str, object]) -> None:
    if not all(isinstance(options, dict) and options.keys() <= set(VARIED_OPTIONS) for options in models.values()):
        raise ValueError("it varies something that can't be varied")


def a_pair(values: Sequence[str]) -> None:
    if len(values) != 2:
        raise ValueError("a field and a column were expected")
