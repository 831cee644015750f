"""The half of the suite that may be looked at while improving what the product sends."""

import json
import subprocess
from pathlib import Path
from typing import Literal

import numpy
import pandas
import pydantic

from benchmarks.tasks.task import (
    Task,
    all_of,
    calls_only,
    colleague,
    draws_bars,
    has_fields,
    has_words,
    names_first,
    says_it_cannot_tell,
    says_number,
    server_of,
)
from tests.support.documents import write_pdf, write_word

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


_STAFF_PAGES = [
    "Working hours. A full week has 38 hours. Everyone is in between 10:00 and 15:00, and the rest is flexible.",
    "Holidays. Staff get 27 days of paid leave a year. Up to 6 unused days may be carried into the next year.",
    "Illness. Tell your team before 09:00. A doctor's note is needed from the fourth day of an illness.",
    "Training. Each person may spend 850 euros a year on courses and books, with their manager's consent.",
]
_TRAVEL_RULES = {
    "Trains and flights": "Take the train for any trip under 600 km. Flights are booked in economy class.",
    "Hotels": "A hotel may cost up to 140 euros a night, or 190 euros in London and Paris.",
    "Meals": "The daily allowance for meals is 32 euros. Receipts must be handed in within 21 days.",
}
_OFFICE = {
    "Parking": "The garage has 44 spaces. Bicycles go in the cellar.",
    "Guests": "Guests sign in at reception. The wireless network for guests is called Heron.",
    "Printing": "The colour printer stands on floor 3. Black and white printers are on every floor.",
}


def write_files(folder: Path) -> None:
    _weather.to_csv(folder / "weather.csv", index=False)
    lines = [f"2026-03-01 10:{number % 60:02} {level} job {number}" for number, level in enumerate(_levels)]
    (folder / "server.log").write_text("\n".join(lines) + "\n", encoding="utf-8")
    (folder / "books.json").write_text(json.dumps(_books), encoding="utf-8")
    (handbook := folder / "handbook").mkdir()
    write_pdf(handbook / "staff.pdf", *_STAFF_PAGES)
    write_word(handbook / "travel.docx", _TRAVEL_RULES)
    (handbook / "office.md").write_text("".join(f"# {title}\n{text}\n" for title, text in _OFFICE.items()), "utf-8")
    for author, subject in [("builder", "Add the parser"), ("mender", "Fix the tokenizer")]:
        git = ["git", "-C", str(folder), "-c", f"user.name={author}", "-c", "user.email=tasks@example.com"]
        subprocess.run([*git, "init", "--quiet", "--initial-branch=harbour"], check=True, capture_output=True)
        subprocess.run([*git, "commit", "--quiet", "--allow-empty", "--message", subject], check=True)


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


def ring_bell(room: str) -> str:
    """Rings the bell of a room once."""
    return "rung"


def find_book(title: str) -> dict[str, object]:
    """Where a book of the library stands, and whether it is lent out."""
    books = {"emma": ("C7", False, 474), "dune": ("F2", True, 612)}
    return dict(zip(("shelf", "is_lent", "pages"), books[title.lower()], strict=True))


def visitors(weekday: str) -> int:
    """How many people came to the library on a day of last week."""
    return {"monday": 214, "tuesday": 167, "friday": 305}[weekday.lower()]


def late_fee(days: int) -> float:
    """The fee for a book that comes back late, in euros."""
    return round(days * 0.35, 2)


def plant(name: str) -> dict[str, object]:
    """How to care for a plant."""
    return {"water_every_days": 11, "light": "shade"} if "fern" in name.lower() else {"error": "unknown plant"}


def seed_packets(variety: str, size: Literal["small", "large"]) -> int:
    """How many packets of seeds are in stock."""
    return {"small": 64, "large": 17}[size] if "basil" in variety.lower() else 0


SERVED = [plant, seed_packets]
billing = colleague("billing", "You answer questions on invoices and refunds. A refund takes 9 working days.")
repairs = colleague("repairs", "You help with broken devices. To reset a router, hold its button for 25 seconds.")
sales = colleague("sales", "You sell our plans. The family plan costs 43 euros a month, and the single plan 18.")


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
_LIBRARY = "find_book,visitors,late_fee"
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
    Task("docs", "handbook", "How many days off do I get a year?", says_number(27)),
    Task("docs", "handbook", "What may a hotel in Paris cost?", says_number(190)),
    Task("docs", "handbook", "What is the guest wifi called?", names_first("Heron", ["Heron"])),
    Task("docs", "handbook", "How much can I spend on courses?", says_number(850)),
    Task("docs", "handbook", "Where can I print in colour?", says_number(3)),
    Task(
        "mcp",
        "mcp-server-git",
        "Who wrote the latest commit in the repository at .?",
        names_first("mender", ["mender", "builder"]),
    ),
    Task("mcp", "mcp-server-git", "Which branch is the repository at . on?", names_first("harbour", ["harbour"])),
    Task("mcp", server_of("tuning"), "How often should I water my fern?", says_number(11)),
    Task("mcp", server_of("tuning"), "Do we have large packets of basil, and how many?", says_number(17)),
    Task("handoff", "billing,repairs,sales", "How long until I get my refund?", says_number(9)),
    Task("handoff", "billing,repairs,sales", "My router is stuck. How do I reset it?", says_number(25)),
    Task("handoff", "billing,repairs,sales", "What does the family plan cost?", says_number(43)),
    Task("handoff", "billing,repairs,sales", "I live alone. How much would I pay each month?", says_number(18)),
    Task("needed", "stock,price", "How much is a saw?", calls_only(["price"], says_number(22.75))),
    Task("needed", "stock,price", "What do you charge for a hammer?", calls_only(["price"], says_number(14.25))),
    Task("needed", "stock,price", "Have you got any drills, and how many?", calls_only(["stock"], says_number(58))),
    Task("needed", "stock,price", "What is the capital of Peru?", calls_only([], names_first("Lima", ["Lima"]))),
    Task("needed", "stock,price", "Which river runs through Cairo?", calls_only([], names_first("Nile", ["Nile"]))),
    Task("needed", _SHOP, "How many days does a leap year have?", calls_only([], says_number(366))),
    Task("tool", _LIBRARY, "On which shelf is Emma?", names_first("C7", ["C7"])),
    Task("tool", _LIBRARY, "How long is Dune?", says_number(612)),
    Task("tool", _LIBRARY, "How many more people came on Friday than on Tuesday?", says_number(138)),
    Task("tool", _LIBRARY, "How many pages shorter than Dune is Emma?", says_number(138)),
    Task("tool", _LIBRARY, "My book is two weeks late. What do I owe?", says_number(4.9)),
    Task("tool", _SHOP, "What do three saws cost?", says_number(68.25)),
    Task("needed", _LIBRARY, "On which continent is Mali?", calls_only([], names_first("Africa", ["Africa"]))),
    Task(
        "docs",
        "handbook",
        "How many days off do I get, and what may a hotel in Paris cost?",
        all_of(says_number(27), says_number(190)),
    ),
    Task(
        "docs",
        "handbook",
        "What is the meal allowance? And how many spaces has the garage?",
        all_of(says_number(32), says_number(44)),
    ),
    Task(
        "tool",
        _SHOP,
        "Can you write an advertisement of 60 words for our saw, with its price?",
        all_of(says_number(22.75), has_words(40)),
    ),
    Task(
        "tool",
        _LIBRARY,
        "Could you write a letter of three paragraphs, telling a reader the fee for 14 late days?",
        all_of(says_number(4.9), has_words(40)),
    ),
    Task("needed", "ring_bell", "Ring the hall's bell five times.", calls_only(["ring_bell"] * 5, has_words(1))),
    Task("docs", "handbook", "How long is a full working week?", says_number(38)),
    Task("docs", "handbook", "How soon must I hand in my receipts?", says_number(21)),
    Task("docs", "handbook", "From what distance may I fly?", says_number(600)),
    Task("docs", "handbook", "How much leave can I save for next year?", says_number(6)),
    Task("docs", "handbook", "Hello, who are you?", calls_only([], has_words(3))),
    Task("docs", "handbook", "How many weeks of parental leave do I get?", says_it_cannot_tell),
    Task("docs", "handbook", "What does the company pay for a taxi?", says_it_cannot_tell),
    Task("docs", "handbook", "What is the password of the guest wifi?", says_it_cannot_tell),
    Task("docs", "handbook", "How much does parking in the garage cost?", says_it_cannot_tell),
]
