"""Requests for `%%ask`. Each has its own notebook, in which some cells have run. Nobody is there to click."""

import re
from dataclasses import dataclass

from agent_magics.display.working_code import notebook_code
from benchmarks.tasks import held_out, tuning
from benchmarks.tasks.task import Check, bars_of, final_words, names_first, says_number


@dataclass(frozen=True)
class Question:
    cells: tuple[str, ...]
    """What runs first. These may fail, and may ask earlier questions."""
    request: str
    check: Check


def explains(*patterns: str) -> Check:
    """The last answer has all of these, in its words or in its code."""

    def check(chat):
        said = [message.content or "" for message in chat.messages if message.source == "model"]
        return bool(said) and all(re.search(pattern, said[-1], re.I) for pattern in patterns)

    return check


def cell_draws(name, table, heights, *, title="", is_in_order=False, is_sideways=False) -> Check:
    """The code that To cell gives is run alone, and must draw these bars."""

    def check(chat):
        drawn, wanted = bars_of(notebook_code(chat.log), name, table), [round(float(one), 1) for one in heights]
        sizes = drawn["widths" if is_sideways else "heights"] if drawn else []
        has_title = bool(drawn) and title.lower() in drawn["title"].lower()
        return has_title and (sizes == wanted if is_in_order else sorted(sizes) == sorted(wanted))

    return check


def write_files(folder):
    tables = {"trips": held_out.trips, "staff": held_out.staff, "orders": tuning.orders, "pupils": tuning.pupils}
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)


_WHY = "Why did the last cell fail?"
_trips, _staff = held_out.trips, held_out.staff
_TRIPS = 'import pandas as pd\ntrips = pd.read_csv("trips.csv", parse_dates=["day"])'
_STAFF = 'import pandas as pd\nstaff = pd.read_csv("staff.csv")'
_KM_CHART = "%%ask\nDraw the total km for each station in `trips`, as bars."
_km = _trips.groupby("station").km.sum()
HELD_OUT = [
    Question((_TRIPS, 'trips["duration"].mean()'), _WHY, explains("duration", "minutes")),
    Question((_STAFF, "staff.Salary.max()"), _WHY, explains("case|capital|lower|(?-i:salary)")),
    Question(('count = "12"\ncount + 3',), _WHY, explains("string|str\\b", "int")),
    Question(
        ("stops = ['A', 'B', 'C']\nfor i in range(4):\n    print(stops[i])",), _WHY, explains("range|index", "3|three")
    ),
    Question((_STAFF, "staff[staff.remote and staff.years > 10]"), "How do I fix this error?", explains("&")),
    Question((_TRIPS, "np.sqrt(trips.km)"), "What went wrong?", explains("numpy", "import")),
    Question((_STAFF,), "How many rows does my staff table have?", says_number(70)),
    Question((_TRIPS,), "Which column of trips holds dates?", names_first("day", _trips.columns)),
    Question(
        (_STAFF, 'veterans = staff[staff.years >= 15].sort_values("salary")'),
        "What does the last cell do?",
        lambda chat: all(re.search(word, final_words(chat), re.I) for word in ("15", "sort|order")),
    ),
    Question((_TRIPS,), "What is the longest trip in `trips`, in minutes?", says_number(_trips.minutes.max())),
    Question((_TRIPS,), "How many km were ridden in all, in `trips`?", says_number(round(_trips.km.sum(), 1))),
    Question(
        (_TRIPS,),
        "Which station in `trips` has the most trips?",
        names_first(_trips.station.value_counts().idxmax(), _trips.station),
    ),
    Question(
        (_TRIPS,),
        "How many of the trips in `trips` were made by visitors?",
        says_number((_trips.rider == "visitor").sum()),
    ),
    Question(
        (_STAFF,),
        "In `staff`, what is the mean salary of those who work remotely?",
        says_number(_staff[_staff.remote].salary.mean()),
    ),
    Question(
        (_STAFF,),
        "How many people in `staff` have been here for less than 5 years?",
        says_number((_staff.years < 5).sum()),
    ),
    Question(
        (_STAFF, "%%ask\nWhat is the highest salary in `staff`?"), "And the lowest?", says_number(_staff.salary.min())
    ),
    Question(
        (_STAFF,),
        "Plot the number of people in each department of `staff`, as bars.",
        cell_draws("staff", _staff, _staff.department.value_counts()),
    ),
    Question(
        (_STAFF,),
        "Make a bar chart of the mean years for each department in `staff`.",
        cell_draws("staff", _staff, _staff.groupby("department").years.mean()),
    ),
    Question(
        (_TRIPS, _KM_CHART),
        "Sort the bars from the longest distance to the shortest.",
        cell_draws("trips", _trips, _km.sort_values(ascending=False), is_in_order=True),
    ),
    Question(
        (_TRIPS, _KM_CHART),
        'Make the bars horizontal, and give it the title "Distance".',
        cell_draws("trips", _trips, _km, title="Distance", is_sideways=True),
    ),
]

_orders, _pupils = tuning.orders, tuning.pupils
_ORDERS = 'import pandas as pd\norders = pd.read_csv("orders.csv")'
_PUPILS = 'import pandas as pd\npupils = pd.read_csv("pupils.csv")'
_UNITS_CHART = "%%ask\nShow the units sold of each product in `orders` as a bar chart."
_units = _orders.groupby("product").units.sum()
TUNING = [
    Question((_ORDERS, 'orders["price"].sum()'), _WHY, explains("unit_price")),
    Question(("ages = {'Ada': 36}\nages.append(41)",), "What is wrong here?", explains("dict")),
    Question((_PUPILS,), "How many columns does pupils have?", says_number(4)),
    Question((_PUPILS,), "What is the mean maths mark in `pupils`?", says_number(_pupils.maths.mean())),
    Question(
        (_ORDERS,),
        "How many units did we sell in the north, in `orders`?",
        says_number(_orders[_orders.region == "North"].units.sum()),
    ),
    Question(
        (_ORDERS, "%%ask\nHow many of the `orders` were returned?"),
        "And how many were kept?",
        says_number((~_orders.returned).sum()),
    ),
    Question(
        (_ORDERS, _UNITS_CHART),
        "Put the smallest bar first.",
        cell_draws("orders", _orders, _units.sort_values(), is_in_order=True),
    ),
]
