"""The files of an evaluation, in AgentScope's own layout. A run goes on from those that an earlier one left."""

from __future__ import annotations

import json
import os
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from agent_magics.compat.agentscope.evaluate.tasks import MetricResult, SolutionOutput
from agent_magics.core import limits
from agent_magics.core.errors import UsageError, one_line
from agent_magics.core.files import read_text, write_atomically


class FileEvaluatorStorage:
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
