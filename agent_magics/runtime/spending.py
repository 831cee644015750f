"""What one run of a cell has spent on models, and its limits."""

from __future__ import annotations

from dataclasses import dataclass

from agent_magics.core.errors import BudgetError
from agent_magics.core.messages import Usage
from agent_magics.core.settings import Settings

_STAND_IN = (
    "Some calls had no known price, and were counted at a high one. Give the true one, in dollars for 1,000 tokens "
    "of prompt and of reply, with %agent_config price=IN,OUT, or price=0 for a free server."
)


@dataclass
class Spending:
    budget: float | None = None
    """The limit that `--budget` gives in place of the setting."""
    dollars: float = 0.0
    has_stand_in_price: bool = False
    calls: int = 0

    def limit(self, settings: Settings) -> float:
        return float(settings.get("budget") if self.budget is None else self.budget)

    def check_budget(self, settings: Settings) -> None:
        if self.dollars >= (budget := self.limit(settings)):
            line = f"The budget of ${budget:g} is spent. Raise it with --budget or %agent_config budget=."
            raise BudgetError(f"{line} {_STAND_IN}" if self.has_stand_in_price else line)

    def admit_call(self, settings: Settings, *, is_free: bool) -> None:
        if not is_free:
            self.check_budget(settings)
        if self.calls >= settings.get("max_calls"):
            raise BudgetError(f"max_calls is reached at {self.calls} calls. Raise it with %agent_config max_calls=.")
        self.calls += 1

    def count(self, usage: Usage) -> None:
        self.dollars += usage.cost or usage.stand_in_cost
        self.has_stand_in_price |= bool(usage.stand_in_cost)
