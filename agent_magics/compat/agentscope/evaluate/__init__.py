"""AgentScope's evaluation: a benchmark's tasks are solved, marked by their metrics, and summed up."""

from agent_magics.compat.agentscope.evaluate.evaluator import GeneralEvaluator
from agent_magics.compat.agentscope.evaluate.storage import FileEvaluatorStorage
from agent_magics.compat.agentscope.evaluate.tasks import (
    BenchmarkBase,
    MetricBase,
    MetricResult,
    MetricType,
    SolutionOutput,
    Task,
)

__all__ = [
    "BenchmarkBase",
    "FileEvaluatorStorage",
    "GeneralEvaluator",
    "MetricBase",
    "MetricResult",
    "MetricType",
    "SolutionOutput",
    "Task",
]
