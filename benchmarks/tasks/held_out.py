"""The half of the suite that is only for reporting. It shares no data, tool or schema with the other half."""

import json
from pathlib import Path
from typing import Literal

import numpy
import pandas
import pydantic

from benchmarks.tasks.task import (
    Task,
    calls_only,
    colleague,
    draws_bars,
    final_words,
    has_fields,
    names_first,
    says_number,
    server_of,
)
from tests.support.documents import write_pdf, write_word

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


_SYLLABUS_PAGES = [
    "Lectures. Geology 101 meets on Tuesdays in room 214. There are 13 lectures, and attendance is voluntary.",
    "Marks. The final exam counts for 45 percent, the essay for 30 percent and the lab reports for 25 percent.",
    "The essay. It has at most 2400 words. Each day that it is late costs 4 points.",
    "Reading. The textbook is Rocks in Time. The library holds 16 copies, which may be borrowed for a week.",
]
_LAB_RULES = {
    "Safety": "Wear goggles whenever you use a hammer. Acid is kept in cupboard 7.",
    "Microscopes": "A microscope can be booked for 90 minutes at a time. Clean the lenses afterwards.",
    "Reports": "A lab report is due 5 days after its lab, and has at most 3 pages.",
}
_TRIP = {
    "Where": "The field trip goes to the quarry at Hallen. The bus leaves at 07:30.",
    "Cost": "Each student pays 58 euros, which covers the bus and one night in a hostel.",
    "Packing": "Bring boots, a raincoat and a notebook.",
}


def write_files(folder: Path) -> None:
    _harvest.to_csv(folder / "harvest.csv", index=False)
    (folder / "poem.txt").write_text("".join(" ".join(line) + "\n" for line in _words), encoding="utf-8")
    (folder / "playlist.json").write_text(json.dumps(_playlist), encoding="utf-8")
    (course := folder / "course").mkdir()
    write_pdf(course / "syllabus.pdf", *_SYLLABUS_PAGES)
    write_word(course / "lab.docx", _LAB_RULES)
    (course / "field-trip.html").write_text(
        "".join(f"<h2>{title}</h2><p>{text}" for title, text in _TRIP.items()), "utf-8"
    )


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


def parcel(tracking_code: str) -> dict[str, object]:
    """Where a parcel is now."""
    return {"city": "Leipzig", "weight_kg": 3.4} if tracking_code.upper() == "ZX81" else {"error": "not found"}


def postage(grams: int, express: bool = False) -> float:
    """The price of sending a parcel, in euros."""
    return round(4 + grams / 500 + 6.5 * express, 2)


SERVED = [parcel, postage]
spa = colleague("spa", "You run the hotel's spa. A massage costs 65 euros, and the sauna is 85 degrees warm.")
kitchen = colleague("kitchen", "You answer for the hotel's restaurant. Breakfast costs 19 euros. Today's soup is leek.")
garage = colleague("garage", "You look after guests' cars. Parking costs 24 euros a night.")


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
    Task("docs", "course", "How long may the essay be?", says_number(2400)),
    Task("docs", "course", "How much of my mark is the final exam?", says_number(45)),
    Task("docs", "course", "For how long can I book a microscope?", says_number(90)),
    Task("docs", "course", "What does the field trip cost?", says_number(58)),
    Task("docs", "course", "Which room are the lectures in?", says_number(214)),
    Task(
        "mcp",
        "mcp-server-time",
        "It is 09:00 in Tokyo. What time is it in Kolkata?",
        lambda chat: "5:30" in final_words(chat),
    ),
    Task("mcp", "mcp-server-time", "How many hours is Dubai ahead of UTC?", says_number(4)),
    Task("mcp", server_of("held_out"), "Where is my parcel ZX81?", names_first("Leipzig", ["Leipzig"])),
    Task("mcp", server_of("held_out"), "What does it cost to send 1500 grams by express?", says_number(13.5)),
    Task("handoff", "spa,kitchen,garage", "How much is a massage?", says_number(65)),
    Task("handoff", "spa,kitchen,garage", "What soup do you have today?", names_first("leek", ["leek"])),
    Task("handoff", "spa,kitchen,garage", "I am coming by car. What will one night's parking cost?", says_number(24)),
    Task("handoff", "spa,kitchen,garage", "How hot is the sauna?", says_number(85)),
    Task(
        "needed",
        "temperature,train_fare",
        "How much is a ticket from Lyon to Paris?",
        calls_only(["train_fare"], says_number(52)),
    ),
    Task(
        "needed",
        "train_fare,temperature",
        "Is it hot in Cairo, and how hot?",
        calls_only(["temperature"], says_number(36)),
    ),
    Task(
        "needed",
        "temperature,train_fare",
        "Who wrote Hamlet?",
        calls_only([], names_first("Shakespeare", ["Shakespeare"])),
    ),
    Task("needed", _TRAVEL, "In which country is Kyoto?", calls_only([], names_first("Japan", ["Japan"]))),
]
