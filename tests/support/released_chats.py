"""Chats whose wording has changed since format 1 was released, with what their model said.

tests/data/wording-format-1.json and .sqlite3 were made by running these on commit 7f2d4c4.
"""

import json

from tests.support.chats import python
from tests.support.server import call

SET_UP = """
import pandas, pydantic
class Count(pydantic.BaseModel):
    n: int
def table(): return pandas.DataFrame({"n": range(100)})
def record(): return {"ok": True}
def total(numbers: list[int]): return sum(numbers)
def spread(*numbers: int): return sum(numbers)
def broken(): return Count(n="many")
sales = pandas.DataFrame({"month": ["Jan", "Feb"], "revenue": [1, 2]})
open("sales.csv", "w", newline="").write("month,revenue\\nJan,1\\n")
config = {"model": "m", "base_url": ADDRESS}
%agent me --no-model
%agent runner --no-model --share sales --files sales.csv
%agent coder --assistant --llm-config config
%agent looker --tools table,record,total,spread,broken --llm-config config
%agent adder --tools total --llm-config config
%agent counter --schema Count --llm-config config
"""
TWICE = {"calls": [("total", json.dumps('{"numbers": [1]}')), ("total", "{oops")]}
CALLS = [
    call("table"),
    call("record"),
    call("total", numbers="[1]"),
    TWICE,
    call("spread", numbers=[1]),
    call("broken"),
]
# Their requests are the same as ever, so the cache answers them too.
UNCHANGED = {
    "%%initiate_chat runner coder\nSum it.": [python("print(sales.revenue.sum())"), "It is 3. TERMINATE"],
    "%%initiate_chat me adder --max-turns 1\nAdd.": [call("total", numbers=[1, 2]), "It is 3."],
    "%%initiate_chat me counter --max-turns 1\nCount.": ["Many.", '{"n": 3}'],
}
REWORDED = {
    "%%initiate_chat runner coder\nOddly.": ["```python print(1)```", "```python\nprint(2)\n```.", "TERMINATE"],
    "%%initiate_chat me counter --max-turns 1\nTwice.": ['It is {"n": 3}, and not {"n": 0}.'],
    "%%initiate_chat me looker --max-turns 1\nLook.": [*CALLS, "Seen."],
    "%%initiate_chats\n--- me coder\nFirst.\n--- me coder\nSecond.": ["Done. TERMINATE.", "Also done. TERMINATE"],
}
