"""AgentScope's evaluation: a benchmark's tasks are solved, marked by their metrics, and summed up."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import enum
import json
import os
import statistics
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from agent_magics.api.listening import listen
from agent_magics.api.session import notify
from agent_magics.compat.agentscope.message import timestamp_now
from agent_magics.core import limits
from agent_magics.core.errors import Interrupted, UsageError, one_line
from agent_magics.core.events import Event
from agent_magics.core.files import read_text, write_atomically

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


class FileEvaluatorStorage:
    """The files of an evaluation, in AgentScope's own layout. A run goes on from those that an earlier one left."""

    def __init__(self, save_dir: str | os.PathLike[str]) -> None:
        self.save_dir = os.path.abspath(save_dir)

    def _path(self, *names: str) -> Path:
        path = Path(os.path.normpath(Path(self.save_dir, *map(str, names))))
        if not path.is_relative_to(self.save_dir):
            raise UsageError(f"{path} is outside save_dir. Give tasks and metrics plain names.")
        return path

    def _write(self, value: Any, *names: str) -> None:
        try:
            text = json.dumps(value, indent=2, ensure_ascii=False)
        except (TypeError, ValueError) as error:
            raise UsageError(f"Can't write {self._path(*names)} ({one_line(error)}). Give only plain data.") from None
        write_atomically(self._path(*names), text)

    def _read(self, *names: str) -> Any:
        try:
            return json.loads(read_text(self._path(*names), limits.RECORDING_BYTES))
        except json.JSONDecodeError:
            raise UsageError(f"{self._path(*names)} is damaged. Delete it, and that step runs again.") from None

    def save_evaluation_meta(self, meta_info: dict[str, Any]) -> None:
        self._write(meta_info, "evaluation_meta.json")

    def save_task_meta(self, task_id: str, meta_info: dict[str, Any]) -> None:
        self._write(meta_info, task_id, "task_meta.json")

    def save_solution_result(self, task_id: str, repeat_id: str, output: SolutionOutput) -> None:
        self._write(asdict(output), task_id, repeat_id, "solution.json")

    def solution_result_exists(self, task_id: str, repeat_id: str) -> bool:
        return self._path(task_id, repeat_id, "solution.json").is_file()

    def get_solution_result(self, task_id: str, repeat_id: str) -> SolutionOutput:
        return SolutionOutput(**self._read(task_id, repeat_id, "solution.json"))

    def save_solution_stats(self, task_id: str, repeat_id: str, stats: dict[str, Any]) -> None:
        self._write(stats, task_id, repeat_id, "stats.json")

    def get_solution_stats(self, task_id: str, repeat_id: str) -> dict[str, Any]:
        is_there = self._path(task_id, repeat_id, "stats.json").is_file()
        return dict(self._read(task_id, repeat_id, "stats.json")) if is_there else {}

    def save_evaluation_result(self, task_id: str, repeat_id: str, evaluation: MetricResult) -> None:
        self._write(asdict(evaluation), task_id, repeat_id, "evaluation", f"{evaluation.name}.json")

    def evaluation_result_exists(self, task_id: str, repeat_id: str, metric_name: str) -> bool:
        return self._path(task_id, repeat_id, "evaluation", f"{metric_name}.json").is_file()

    def get_evaluation_result(self, task_id: str, repeat_id: str, metric_name: str) -> MetricResult:
        return MetricResult(**self._read(task_id, repeat_id, "evaluation", f"{metric_name}.json"))

    def save_aggregation_result(self, aggregation_result: dict[str, Any]) -> None:
        self._write(aggregation_result, "evaluation_result.json")

    def aggregation_result_exists(self) -> bool:
        return self._path("evaluation_result.json").is_file()

    def get_agent_pre_print_hook(self, task_id: str, repeat_id: str) -> Callable[[Any, dict[str, Any]], None]:
        """A `pre_print` hook, which adds each message to the solution's logging.txt."""

        def log(agent: Any, arguments: dict[str, Any]) -> None:
            if not arguments.get("last"):
                return
            msg, path = arguments["msg"], self._path(task_id, repeat_id, "logging.txt")
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("a", encoding="utf-8") as file:
                for block in msg.get_content_blocks():
                    print(f"{msg.name}: {block.get('text') or json.dumps(block, ensure_ascii=False)}", file=file)

        return log


Solution = Callable[[Task, Callable[..., Any]], Awaitable[SolutionOutput]]
_ended: ContextVar[list[Event] | None] = ContextVar("agentscope_evaluation_events", default=None)


class GeneralEvaluator:
    """Solves each task `n_repeat` times, and `n_workers` of those at once. What `storage` has is not done again."""

    def __init__(
        self, name: str, benchmark: BenchmarkBase, n_repeat: int, storage: FileEvaluatorStorage, n_workers: int
    ) -> None:
        if min(n_repeat, n_workers) < 1:
            raise UsageError("n_repeat and n_workers must each be at least 1.")
        self.name, self.benchmark, self.storage = name, benchmark, storage
        self.n_repeat, self.n_workers = n_repeat, n_workers

    async def run(self, solution: Solution) -> None:
        """`solution` takes a task and a `pre_print` hook that keeps a log, and gives a `SolutionOutput`."""
        tasks, benchmark = list(self.benchmark), self.benchmark
        if len({task.id for task in tasks}) < len(tasks):
            raise UsageError("Two tasks have the same id, so they would share one result. Give each its own.")
        about = {"name": benchmark.name, "description": benchmark.description, "total_tasks": len(tasks)}
        head = {"evaluation_name": self.name, "created_at": timestamp_now(), "total_repeats": self.n_repeat}
        self.storage.save_evaluation_meta(head | {"benchmark": about, "schema_version": 1})
        for task in tasks:
            fields = {name: getattr(task, name) for name in ("id", "input", "ground_truth", "tags")}
            self.storage.save_task_meta(task.id, fields | {"metrics": [asdict(metric) for metric in task.metrics]})
        wanted = [(str(repeat), task) for task in tasks for repeat in range(self.n_repeat)]
        if kept := sum(self.storage.solution_result_exists(task.id, repeat_id) for repeat_id, task in wanted):
            notify(
                f"{kept:,} of {len(wanted):,} answers are from an earlier run. To solve all anew, name a new folder."
            )
        waiting = iter(wanted)

        async def work() -> None:
            for repeat_id, task in waiting:
                await self.run_solution(repeat_id, task, solution)

        with listen(lambda event: _note(event)):  # a function of its own, so that no other run stops it
            workers = [asyncio.create_task(work()) for _ in range(self.n_workers)]
            try:
                await asyncio.gather(*workers)
            finally:
                for worker in workers:
                    worker.cancel()
        await self.aggregate()

    async def run_solution(self, repeat_id: str, task: Task, solution: Solution) -> None:
        storage, where = self.storage, (task.id, repeat_id)
        if storage.solution_result_exists(*where):
            output = storage.get_solution_result(*where)
        else:
            with _watched(task) as events:
                output = await solution(task, storage.get_agent_pre_print_hook(*where))
            if not isinstance(output, SolutionOutput):
                raise UsageError(f"The solution must return a SolutionOutput, not {output!r:.60}.")
            storage.save_solution_stats(*where, _summed(map(_counts, events)))
            storage.save_solution_result(*where, output)
        rest = copy.copy(task)
        rest.metrics = [metric for metric in task.metrics if not storage.evaluation_result_exists(*where, metric.name)]
        with _watched(task):
            results = await rest.evaluate(output) if rest.metrics else []
        names = [metric.name for metric in rest.metrics]
        for result in results:
            if not (isinstance(result, MetricResult) and result.name in names):  # the summary would never find it
                raise UsageError(f"A metric must return MetricResult(self.name, ...), not {result!r:.60}.")
            storage.save_evaluation_result(*where, result)

    async def aggregate(self) -> None:
        """Prints each metric's summary, and saves all of them."""
        tasks = list(self.benchmark)
        repeats = {str(repeat): self._repeat(str(repeat), tasks) for repeat in range(self.n_repeat)}
        totals = {"total_tasks": len(tasks), "total_repeats": self.n_repeat}
        stats = _summed(repeat["stats"] for repeat in repeats.values())
        self.storage.save_aggregation_result(totals | {"total_stats": stats, "repeats": repeats, "schema_version": 1})
        for repeat_id, repeat in repeats.items():
            for name, metric in repeat["metrics"].items():
                figures = ", ".join(f"{label} {value:.4g}" for label, value in metric["aggregation"].items())
                done = f"{metric['completed_tasks']} of {metric['involved_tasks']} tasks"
                print(f"Repeat {repeat_id}, {name}: {figures or 'no marks'} ({done})")

    def _repeat(self, repeat_id: str, tasks: Sequence[Task]) -> dict[str, Any]:
        metrics: dict[str, MetricBase] = {}
        marks: dict[str, dict[str, Any]] = {}
        for task in tasks:
            for metric in task.metrics:
                where, metrics[metric.name] = (task.id, repeat_id, metric.name), metric
                is_marked = self.storage.evaluation_result_exists(*where)
                mark = self.storage.get_evaluation_result(*where).result if is_marked else None
                marks.setdefault(metric.name, {})[task.id] = mark
        lacking = {task_id for by_task in marks.values() for task_id, mark in by_task.items() if mark is None}
        complete, incomplete = ([task.id for task in tasks if (task.id in lacking) is one] for one in (False, True))
        return {
            "completed_tasks": len(complete),
            "incomplete_tasks": len(incomplete),
            "completed_ids": complete,
            "incomplete_ids": incomplete,
            "metrics": {name: _summary(metric, marks[name]) for name, metric in metrics.items()},
            "stats": _summed(self.storage.get_solution_stats(task.id, repeat_id) for task in tasks),
        }


def _summary(metric: MetricBase, marks: Mapping[str, Any]) -> dict[str, Any]:
    """A task without a mark counts as 0 in a mean, and as in no category."""
    given = {task_id: mark for task_id, mark in marks.items() if mark is not None}
    distribution, figures = given, {}
    if metric.metric_type == MetricType.CATEGORY:
        distribution = {kind: [task_id for task_id in given if given[task_id] == kind] for kind in given.values()}
        figures = {kind: len(task_ids) / len(marks) for kind, task_ids in distribution.items()}
    elif given:
        mean = statistics.fmean(mark or 0 for mark in marks.values())
        figures = {"mean": mean, "max": max(given.values()), "min": min(given.values())}
    return {
        "type": metric.metric_type,
        "involved_tasks": len(marks),
        "completed_tasks": len(given),
        "incomplete_tasks": len(marks) - len(given),
        "aggregation": figures,
        "distribution": distribution,
    }


@contextlib.contextmanager
def _watched(task: Task) -> Iterator[list[Event]]:
    """Collects the block's own events. An agent that is stopped gives an empty reply, which must not be stored."""
    events: list[Event] = []
    token = _ended.set(events)
    try:
        yield events
    finally:
        _ended.reset(token)
    if any(event.data.get("stop_reason") == "interrupted" for event in events):
        raise Interrupted(f"The evaluation was stopped at the task {task.id}. Run it again to go on from there.")


def _note(event: Event) -> None:
    if (events := _ended.get()) is not None and event.phase == "end":
        events.append(event)


def _counts(event: Event) -> dict[str, Any]:
    if event.kind == "tool_call":
        return {"tool": {event.name: 1}}
    if event.kind == "model_call" and (usage := event.data.get("usage")):
        tokens = {"input_tokens": usage.prompt_tokens, "output_tokens": usage.completion_tokens}
        return {"llm": {usage.model: 1}, "chat_usage": {usage.model: tokens}}
    return {}


def _summed(counts: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Adds up numbers that are under the same keys, at any depth."""
    total: dict[str, Any] = {}
    for count in counts:
        for key, value in count.items():
            total[key] = (
                _summed([total.get(key, {}), value]) if isinstance(value, Mapping) else total.get(key, 0) + value
            )
    return total
