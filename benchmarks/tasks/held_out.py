"""The half of the suite that is only for reporting. It shares no data, tool or schema with the other half."""

import json
from pathlib import Path
from typing import Literal

import numpy
import pandas
import pydantic

from benchmarks.tasks.task import Task, draws_bars, has_fields, names_first, says_number

_random = numpy.random.default_rng(2)
trips = pandas.DataFrame(
    {
        "day": pandas.date_range("2026-05-01", periods=120, freq="D"),
        "station": _random.choice(["Harbour", "Museum", "University", "Airport"], 120),
        "rider": _random.choice(["member", "visitor"], 120),
        "minutes": _random.integers(4, 70, 120),
        "km": _random.integers(5, 160, 120) / 10,
    }
)
staff = pandas.DataFrame(
    {
        "staff_id": range(1001, 1071),
        "department": _random.choice(["Finance", "Design", "Support", "Legal"], 70),
        "salary": _random.integers(320, 900, 70) * 100,
        "years": _random.integers(0, 25, 70),
        "remote": _random.random(70) < 0.4,
    }
)
_harvest = pandas.DataFrame(
    {
        "farm": _random.choice(["Hilltop", "Riverside", "Oakfield"], 75),
        "crop": _random.choice(["wheat", "barley", "oats"], 75),
        "year": _random.integers(2021, 2026, 75),
        "tonnes": _random.integers(10, 400, 75),
    }
)
_words = _random.choice(["river", "stone", "light", "under", "the", "old", "bridge"], (41, 9))
_playlist = [{"track": f"Track {number}", "seconds": int(_random.integers(100, 420))} for number in range(25)]


def write_files(folder: Path) -> None:
    _harvest.to_csv(folder / "harvest.csv", index=False)
    (folder / "poem.txt").write_text("".join(" ".join(line) + "\n" for line in _words), encoding="utf-8")
    (folder / "playlist.json").write_text(json.dumps(_playlist), encoding="utf-8")


def temperature(city: str) -> int:
    """The temperature in a city right now, in degrees Celsius."""
    return {"rome": 23, "oslo": 4, "cairo": 36}[city.lower()]


def train_fare(origin: str, destination: str) -> float:
    """The price of one train ticket, in euros."""
    return {("paris", "lyon"): 47.5, ("lyon", "paris"): 52.0}[origin.lower(), destination.lower()]


def free_rooms(hotel: str, kind: Literal["single", "double"]) -> int:
    """How many rooms of a kind are free tonight."""
    return {"single": 13, "double": 29}[kind] if "aurora" in hotel.lower() else 0


def flight(code: str) -> dict[str, object]:
    """Look up a flight by its code."""
    return {"gate": "B17", "delay_minutes": 35} if code.upper().replace(" ", "") == "LH402" else {"error": "not found"}


class Mail(pydantic.BaseModel):
    folder: Literal["work", "family", "spam"]


class Recipe(pydantic.BaseModel):
    dish: str
    serves: int
    vegetarian: bool


class Meeting(pydantic.BaseModel):
    weekday: Literal["Monday", "Tuesday", "Wednesday", "Thursday", "Friday"]
    minutes: int


_TRAVEL = "temperature,train_fare,free_rooms,flight"
_best_paid = staff.groupby("department").salary.mean().idxmax()
_top_crop = _harvest.groupby("crop").tonnes.sum().idxmax()
TASKS = [
    Task("table", "trips", "How long is the average trip, in minutes?", says_number(trips.minutes.mean())),
    Task(
        "table",
        "trips",
        "How many trips did visitors start at the museum?",
        says_number(len(trips.query("rider == 'visitor' and station == 'Museum'"))),
    ),
    Task("table", "trips", "How many km were ridden in June?", says_number(trips[trips.day.dt.month == 6].km.sum())),
    Task(
        "table",
        "trips",
        "Plot the total km for each station, as bars.",
        draws_bars("trips", trips, trips.groupby("station").km.sum()),
    ),
    Task("table", "staff", "Which department pays best on average?", names_first(_best_paid, staff.department)),
    Task(
        "table",
        "staff",
        "How many remote workers have been here more than 10 years?",
        says_number(len(staff.query("remote and years > 10"))),
    ),
    Task(
        "table",
        "staff",
        "What is the median salary in design?",
        says_number(staff[staff.department == "Design"].salary.median()),
    ),
    Task("file", "harvest.csv", "Which crop had the largest total harvest?", names_first(_top_crop, _harvest.crop)),
    Task(
        "file",
        "harvest.csv",
        "How many tonnes did Riverside harvest in 2024?",
        says_number(_harvest.query("farm == 'Riverside' and year == 2024").tonnes.sum()),
    ),
    Task("file", "poem.txt", "How often does the word bridge appear?", says_number((_words == "bridge").sum())),
    Task(
        "file",
        "playlist.json",
        "How many seconds long is the whole playlist?",
        says_number(sum(track["seconds"] for track in _playlist)),
    ),
    Task("tool", _TRAVEL, "How warm is it in Cairo?", says_number(36)),
    Task("tool", _TRAVEL, "What does the train from Lyon to Paris cost?", says_number(52)),
    Task("tool", _TRAVEL, "How many double rooms does the Hotel Aurora have free?", says_number(29)),
    Task("tool", _TRAVEL, "Which gate does LH402 leave from?", names_first("B17", ["B17"])),
    Task("tool", _TRAVEL, "What would four tickets from Paris to Lyon cost?", says_number(190)),
    Task("tool", _TRAVEL, "How much warmer is it in Rome than in Oslo?", says_number(19)),
    Task("schema", "Mail", "You have WON a free cruise! Click here to claim your prize.", has_fields(folder="spam")),
    Task("schema", "Mail", "Please send me the quarterly figures before the board meets.", has_fields(folder="work")),
    Task(
        "schema",
        "Recipe",
        "This goulash is made with beef and paprika, and feeds six.",
        has_fields(dish="goulash", serves=6, vegetarian=False),
    ),
    Task(
        "schema",
        "Meeting",
        "Let's meet on Thursday for half an hour.",
        has_fields(weekday="Thursday", minutes=30),
    ),
    Task(
        "schema",
        "Meeting",
        "Monday is out, so make it Wednesday, for 45 minutes.",
        has_fields(weekday="Wednesday", minutes=45),
    ),
]
