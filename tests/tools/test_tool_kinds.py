"""What users give as tools, what models send as arguments, and what tools return."""

import dataclasses
import datetime
import json

import numpy
import pandas
import pydantic
import pytest

from agent_magics import UsageError, register_function
from agent_magics.tools.schemas import describe
from tests.support.chats import said


@pytest.fixture
def result_of(bot, plain, server):
    def run(function, arguments="{}"):
        caller, executor = bot("caller"), plain("executor")
        register_function(function, caller=caller, executor=executor, name="tool")
        server.say({"calls": [("tool", arguments)]})
        return said(executor.initiate_chat(caller, message="Go.", max_turns=2))[2]

    return run


def parameters_of(function):
    return describe(function)["function"]["parameters"]


class Basket(pydantic.BaseModel):
    counts: dict[str, int]


def total(numbers: list[int], label: str = "", basket: Basket | None = None):
    return f"{label}{sum(numbers) + sum(basket.counts.values() if basket else ())}"


@pytest.mark.parametrize(
    ("arguments", "result"),
    [
        ('{"numbers": "[1, 2]"}', "3"),
        (json.dumps('{"numbers": [1, 2]}'), "3"),
        (json.dumps('{"numbers": "[1, 2]"}'), "3"),
        ('{"numbers": [1, 2], "label": "two\nlines "}', "two\nlines 3"),
        ('{"numbers": "[1, 2]", "label": "[1, 2]"}', "[1, 2]3"),
        (json.dumps({"numbers": [1], "basket": json.dumps({"counts": '{"a": 2}'})}), "3"),
        ('{"numbers": [3], "basket": "null"}', "3"),
    ],
)
def test_arguments_as_models_write_them(result_of, server, arguments, result):
    assert result_of(total, arguments) == result
    assert "numbers" in json.loads(server.requests[-1]["messages"][-2]["tool_calls"][0]["function"]["arguments"])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ('{"numbers": [1, 2', "aren't valid JSON (Expecting ',' delimiter"),
        ("[1, 2]", "they are a list"),
        ('{"numbers": "1 and 2"}', "numbers: Input should be a valid list"),
        ('{"numbers": "[1, \\"x\\"]"}', "numbers.1: Input should be a valid integer"),
    ],
)
def test_what_cannot_be_mended_is_named(result_of, arguments, cause):
    assert cause in result_of(total, arguments)


@dataclasses.dataclass
class Reading:
    day: datetime.date
    level: float


def test_a_table_comes_back_whole_as_it_would_be_inserted(result_of, cell, server):
    cell.ns["table"] = table = pandas.DataFrame({"n": range(100), "text": ["long " * 30] * 100})
    inserted = cell("%agent a\n%agent b") or cell("%%initiate_chat a b --max-turns 1\n{{table}}")
    assert result_of(lambda: table) == inserted.messages[0].content and "99,long" in server.seen()


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ({"ok": True, "name": "Zoë", "none": None}, '{"ok": true, "name": "Zoë", "none": null}'),
        ([{"n": numpy.int64(2**53 + 1)}], '[{"n": 9007199254740993}]'),
        ({numpy.int64(1): {"b", "a"}}, '{"1": ["a", "b"]}'),
        (Reading(datetime.date(2026, 1, 2), 1.5), '{"day": "2026-01-02", "level": 1.5}'),
        ([Basket(counts={"a": 1})], '[{"counts": {"a": 1}}]'),
        ({"rows": pandas.DataFrame({"a": [1, 2]})}, '{"rows": "a\\n1\\n2"}'),
        (numpy.arange(2000), str(list(range(2000)))),
        ("{'text'}", "{'text'}"),
        (None, "None"),
        ({"at": numpy.datetime64("2026-01-02", "ns")}, '{"at": "2026-01-02"}'),
        (numpy.float32(0.1), "0.1"),
        (pandas.Series({2020: 5, 2021: 7}, name="n"), ",n\n2020,5\n2021,7"),
    ],
)
def test_other_results(result_of, value, text):
    assert result_of(lambda: value) == text


def test_a_validation_error_inside_a_tool_is_the_tools_own(result_of):
    assert result_of(lambda: Basket(counts=1)).startswith("Error: ValidationError: Basket: counts: Input should be")


@dataclasses.dataclass
class Scale:
    factor: list[int]

    def __call__(self, number: int) -> "Unimported":  # noqa: F821
        """Scales a number."""
        return number * self.factor[0]


def test_a_callable_dataclass_with_an_unresolved_return_annotation(result_of, bot):
    assert result_of(Scale([3]), '{"number": "2"}') == "6"
    agent = bot("a", functions=[Scale([3])])
    [tool] = agent.llm_config["tools"]
    assert (tool["function"]["name"], tool["function"]["description"]) == ("Scale", "Scales a number.")


def test_an_unresolved_annotation_of_an_argument_is_named():
    def look(where: "Unimported"): ...  # noqa: F821

    with pytest.raises(UsageError, match="Unimported"):
        describe(look)


def test_any_number_of_arguments(result_of):
    def add(start: int = 10, *numbers: float, scale: int = 1):
        return (start + sum(numbers)) * scale

    assert parameters_of(add)["properties"]["numbers"]["items"] == {"type": "number"}
    assert result_of(add, '{"numbers": [1, "2"], "scale": 2}') == "26.0" and result_of(add) == "10"


def test_extra_arguments_that_no_model_could_supply_are_not_offered():
    def merge(key: str, *tables: pandas.DataFrame, **more: pandas.DataFrame): ...
    def wrapper(key: str, *args, **kwargs): ...

    expected = {"properties": {"key": {"type": "string"}}, "required": ["key"], "type": "object"}
    assert parameters_of(merge) == parameters_of(wrapper) == expected


def test_equal_callables_each_run_themselves(result_of):
    @dataclasses.dataclass(frozen=True)
    class Named:
        name: str = dataclasses.field(compare=False)

        def __call__(self):
            return self.name

    assert [result_of(Named(name)) for name in "ab"] == ["a", "b"]


def test_any_names_of_arguments_are_checked(result_of):
    def count(**stock: int):
        return sum(stock.values())

    assert parameters_of(count)["additionalProperties"] == {"type": "integer"}
    assert result_of(count, '{"nails": "2", "saws": 3}') == "5"
    assert "wrong arguments for tool: nails" in result_of(count, '{"nails": "many"}')


def test_langchains_tools(result_of):
    tools = pytest.importorskip("langchain_core.tools")

    @tools.tool
    def add(numbers: list[int], start: int = 0) -> int:
        """Adds numbers."""
        return start + sum(numbers)

    @tools.tool
    async def later(text: str) -> str:
        """Waits."""
        return text.upper()

    assert describe(add)["function"]["description"] == "Adds numbers." and parameters_of(add)["required"] == ["numbers"]
    assert result_of(add, '{"numbers": "[1, 2]"}') == "3" and result_of(later, '{"text": "a"}') == "A"
    assert "wrong arguments" in result_of(add, "{}")


def test_smolagents_tools(result_of):
    smolagents = pytest.importorskip("smolagents")

    class Repeat(smolagents.Tool):
        name, description, output_type = "repeat", "Repeats a text.", "string"
        inputs = {  # noqa: RUF012
            "text": {"type": "string", "description": "What to repeat"},
            "times": {"type": "integer", "description": "How often", "nullable": True},
        }

        def forward(self, text, times=2):
            return text * times

    assert describe(Repeat())["function"]["name"] == "repeat" and parameters_of(Repeat())["required"] == ["text"]
    assert parameters_of(Repeat())["properties"]["text"] == {"description": "What to repeat", "type": "string"}
    assert result_of(Repeat(), '{"text": "a"}') == "aa" and result_of(Repeat(), '{"text": "a", "times": "3"}') == "aaa"
