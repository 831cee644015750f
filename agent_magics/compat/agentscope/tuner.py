"""What AgentScope's workflow and judge functions return. Training on them is left out."""

from __future__ import annotations

from typing import Any

import pydantic


class WorkflowOutput(pydantic.BaseModel):
    reward: float | None = None
    response: Any = None
    metrics: dict[str, float] | None = None


class JudgeOutput(pydantic.BaseModel):
    reward: float
    metrics: dict[str, float] | None = None
