"""What a benchmark is made of."""

from __future__ import annotations

import enum
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from agent_magics.compat.agentscope.message import timestamp_now
from agent_magics.core.errors import UsageError


class MetricType(enum.StrEnum):
    CATEGORY = "category"
    NUMERICAL = "numerical"


@dataclass
class SolutionOutput:
    success: bool
    output: Any
    trajectory: list[Any]
    meta: dict[str, Any] | None = None


@dataclass
class MetricResult:
    name: str
    result: str | float
    created_at: str = field(default_factory=timestamp_now)
    message: str | None = None
    metadata: dict[str, Any] | None = None


@dataclass
class MetricBase(ABC):
    name: str
    metric_type: MetricType
    description: str | None = None
    categories: list[str] | None = None

    def __post_init__(self) -> None:
        if self.metric_type == MetricType.CATEGORY and self.categories is None:
            raise UsageError(f"The metric {self.name} sorts into categories, so give it `categories`.")

    @abstractmethod
    async def __call__(self, solution: SolutionOutput) -> MetricResult: ...


@dataclass
class Task:
    id: str
    input: Any
    ground_truth: Any
    metrics: list[MetricBase]
    tags: dict[str, str] | None = None
    metadata: dict[str, Any] | None = None

    async def evaluate(self, solution: SolutionOutput) -> list[MetricResult]:
        return [await metric(solution) for metric in self.metrics]


class BenchmarkBase(ABC):
    def __init__(self, name: str, description: str) -> None:
        self.name, self.description = name, description

    @abstractmethod
    def __iter__(self) -> Iterator[Task]: ...

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: int) -> Task: ...
