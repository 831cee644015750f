"""Requests for `--repo`. Each small project has one fault, and a test that shows it."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from agent_magics.coding import CodeBlock, LocalCommandLineCodeExecutor

COMMAND = "python test_it.py"


@dataclass(frozen=True)
class Repair:
    files: dict[str, str]
    test: str
    unseen_test: str
    """Further assertions, which the model never sees."""
    request: str

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for name, text in {**self.files, "test_it.py": f"{self._imports}\n\n{self.test}\n"}.items():
            (folder / name).write_text(text, encoding="utf-8")

    @property
    def _imports(self) -> str:
        return "\n".join(f"import {name.removesuffix('.py')}" for name in self.files if name.endswith(".py"))

    def check(self, chat) -> bool:
        """The diff is applied to a new copy, where the first test and the unseen one must pass, in the sandbox."""
        with tempfile.TemporaryDirectory() as temporary:
            self.write(folder := Path(temporary, "project"))
            chat.apply(folder)
            program = f"import sys\nsys.path.insert(0, '.')\n{self._imports}\n{self.test}\n{self.unseen_test}"
            executor = LocalCommandLineCodeExecutor(work_dir=folder)
            return not executor.execute_code_blocks([CodeBlock(program, "python")]).exit_code


_FAILS = "The test fails. Find the bug and fix it."
HELD_OUT = [
    Repair(
        {"shapes.py": "def area(width, height):\n    return width + height\n"},
        "assert shapes.area(3, 4) == 12",
        "assert shapes.area(5, 6) == 30",
        _FAILS,
    ),
    Repair(
        {"counting.py": 'def total_up_to(n):\n    """The sum of 1 to n."""\n    return sum(range(1, n))\n'},
        "assert counting.total_up_to(4) == 10",
        "assert counting.total_up_to(10) == 55",
        "total_up_to gives too little. Mend it.",
    ),
    Repair(
        {"grades.py": 'def passes(mark):\n    """A mark of 50 or more passes."""\n    return mark > 50\n'},
        "assert grades.passes(50)",
        "assert grades.passes(51) and not grades.passes(49)",
        _FAILS,
    ),
    Repair(
        {"greeting.py": 'def greet(name):\n    return "Hello, " + nmae + "!"\n'},
        'assert greeting.greet("Ada") == "Hello, Ada!"',
        'assert greeting.greet("Bo") == "Hello, Bo!"',
        "greet raises a NameError. Fix that.",
    ),
    Repair(
        {"stats.py": "def mean(numbers):\n    return sum(numbers) / len(numbers)\n"},
        "assert stats.mean([]) == 0",
        "assert stats.mean([1, 2, 6]) == 3",
        "Make mean in stats.py return 0 for an empty list.",
    ),
    Repair(
        {
            "rates.py": "VAT = 0.02  # twenty percent\n",
            "prices.py": "from rates import VAT\n\n\ndef gross(net):\n    return round(net * (1 + VAT), 2)\n",
        },
        "assert prices.gross(100) == 120",
        "assert rates.VAT == 0.2 and prices.gross(10) == 12",
        "Gross prices come out too low. Find out why, and fix it.",
    ),
    Repair(
        {"units.py": "def to_metres(feet):\n    return feet * 0.3048\n"},
        "assert units.to_kilometres(2500) == 2.5",
        "assert units.to_kilometres(500) == 0.5 and round(units.to_metres(10), 3) == 3.048",
        "Add a function to_kilometres(metres) to units.py.",
    ),
    Repair(
        {"ranking.py": "def best_three(scores):\n    return sorted(scores)[:3]\n"},
        "assert ranking.best_three([1, 9, 4, 7, 2]) == [9, 7, 4]",
        "assert ranking.best_three([3, 5, 8, 6]) == [8, 6, 5]",
        _FAILS,
    ),
]

TUNING = [
    Repair(
        {"heat.py": "def to_fahrenheit(celsius):\n    return celsius * 9 / 5 - 32\n"},
        "assert heat.to_fahrenheit(100) == 212",
        "assert heat.to_fahrenheit(0) == 32",
        _FAILS,
    ),
    Repair(
        {"words.py": "def count_words(text):\n    words = text.split()\n    return len(text)\n"},
        'assert words.count_words("one two") == 2',
        'assert words.count_words("a b c") == 3',
        "count_words gives the wrong number. Mend it.",
    ),
]
