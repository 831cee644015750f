"""The half of the suite that may be looked at while improving what the product sends."""

import json
from pathlib import Path
from typing import Literal

import numpy
import pandas
import pydantic

from benchmarks.tasks.task import Task, draws_bars, has_fields, names_first, says_number

_random = numpy.random.default_rng(1)
orders = pandas.DataFrame(
    {
        "date": pandas.date_range("2026-01-03", periods=90, freq="2D").strftime("%Y-%m-%d"),
        "region": _random.choice(["North", "South", "East", "West"], 90),
        "product": _random.choice(["kettle", "toaster", "blender"], 90),
        "units": _random.integers(1, 20, 90),
        "unit_price": _random.choice([19.5, 24.0, 39.9], 90),
        "returned": _random.random(90) < 0.2,
    }
)
pupils = pandas.DataFrame(
    {
        "pupil_id": [f"P{number:03}" for number in range(60)],
        "class": _random.choice(["7a", "7b", "7c"], 60),
        "maths": _random.integers(30, 100, 60),
        "english": numpy.where(_random.random(60) < 0.15, numpy.nan, _random.integers(30, 100, 60)),
    }
)
_weather = pandas.DataFrame(
    {
        "station": _random.choice(["Bergen", "Oslo", "Tromso"], 80),
        "month": _random.choice(["Jan", "Feb", "Mar", "Apr"], 80),
        "rain_mm": _random.integers(0, 300, 80) / 10,
        "temp_c": _random.integers(-80, 120, 80) / 10,
    }
)
_levels = _random.choice(["INFO", "WARNING", "ERROR"], 140, p=[0.6, 0.2, 0.2])
_books = [{"title": f"Book {number}", "pages": int(_random.integers(90, 700))} for number in range(30)]


def write_files(folder: Path) -> None:
    _weather.to_csv(folder / "weather.csv", index=False)
    lines = [f"2026-03-01 10:{number % 60:02} {level} job {number}" for number, level in enumerate(_levels)]
    (folder / "server.log").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / "books.json").write_text(json.dumps(_books), encoding="utf-8")


def stock(item: str) -> int:
    """How many of an item are in the warehouse."""
    return {"hammer": 37, "saw": 112, "drill": 58}[item.lower().removesuffix("s")]


def price(item: str) -> float:
    """The price of one item, in euros."""
    return {"hammer": 14.25, "saw": 22.75, "drill": 89.5}[item.lower().removesuffix("s")]


def convert(amount: float, source: Literal["EUR", "USD", "GBP"], target: Literal["EUR", "USD", "GBP"]) -> float:
    """Convert an amount of money at today's rate."""
    rates = {"EUR": 1.0, "USD": 1.27, "GBP": 0.83}
    return round(amount / rates[source] * rates[target], 2)


def order_status(order_number: int) -> dict[str, object]:
    """Look up an order."""
    return (
        {"status": "shipped", "carrier": "PostNord", "days_left": 6} if order_number == 4471 else {"status": "unknown"}
    )


class Ticket(pydantic.BaseModel):
    team: Literal["billing", "technical", "shipping"]


class Review(pydantic.BaseModel):
    sentiment: Literal["positive", "negative"]
    product: str


class Booking(pydantic.BaseModel):
    city: str
    nights: int
    breakfast: bool


_SHOP = "stock,price,convert,order_status"
_by_region = orders.groupby("region").units.sum()
_wettest = _weather.groupby("station").rain_mm.sum().idxmax()
TASKS = [
    Task("table", "orders", "How many units were sold in total?", says_number(orders.units.sum())),
    Task("table", "orders", "Which region sold the most units?", names_first(_by_region.idxmax(), orders.region)),
    Task(
        "table",
        "orders",
        "How many kettles were sold in the south?",
        says_number(orders.query("product == 'kettle' and region == 'South'").units.sum()),
    ),
    Task(
        "table",
        "orders",
        "What was the revenue in March?",
        says_number((orders.units * orders.unit_price)[orders.date.str.startswith("2026-03")].sum()),
    ),
    Task(
        "table",
        "orders",
        "Draw a bar chart of units per product.",
        draws_bars("orders", orders, orders.groupby("product").units.sum()),
    ),
    Task("table", "pupils", "How many pupils have no English mark?", says_number(pupils.english.isna().sum())),
    Task(
        "table",
        "pupils",
        "What is the average maths mark in 7b?",
        says_number(pupils[pupils["class"] == "7b"].maths.mean()),
    ),
    Task("file", "weather.csv", "Which station had the most rain overall?", names_first(_wettest, _weather.station)),
    Task(
        "file",
        "weather.csv",
        "What was the highest temperature in Oslo in February?",
        says_number(_weather.query("station == 'Oslo' and month == 'Feb'").temp_c.max()),
    ),
    Task("file", "server.log", "How many errors are in the log?", says_number((_levels == "ERROR").sum())),
    Task(
        "file",
        "books.json",
        "How many of the books have more than 400 pages?",
        says_number(sum(book["pages"] > 400 for book in _books)),
    ),
    Task("tool", _SHOP, "How many saws do we have left?", says_number(112)),
    Task("tool", _SHOP, "What does a drill cost?", says_number(89.5)),
    Task("tool", _SHOP, "How much is 250 dollars in pounds?", says_number(convert(250, "USD", "GBP"))),
    Task("tool", _SHOP, "Who is delivering order 4471?", names_first("PostNord", ["PostNord"])),
    Task("tool", _SHOP, "What does a hammer cost in dollars?", says_number(convert(14.25, "EUR", "USD"))),
    Task("tool", _SHOP, "How many hammers and drills do we have together?", says_number(95)),
    Task("schema", "Ticket", "I was charged twice for my subscription this month.", has_fields(team="billing")),
    Task("schema", "Ticket", "The app closes as soon as I open the settings.", has_fields(team="technical")),
    Task(
        "schema",
        "Review",
        "I expected more from this blender. It broke within a week.",
        has_fields(sentiment="negative", product="blender"),
    ),
    Task(
        "schema",
        "Booking",
        "I need a room in Lyon for three nights, without breakfast.",
        has_fields(city="Lyon", nights=3, breakfast=False),
    ),
    Task(
        "schema",
        "Booking",
        "We stay in Porto for a week and would like breakfast.",
        has_fields(city="Porto", nights=7, breakfast=True),
    ),
]
