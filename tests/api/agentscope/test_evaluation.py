import asyncio
import json
from pathlib import Path

import pytest

from agent_magics.api.agentscope.evaluate import (
    BenchmarkBase,
    FileEvaluatorStorage,
    GeneralEvaluator,
    MetricBase,
    MetricResult,
    MetricType,
    SolutionOutput,
    Task,
)
from agent_magics.api.agentscope.message import Msg


class Length(MetricBase):
    async def __call__(self, solution):
        size = len(solution.output)
        return MetricResult(self.name, size if self.categories is None else self.categories[size > 3])


class Words(BenchmarkBase):
    def __init__(self, *ids):
        super().__init__("words", "Says words back.")
        metrics = [Length("letters", MetricType.NUMERICAL), Length("kind", MetricType.CATEGORY, "", ["short", "long"])]
        self.tasks = [Task(one, one, one, metrics) for one in ids]

    def __iter__(self):
        return iter(self.tasks)

    def __len__(self):
        return len(self.tasks)

    def __getitem__(self, index):
        return self.tasks[index]


@pytest.fixture
def evaluate(react, server):
    async def solve(task, log):
        (bot := react()).register_instance_hook("pre_print", "log", log)
        return SolutionOutput(True, (await bot(Msg("me", task.input, "user"))).get_text_content(), [])

    def run(*ids, n_workers=1):
        asyncio.run(GeneralEvaluator("trial", Words(*ids), 2, FileEvaluatorStorage("out"), n_workers).run(solve))
        return json.loads(Path("out/evaluation_result.json").read_text())

    server.otherwise = lambda body: server.seen().rpartition("\n")[2]
    return run


@pytest.mark.parametrize("n_workers", [1, 3])
def test_marks_and_calls_are_summed_up(evaluate, n_workers):
    result = evaluate("ox", "horse", "cow", "donkey", n_workers=n_workers)
    letters, kind = (result["repeats"]["1"]["metrics"][name] for name in ("letters", "kind"))
    assert letters["aggregation"] == {"mean": 4, "max": 6, "min": 2} and letters["distribution"]["cow"] == 3
    assert kind["aggregation"] == {"short": 0.5, "long": 0.5} and kind["distribution"]["long"] == ["horse", "donkey"]
    assert result["repeats"]["0"]["completed_ids"] == ["ox", "horse", "cow", "donkey"]
    assert result["total_stats"]["chat_usage"] == {"m": {"input_tokens": 80, "output_tokens": 8}}
    assert json.loads(Path("out/ox/0/stats.json").read_text())["llm"] == {"m": 1}
    assert Path("out/ox/1/logging.txt").read_text() == "bot: ox\n"


def test_a_second_run_solves_only_what_is_new(evaluate, server):
    evaluate("ox")
    assert evaluate("ox", "hen")["total_stats"]["llm"] == {"m": 4} and server.count == 4


@pytest.mark.parametrize(("ids", "cause"), [(["ox", "ox"], "same id"), (["../ox"], "outside save_dir")])
def test_bad_ids_are_refused_before_any_call(evaluate, server, ids, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(*ids)
    assert server.count == 0
