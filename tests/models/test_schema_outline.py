"""A schema in words, as the embedded model is told it. Its effect is measured by benchmarks/tasks."""

import enum
import itertools
from typing import Literal

import pydantic

from agent_magics.models.schema_outline import outline


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Part(pydantic.BaseModel):
    size: Size
    parts: list["Part"]


class Order(pydantic.BaseModel):
    """What a customer wants."""

    count: int = pydantic.Field(ge=1, description="How many.")
    note: str | None
    tags: list[Literal["urgent", "gift"]]
    part: Part


def test_each_field_is_told_with_its_meaning_kind_and_choices():
    assert outline(Order.model_json_schema()).splitlines() == [
        "What a customer wants.",
        "It has these fields:",
        "- count: How many. a whole number, at least 1",
        "- note: a text or null",
        "- tags: a list, for which you choose those that fit the user's message best",
        '    "tags": ["gift"]',
        '    "tags": ["urgent"]',
        "- part: an object",
        "    - size: choose the one that fits the user's message best",
        '        "size": "large"',
        '        "size": "small"',
        "    - parts: a list, in which each item is an object",
    ]


def test_the_order_of_the_choices_changes_nothing():
    orders = itertools.permutations(["billing", "Technical", "shipping", 10, 9])
    assert len({outline({"properties": {"team": {"enum": order}}}) for order in orders}) == 1


def test_a_schema_that_holds_itself_is_told_in_a_few_lines():
    assert len(outline({"properties": {"next": {"$ref": "#"}}}).splitlines()) == 3
