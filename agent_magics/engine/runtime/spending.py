"""What one run of a cell has spent on models, and its limits."""

from __future__ import annotations

from dataclasses import dataclass

from agent_magics.errors import BudgetError
from agent_magics.messages import Usage
from agent_magics.settings import Settings

_STAND_IN = 'A model with no known price was counted at a high one; "price" in its llm_config gives the true one.'


@dataclass
class Spending:
    budget: float | None = None
    """From `--budget`, in place of the setting."""
    dollars: float = 0.0
    has_stand_in_price: bool = False
    calls: int = 0

    def limit(self, settings: Settings) -> float:
        return float(settings.get("budget") if self.budget is None else self.budget)

    def admit_call(self, settings: Settings, *, is_free: bool) -> None:
        budget = self.limit(settings)
        if self.dollars >= budget and not is_free:
            line = f"The budget of ${budget:g} is spent. Raise it with --budget or %agent_config budget=."
            raise BudgetError(f"{line} {_STAND_IN}" if self.has_stand_in_price else line)
        if self.calls >= settings.get("max_calls"):
            raise BudgetError(f"max_calls is reached at {self.calls} calls. Raise it with %agent_config max_calls=.")
        self.calls += 1

    def count(self, usage: Usage) -> None:
        self.dollars += usage.cost or usage.stand_in_cost
        self.has_stand_in_price |= bool(usage.stand_in_cost)
