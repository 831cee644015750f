import asyncio
import json
from pathlib import Path

import pytest

from agent_magics.compat.agentscope.evaluate import (
    BenchmarkBase,
    FileEvaluatorStorage,
    GeneralEvaluator,
    MetricBase,
    MetricResult,
    MetricType,
    SolutionOutput,
    Task,
)
from agent_magics.compat.agentscope.message import Msg
from agent_magics.core.errors import Interrupted, Stopped
from tests.support.agentscope_lessons import toolkit_of
from tests.support.server import call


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


def test_a_second_run_solves_only_what_is_new_and_says_so(evaluate, server, capsys):
    evaluate("ox")
    assert "earlier run" not in capsys.readouterr().out
    assert evaluate("ox", "hen")["total_stats"]["llm"] == {"m": 4} and server.count == 4
    assert "2 of 4 answers are from an earlier run" in capsys.readouterr().out


@pytest.mark.parametrize(("ids", "cause"), [(["ox", "ox"], "same id"), (["../ox"], "outside save_dir")])
def test_bad_ids_are_refused_before_any_call(evaluate, server, ids, cause):
    with pytest.raises(ValueError, match=cause):
        evaluate(*ids)
    assert server.count == 0


def run_on(benchmark, solve):
    asyncio.run(GeneralEvaluator("trial", benchmark, 1, storage := FileEvaluatorStorage("out"), 1).run(solve))
    return storage


async def echo(task, log):
    return SolutionOutput(True, task.input, [])


def test_stop_ends_the_run_and_the_cut_answer_is_not_kept(react, server):
    def wait():
        raise Stopped

    async def solve(task, log):
        answer = await react(toolkit=toolkit_of(wait))(Msg("me", task.input, "user"))
        return SolutionOutput(True, answer.get_text_content(), [])

    server.say("Moo.", call("wait"), "Cluck.", "Woof.")
    with pytest.raises(Interrupted, match="hen"):
        run_on(Words("ox", "hen", "dog"), solve)
    storage = run_on(Words("ox", "hen", "dog"), solve)
    assert [storage.get_solution_result(one, "0").output for one in ("ox", "hen", "dog")] == ["Moo.", "Cluck.", "Woof."]


def test_a_new_metric_leaves_the_stored_marks_alone():
    run_on(words := Words("ox"), echo).save_evaluation_result("ox", "0", MetricResult("letters", 9))
    words.tasks[0].metrics.append(Length("size", MetricType.NUMERICAL))
    storage = run_on(words, echo)
    assert [storage.get_evaluation_result("ox", "0", name).result for name in ("letters", "size")] == [9, 2]


@pytest.mark.parametrize("mark", [1.0, MetricResult("other", 1.0)])
def test_a_mark_that_the_summary_would_miss_is_refused(mark):
    class Odd(MetricBase):
        async def __call__(self, solution):
            return mark

    (words := Words("ox")).tasks[0].metrics = [Odd("odd", MetricType.NUMERICAL)]
    with pytest.raises(ValueError, match=r"MetricResult\(self.name"):
        run_on(words, echo)
